"""A first look at a picture, before its scale is known."""

import cv2
import numpy as np

from leukoscope.vision.density import lit_area, quantile
from leukoscope.vision.image import Image
from leukoscope.vision.patch import resize

_DARKEST_GLASS = 40
_EDGE_STEP, _ABRUPT_STEP = 24, 90
_MOSTLY_FLAT, _FEWEST_EDGES, _MOST_ABRUPT_EDGES = 0.6, 0.001, 0.15
_GRAIN_PX = 480


def is_dark(image: Image) -> bool:
    """Whether even the brightest part is too dark to be lit glass."""
    step = 1 + max(image.shape[:2]) // 100
    return quantile(image[::step, ::step].max(axis=2), 0.99) < _DARKEST_GLASS


def is_screenshot(image: Image) -> bool:
    """Windows and print are flat colour with abrupt edges. A camera leaves noise, and a lens softens every edge."""
    view = clear_view(image)
    rows = view[:: 1 + len(view) // 150, :, 1].astype(np.int16)
    steps = np.abs(np.diff(rows))
    edges = np.count_nonzero(steps > _EDGE_STEP)
    flat = np.count_nonzero(steps == 0) > _MOSTLY_FLAT * steps.size
    abrupt = np.count_nonzero(steps > _ABRUPT_STEP) > _MOST_ABRUPT_EDGES * edges
    return bool(flat and abrupt and edges > _FEWEST_EDGES * steps.size)


def grain_px(image: Image) -> float:
    """A length that grows with the cells' size in the picture. It is rough, but blur and crowding do not deceive it."""
    view = clear_view(image)
    zoom = min(_GRAIN_PX / max(image.shape[:2]), 1)
    size = (max(round(side * zoom), 2) for side in view.shape[1::-1])
    green = resize(cv2.extractChannel(view, 1), *size).astype(np.float32)
    depth = np.abs(green - cv2.blur(green, (_GRAIN_PX // 4,) * 2)).mean()
    return float(depth / (np.abs(np.diff(green)).mean() + 0.01) / zoom)


def clear_view(frame: Image) -> Image:
    """The frame, or the largest square inside an eyepiece's circle."""
    step = 1 + max(frame.shape[:2]) // 160
    lit = lit_area(frame[::step, ::step].max(axis=2), 2)
    if lit.all() or not lit.any():
        return frame
    _, radius, _, (x, y) = cv2.minMaxLoc(cv2.distanceTransform(np.pad(lit, 1), cv2.DIST_L2, 5)[1:-1, 1:-1])
    half = max(int(radius / 2**0.5), 1)
    return frame[max(y - half, 0) * step : (y + half) * step, max(x - half, 0) * step : (x + half) * step]
