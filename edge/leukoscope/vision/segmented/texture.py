"""The two usual measures of texture, against which the paper sets its own."""

import cv2
import numpy as np

from leukoscope.vision.image import Floats, Image

_LEVELS = 32
_NEIGHBOURS = 8


def co_occurrence(grey: Image, zone: Image, distance_px: int) -> Floats:
    """The symmetric GLCM of pairs that lie within a zone, over four directions. It sums to 1, or is all 0."""
    levels = np.pad(
        np.where(zone > 0, grey // (256 // _LEVELS), _LEVELS), distance_px, constant_values=_LEVELS
    )
    pairs = [
        levels.astype(np.intp) * (_LEVELS + 1) + np.roll(levels, np.multiply(step, distance_px), (0, 1))
        for step in ((0, 1), (1, 0), (1, 1), (1, -1))
    ]
    counts = np.bincount(np.ravel(pairs), minlength=(_LEVELS + 1) ** 2).reshape(_LEVELS + 1, -1)[:-1, :-1]
    shares: Floats = (counts + counts.T) / max(2 * counts.sum(), 1)
    return shares


def haralick(shares: Floats) -> list[float]:
    """Mean, contrast, homogeneity, energy, entropy and correlation of a GLCM."""
    first, second = np.indices(shares.shape)
    mean = (shares * first).sum()
    variance = (shares * (first - mean) ** 2).sum()
    return [
        mean,
        (shares * (first - second) ** 2).sum(),
        (shares / (1 + (first - second) ** 2)).sum(),
        np.sqrt((shares**2).sum()),
        -(shares * np.log(shares + 1e-12)).sum(),
        (shares * (first - mean) * (second - mean)).sum() / max(variance, 1e-12),
    ]


def local_binary_patterns(grey: Image, radius_px: float) -> Image:
    """Ojala's rotation-invariant uniform code of each pixel: 0 to 8 neighbours at least as bright, or 9."""
    plane = grey.astype(np.float32)
    centre = (np.array(grey.shape[::-1]) - 1) / 2
    turns = 2 * np.pi * np.arange(_NEIGHBOURS) / _NEIGHBOURS
    shifted = [
        cv2.getRectSubPix(
            plane, grey.shape[::-1], tuple(centre + radius_px * np.array([np.cos(t), np.sin(t)]))
        )
        for t in turns
    ]
    # Rounding must not make a neighbour of equal grey look darker.
    bits = np.array(shifted) >= plane - 1e-3
    changes = (bits != np.roll(bits, 1, axis=0)).sum(axis=0)
    return np.where(changes <= 2, bits.sum(axis=0), _NEIGHBOURS + 1)


def pattern_shares(codes: Image, zone: Image) -> Floats:
    """The histogram of a zone's codes."""
    inside = codes[zone > 0]
    return np.bincount(inside, minlength=_NEIGHBOURS + 2) / max(len(inside), 1)
