"""Whether a cell is stained and focused well enough to be typed at all."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from leukoscope.vision.image import Image
from leukoscope.vision.patch import PATCH_UM_PER_PX, WHITE

COARSEST_UM_PER_PX = 0.4


class Legibility(NamedTuple):
    """Three measures of a crop that no classifier's confidence can stand in for."""

    contrast: float
    """The share of green light that the nucleus absorbs."""
    violet: float
    """How much more blue than green the nucleus passes, as a share of what it absorbs."""
    edge_um: float
    """The width of the crop's sharpest edges."""

    def within(self, limits: "Legibility") -> bool:
        """Whether all three are at least as good as the limits."""
        return (
            self.contrast >= limits.contrast
            and self.violet >= limits.violet
            and self.edge_um <= limits.edge_um
        )


USUAL_LIMITS = Legibility(contrast=0.2, violet=0.08, edge_um=2.4)


def widened(limits: Legibility, crops: Iterable[Image]) -> Legibility:
    """Limits that take in nine in ten of the crops as well, for a model that has been trained on them."""
    poor, poor_focus = np.percentile([legibility(crop) for crop in crops], (10, 90), axis=0).tolist()
    return Legibility(
        min(limits.contrast, 0.9 * poor[0]),
        min(limits.violet, poor[1] - 0.05),
        max(limits.edge_um, 1.1 * poor_focus[2]),
    )


def legibility(crop: Image) -> Legibility:
    """Measure the middle of a crop."""
    margin = len(crop) // 8
    middle = crop[margin:-margin, margin:-margin]
    # Halving averages away noise, which would pass for sharp edges.
    small = cv2.resize(middle, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    pixels = small.reshape(-1, 3)
    few = len(pixels) // 40
    blue, green, _ = pixels[np.argpartition(pixels[:, 1], few)[:few]].mean(axis=0)
    absorbed = max(WHITE - green, 1.0)
    greens = cv2.extractChannel(small, 1)
    slope = cv2.magnitude(cv2.Sobel(greens, cv2.CV_32F, 1, 0), cv2.Sobel(greens, cv2.CV_32F, 0, 1))
    # The blank beyond a frame's edge is sharp however poor the focus.
    slope[
        cv2.dilate(cv2.inRange(small, np.full(3, WHITE), np.full(3, WHITE)), np.ones((5, 5), np.uint8)) > 0
    ] = 0
    steepest = np.partition(slope.ravel(), -few)[-few:].mean() / (8 * 2 * PATCH_UM_PER_PX)
    return Legibility(
        float(absorbed / WHITE), float((blue - green) / absorbed), float(absorbed / max(steepest, 1))
    )
