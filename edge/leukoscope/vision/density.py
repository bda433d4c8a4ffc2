"""Optical density: how much light the smear absorbs, whatever the lamp and the vignetting."""

import cv2
import numpy as np

from leukoscope.vision.image import Floats, Image, as_mask

_LOG_LEVEL = np.log(np.arange(256, dtype=np.float32) + 4)  # the offset tames noise in the darkest pixels


def quantile(values: Floats, share: float) -> float:
    """The value that this share of the others lie below. On small arrays np.percentile takes ten times as long."""
    rank = round(share * (values.size - 1))
    return float(np.partition(values, rank, axis=None)[rank])


def log_level(image: Image) -> Floats:
    """The logarithm of each 8-bit value."""
    return cv2.LUT(image, _LOG_LEVEL)


def glass(image: Image, reach_px: float) -> Image:
    """How the image would look with no cells on it. Bare glass must show within `reach_px` of every point."""
    height, width = image.shape[:2]
    step = max(1, round(reach_px / 6))
    peaks = cv2.dilate(image, np.ones((step, step), np.uint8))[step // 2 :: step, step // 2 :: step]
    if not peaks.size:
        return image
    closed = cv2.morphologyEx(cv2.medianBlur(peaks, 3), cv2.MORPH_CLOSE, np.ones((13, 13), np.uint8))
    return cv2.resize(cv2.blur(closed, (3, 3)), (width, height), interpolation=cv2.INTER_LINEAR)


def lit_area(brightness: Image, rim_px: int) -> Image:
    """A mask of the field of view: all but large black regions, such as an eyepiece's surround, and their rim."""
    lit = np.full(brightness.shape, 255, np.uint8)
    black = as_mask(brightness < round(0.3 * quantile(brightness[::8, ::8], 0.9)))
    outlines = cv2.findContours(black, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    large = [outline for outline in outlines if max(cv2.boundingRect(outline)[2:]) > 8 * rim_px]
    if not large:
        return lit
    black[cv2.drawContours(lit, large, -1, (0,), cv2.FILLED) > 0] = 0
    return cv2.erode(~black, np.ones((2 * rim_px + 1, 2 * rim_px + 1), np.uint8))


def has_stain(image: Image) -> bool:
    """Whether anything on the glass absorbs enough light to be a cell."""
    green = cv2.blur(cv2.extractChannel(image, 1), (3, 3))
    return bool((green < 0.75 * glass(green, max(green.shape) / 4)).mean() > 1e-4)
