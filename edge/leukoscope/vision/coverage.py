"""How much of a field the red cells cover, which tells the monolayer from the rest of a smear."""

import cv2
import numpy as np

from leukoscope.vision.image import Floats, Image
from leukoscope.vision.patch import resize

THUMBNAIL_UM_PER_PX = 1.68
_BLOCKS = 5


def thumbnail(frame: Image, um_per_px: float) -> Floats:
    """The share of green light that the smear lets through, coarsely, with shading taken out."""
    zoom = um_per_px / THUMBNAIL_UM_PER_PX
    width, height = round(frame.shape[1] * zoom), round(frame.shape[0] * zoom)
    passed = resize(cv2.extractChannel(frame, 1), width, height).astype(np.float32) + 1
    # Under steep shading a block's brightest pixel lies at its inner edge; the second pass mends that.
    for _ in range(2):
        passed /= _glass(passed)
    return passed


def _glass(image: Floats) -> Floats:
    """How bright bare glass is at each pixel: a biquadratic through the brightest pixel of each block."""
    rows, columns = (side // _BLOCKS for side in image.shape)
    blocks = image[: rows * _BLOCKS, : columns * _BLOCKS].reshape(_BLOCKS, rows, _BLOCKS, columns)
    fit = np.linalg.pinv(np.vander(np.arange(_BLOCKS) + 0.5, 3))
    down = np.vander((np.arange(image.shape[0]) + 0.5) / rows, 3) @ fit
    across = np.vander((np.arange(image.shape[1]) + 0.5) / columns, 3) @ fit
    brightest = blocks.max(axis=(1, 3))
    glass: Floats = np.maximum(down @ brightest @ across.T, 0.1 * brightest.max()).astype(np.float32)
    return glass


def covered_share(passed: Floats) -> float:
    """The red-cell coverage of a sharp frame's `thumbnail`: 0 for bare glass, about 0.25 to 0.6 in a monolayer."""
    # Halfway between glass and a red cell, kept where neither noise nor stacked cells can drag it.
    threshold = np.clip((1 + np.percentile(passed[::3, ::3], 10)) / 2, 0.84, 0.92)
    return float((passed < threshold).mean())
