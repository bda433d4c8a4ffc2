"""Finding the nucleated cells in a field."""

from typing import NamedTuple

import cv2
import numpy as np

from leukoscope.vision.density import glass, lit_area, log_level
from leukoscope.vision.image import Floats, Image
from leukoscope.vision.nuclei import separate_nuclei
from leukoscope.vision.patch import resize

_WORKING_UM_PER_PX = 0.6
_GLASS_REACH_UM = 25
_LOBE_GAP_UM = 4.0
_SMALLEST_NUCLEUS_UM2 = 9.0
_CYTOPLASM_UM = 3.0
# The basic dye absorbs green and red and passes blue; haemoglobin and grey dirt absorb blue as well.
_VIOLET = np.array([[-1.0, 1.0, 1.0]], np.float32)


class Location(NamedTuple):
    """A likely cell, in the field's pixels."""

    x_px: float
    y_px: float
    radius_px: float
    cut: bool


def locate_cells(field: Image, um_per_px: float) -> list[Location]:
    """Whatever is stained and sized like a nucleus. Large platelets and some dirt are for a model to reject."""
    height, width = field.shape[:2]
    zoom = min(1.0, um_per_px / _WORKING_UM_PER_PX)
    small = resize(field, max(1, round(width * zoom)), max(1, round(height * zoom)))
    small_um_per_px = um_per_px / zoom
    violet, red_cell_level = _violet_density(small, small_um_per_px)
    floor = 1.3 * red_cell_level + 0.3
    stained = cv2.morphologyEx(
        cv2.compare(violet, floor, cv2.CMP_GT), cv2.MORPH_OPEN, np.ones((2, 2), np.uint8)
    )
    gap_px = round(_LOBE_GAP_UM / small_um_per_px) | 1
    joined = cv2.dilate(stained, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (gap_px, gap_px)))
    smallest_px = _SMALLEST_NUCLEUS_UM2 / small_um_per_px**2

    locations = []
    for outline in cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        left, top, columns, rows = cv2.boundingRect(outline)
        box = np.s_[top : top + rows, left : left + columns]
        inside = cv2.drawContours(
            np.zeros((rows, columns), np.uint8), [outline], 0, (255,), -1, offset=(-left, -top)
        )
        inside &= stained[box]
        if cv2.countNonZero(inside) < smallest_px:
            continue
        # Cytoplasm passes the floor too, and would join neighbours: cut halfway up to the chromatin.
        chromatin = np.percentile(violet[box][inside > 0], 80)
        nuclear = (inside > 0) & (violet[box] > (chromatin + red_cell_level) / 2)
        for points in separate_nuclei(nuclear, small_um_per_px):
            if len(points) < smallest_px:
                continue
            (x, y), radius = cv2.minEnclosingCircle(points)
            x_px = (left + x + 0.5) * width / small.shape[1]
            y_px = (top + y + 0.5) * height / small.shape[0]
            radius_px = radius / zoom + _CYTOPLASM_UM / um_per_px
            cut = min(x_px, y_px, width - x_px, height - y_px) < radius_px
            locations.append(Location(x_px, y_px, radius_px, cut))
    return sorted(locations, key=lambda location: (location.y_px, location.x_px))


def _violet_density(small: Image, um_per_px: float) -> tuple[Floats, float]:
    """How much basic dye lies on each pixel, and how much of that a red cell shows."""
    bare = glass(small, _GLASS_REACH_UM / um_per_px)
    density = log_level(bare) - log_level(small)
    lit = lit_area(cv2.max(cv2.extractChannel(small, 0), cv2.extractChannel(small, 2)), round(4 / um_per_px))
    violet = cv2.transform(density, _VIOLET)
    violet[lit == 0] = 0
    green, sample = density[::3, ::3, 1], violet[::3, ::3]
    cells = (green > 0.1) & (lit[::3, ::3] > 0)
    if cells.mean() < 0.02:
        return violet, 0.3
    # Leave out pale centres and soft edges, then nuclei, which can be a fair share of a small field.
    body = sample[cells & (green >= np.percentile(green[cells], 30))]
    return violet, float(np.clip(np.percentile(body, 35), 0.1, 1.3))
