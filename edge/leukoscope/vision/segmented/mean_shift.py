"""Texture as mean-shift feature points and the regions that grow from them.

The paper's formulas are missing from the copy that we had, so this is a reconstruction from its prose.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from leukoscope.vision.image import Floats, Image
from leukoscope.vision.segmented.snake import look_up

_GREY_LEVELS_PER_E_FOLD = 12.0
_DOUBLINGS = 5
_FEWEST_STARTS = 4
_GROWTH_GREY_LEVELS = 3


class Grains(NamedTuple):
    """The dark or the bright feature points at one bandwidth."""

    points: Image
    """Rows of x, y, in whole pixels."""
    greys: Floats
    areas_px: Floats
    regions: Image
    """A mask of all the grown regions."""


def feature_points(grey: Image, cell: Image, bandwidth_px: float, *, dark: bool) -> Image:
    """Where the cell's pixels settle when each keeps moving to the weighted centroid of its Gaussian window."""
    # Weights in plain proportion to grey are so nearly level that points would crawl for thousands of steps.
    weights = np.exp((grey.astype(np.float32) - 128) / (-1 if dark else 1) / _GREY_LEVELS_PER_E_FOLD)
    weights = weights * (cell > 0) + np.float32(1e-12)
    rows, columns = np.indices(grey.shape, np.float32)
    total, *moments = (
        cv2.GaussianBlur(plane, (0, 0), bandwidth_px)
        for plane in (weights, weights * columns, weights * rows)
    )
    destination = cv2.merge([moment / total for moment in moments])
    # That is one step from every pixel. Applying the map to itself doubles the steps taken.
    for _ in range(_DOUBLINGS):
        destination = look_up(destination, destination)
    x_px, y_px = np.rint(destination[cell > 0]).astype(np.intp).T
    arrivals = np.bincount(y_px * grey.shape[1] + x_px, minlength=grey.size).reshape(grey.shape)
    # Points that settle side by side are one mode; the tiny slope breaks ties between them.
    ranked = arrivals + np.linspace(0, 0.5, grey.size).reshape(grey.shape)
    reach_px = 2 * round(bandwidth_px + 0.5) + 1
    modes = (ranked == cv2.dilate(ranked, np.ones((reach_px, reach_px), np.uint8))) & (cell > 0)
    # A point can also come to rest on the saddle between two modes.
    beside = np.ones((3, 3), np.uint8)
    near_peak = cv2.dilate(cv2.compare(total, cv2.dilate(total, beside), cv2.CMP_EQ), beside) > 0
    return np.argwhere(modes & near_peak & (arrivals >= _FEWEST_STARTS))[:, ::-1]


def grow_regions(grey: Image, cell: Image, points: Image) -> Grains:
    """From each point in turn, take the connected, unclaimed pixels within three grey levels of it."""
    barred = np.pad((cell == 0).astype(np.uint8), 1, constant_values=1)
    flags = 8 | cv2.FLOODFILL_FIXED_RANGE | cv2.FLOODFILL_MASK_ONLY | 255 << 8
    reach = (_GROWTH_GREY_LEVELS,)
    areas_px = [cv2.floodFill(grey, barred, point, (0,), reach, reach, flags)[0] for point in points.tolist()]
    return Grains(
        points, grey[points[:, 1], points[:, 0]], np.array(areas_px, float), barred[1:-1, 1:-1] == 255
    )


def grains(grey: Image, cell: Image, bandwidths_px: Sequence[float]) -> Iterator[Grains]:
    """The dark and then the bright grains at each bandwidth. Regions grow on the image as seen at that scale."""
    for bandwidth_px in bandwidths_px:
        smooth = cv2.GaussianBlur(grey, (0, 0), bandwidth_px)
        for dark in (True, False):
            yield grow_regions(smooth, cell, feature_points(grey, cell, bandwidth_px, dark=dark))


def mean_shift_texture(
    grey: Image, nucleus: Image, cell: Image, bandwidths_px: Sequence[float]
) -> list[float]:
    """For each set of grains, in the nucleus and in the cytoplasm: n, and mean and spread of grey, area, spacing."""
    features = []
    for found in grains(grey, cell, bandwidths_px):
        nuclear = nucleus[found.points[:, 1], found.points[:, 0]] > 0
        measures = np.column_stack([found.greys, np.sqrt(found.areas_px), _nearest_px(found.points)])
        for chosen in (measures[nuclear], measures[~nuclear]):
            # A cell with no cytoplasm to speak of takes the values of the whole, not zeros far from every other's.
            some = chosen if len(chosen) else measures if len(measures) else np.zeros((1, 3))
            features += [np.sqrt(len(chosen)), *some.mean(axis=0), *some.std(axis=0)]
    return features


def _nearest_px(points: Image) -> Floats:
    if len(points) < 2:
        return np.zeros(len(points))
    x_px, y_px = points.T.astype(np.float32)
    squares = (x_px[:, None] - x_px) ** 2 + (y_px[:, None] - y_px) ** 2
    np.fill_diagonal(squares, np.inf)
    nearest_px: Floats = np.sqrt(squares.min(axis=1))
    return nearest_px
