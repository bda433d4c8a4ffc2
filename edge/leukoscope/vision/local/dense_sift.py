"""Upright SIFT descriptors at many points, from gradients that are binned once for the whole image."""

from functools import cache

import cv2
import numpy as np

from leukoscope.vision.image import Floats, Image

_DIRECTIONS = 8
_BINS_ACROSS = 4
_BIN_STEPS = np.arange(_BINS_ACROSS) - (_BINS_ACROSS - 1) / 2
# Lowe's Gaussian window, whose σ is two bins, taken as level within each bin.
_BIN_WEIGHTS = np.exp(-np.add.outer(_BIN_STEPS**2, _BIN_STEPS**2) / 8).astype(np.float32).reshape(-1, 1)
_LARGEST_SHARE = 0.2
_FULL_SCALE = 512


def dense_sift(grey: Image, points: Floats, window_px: int, blur_px: float, faint: float = 0.0) -> Image:
    """One 8-bit row for each x, y, laid out and scaled as OpenCV's SIFT does it.

    Where the slope is below `faint` grey levels a pixel, the row shrinks with it, so that the noise on bare
    glass is not blown up into texture.
    """
    bin_px = window_px / _BINS_ACROSS
    centres = np.floor(points[:, :, None] + _BIN_STEPS * bin_px).astype(np.intp).clip(0, len(grey) - 1)
    low, high = max(int(centres.min()) - window_px, 0), int(centres.max()) + window_px
    tent = np.maximum(1 - np.abs(np.arange(-int(bin_px), int(bin_px) + 1)) / bin_px, 0).astype(np.float32)
    tent /= tent.sum()
    pooled = cv2.sepFilter2D(_binned_gradients(grey[low:high, low:high], blur_px), -1, tent, tent)

    columns, rows = centres[:, 0] - low, centres[:, 1] - low
    places = (rows[:, :, None] * len(pooled) + columns[:, None, :]).reshape(len(points), -1)
    values = (pooled.reshape(-1, _DIRECTIONS).take(places, axis=0) * _BIN_WEIGHTS).reshape(len(points), -1)
    slope = values.sum(axis=1, keepdims=True) / _BIN_WEIGHTS.sum()
    np.minimum(values, _LARGEST_SHARE * _lengths(values), out=values)
    values *= _FULL_SCALE / _lengths(values) * np.minimum(slope / max(faint, 1e-3), 1)
    return np.asarray(cv2.convertScaleAbs(values))


def turned(rows: Image) -> Image:
    """Each descriptor, turned by right angles and mirrored until its mean slope points between 0° and 45°.

    A cell lies any way up, so this lets one word stand for what would otherwise take eight.
    """
    angles = np.tile(2 * np.pi * np.arange(_DIRECTIONS) / _DIRECTIONS, _BINS_ACROSS**2)
    orders = _symmetries()
    likeness = np.cos(angles - np.pi / 8).astype(np.float32)[np.argsort(orders, axis=1)]
    best = (rows.astype(np.float32) @ likeness.T).argmax(axis=1)
    result = np.empty_like(rows)
    for index, order in enumerate(orders):
        result[best == index] = rows[best == index][:, order]
    return result


@cache
def _symmetries() -> Image:
    """The order that a descriptor's values take under each of the square's eight symmetries."""
    plain = np.arange(_BINS_ACROSS**2 * _DIRECTIONS).reshape(_BINS_ACROSS, _BINS_ACROSS, _DIRECTIONS)
    mirrored = plain[::-1, :, -np.arange(_DIRECTIONS)]
    return np.array(
        [
            np.roll(np.rot90(start, quarter), quarter * _DIRECTIONS // 4, axis=2).ravel()
            for start in (plain, mirrored)
            for quarter in range(4)
        ]
    )


def _binned_gradients(grey: Image, blur_px: float) -> Floats:
    """Each pixel's slope, shared between the two nearest of eight directions."""
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), blur_px)
    across = cv2.Sobel(smooth, -1, 1, 0, ksize=1, scale=0.5)
    upward = cv2.Sobel(smooth, -1, 0, 1, ksize=1, scale=-0.5)
    slope, angle = (plane.ravel() for plane in cv2.cartToPolar(across, upward))
    position = angle * np.float32(_DIRECTIONS / (2 * np.pi))
    below = position.astype(np.int32)
    above_share = slope * (position - below.astype(np.float32))
    binned = np.zeros(grey.size * _DIRECTIONS, np.float32)
    starts = np.arange(0, len(binned), _DIRECTIONS)
    last = _DIRECTIONS - 1  # a power of two less one, so `&` wraps round
    binned[starts + (below & last)] = slope - above_share
    binned[starts + ((below + 1) & last)] = above_share
    return binned.reshape(*grey.shape, _DIRECTIONS)


def _lengths(rows: Floats) -> Floats:
    lengths: Floats = np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None] + np.float32(1e-9)
    return lengths
