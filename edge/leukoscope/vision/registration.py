"""How far the view moved between two frames, from the pattern of the red cells that both show."""

from functools import lru_cache

import cv2
import numpy as np

from leukoscope.vision.coverage import THUMBNAIL_UM_PER_PX, thumbnail
from leukoscope.vision.image import Floats, Image

MIN_OVERLAP_UM = 40.0
"""Two frames must share as much area as a square of this side."""

_MIN_STRIP_PX = 6
_MIN_CORRELATION = 0.6
_MIN_EVIDENCE = 17.0
_LEVELS_PER_SPREAD = 32


def pattern(passed: Floats) -> Image:
    """A `thumbnail` cut down to what registration needs: detail of a cell's size, in one signed byte."""
    # Clipping keeps one dark nucleus from outweighing a hundred red cells.
    clipped = np.maximum(passed, 0.6)
    detail = clipped - cv2.GaussianBlur(clipped, (0, 0), 2.0)
    levels = detail * (_LEVELS_PER_SPREAD / max(float(detail.std()), 0.01))
    signed: Image = np.clip(levels, -127, 127).round().astype(np.int8)
    return signed


class Matcher:
    """One frame's pattern, ready to be matched with many others of the same size."""

    def __init__(self, later: Image) -> None:
        self._later = later.astype(np.float32)
        self._spectrum = _spectrum(self._later)

    def moved_from(self, earlier: Image) -> Floats | None:
        """The move of the view, in frame widths and heights; None unless the two surely overlap."""
        before = earlier.astype(np.float32)
        product = cv2.mulSpectrums(_spectrum(before), self._spectrum, 0, conjB=True)
        sums = cv2.idft(product, flags=cv2.DFT_REAL_OUTPUT)
        weights, across, down = _shifts(*before.shape)
        _, _, _, (column, row) = cv2.minMaxLoc(sums * weights)
        x, y = int(across[column]), int(down[row])
        if not weights[row, column] or not is_match(_shared(before, x, y), _shared(self._later, -x, -y)):
            return None
        around = np.ix_((row + np.arange(-1, 2)) % len(down), (column + np.arange(-1, 2)) % len(across))
        peak = sums[around] * weights[around] ** 2
        moved: Floats = np.array([x + _vertex(peak[1]), y + _vertex(peak[:, 1])]) / before.shape[::-1]
        return moved


def shift_px(before: Image, after: Image, um_per_px: float) -> tuple[float, float] | None:
    """How far the view moved, so the content by minus that; None unless the frames surely overlap."""
    earlier, later = (pattern(thumbnail(frame, um_per_px)) for frame in (before, after))
    moved = Matcher(later).moved_from(earlier)
    return None if moved is None else (float(moved[0] * before.shape[1]), float(moved[1] * before.shape[0]))


@lru_cache(maxsize=4)
def _shifts(height: int, width: int) -> tuple[Floats, Floats, Floats]:
    """For each entry of a cross-correlation, a weight that evens out chance, and its shifts in X and Y."""
    sizes = [cv2.getOptimalDFTSize(2 * side) for side in (width, height)]
    across, down = (np.fft.fftfreq(size, 1 / size).round() for size in sizes)
    columns, rows = width - np.abs(across), height - np.abs(down)
    area = np.outer(rows * (rows >= _MIN_STRIP_PX), columns * (columns >= _MIN_STRIP_PX))
    enough = area >= 0.8 * (MIN_OVERLAP_UM / THUMBNAIL_UM_PER_PX) ** 2
    return (enough / np.sqrt(np.maximum(area, 1))).astype(np.float32), across, down


def _spectrum(image: Floats) -> Floats:
    height, width = image.shape
    padded = np.zeros_like(_shifts(height, width)[0])
    padded[:height, :width] = image
    return cv2.dft(padded, nonzeroRows=height)


def _shared(image: Floats, x: int, y: int) -> Floats:
    """The part of an image that is still in view after the view moves by x and y."""
    height, width = image.shape
    return image[max(y, 0) : height + min(y, 0), max(x, 0) : width + min(x, 0)]


def is_match(first: Floats, second: Floats) -> bool:
    correlation = float((first * second).sum() / max(np.sqrt((first**2).sum() * (second**2).sum()), 1))
    # Bare glass agrees with bare glass anywhere, so only pixels with detail are evidence.
    detailed = int(np.count_nonzero(np.abs(first) > _LEVELS_PER_SPREAD / 4))
    return correlation >= _MIN_CORRELATION and correlation**2 * detailed >= _MIN_EVIDENCE**2


def _vertex(three: Floats) -> float:
    """Where a parabola through three evenly spaced values peaks, from the middle one."""
    before, middle, after = three.tolist()
    bend = 2 * middle - before - after
    return float(np.clip((after - before) / (2 * bend), -0.5, 0.5)) if bend > 0 else 0.0
