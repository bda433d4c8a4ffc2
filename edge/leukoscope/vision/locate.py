"""Finding the nucleated cells in a field."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from leukoscope.vision.density import glass, lit_area, log_level, quantile
from leukoscope.vision.image import Floats, Image, as_mask
from leukoscope.vision.nuclei import separate_nuclei
from leukoscope.vision.patch import resize

_WORKING_UM_PER_PX = 0.6
_GLASS_REACH_UM = 25
_LOBE_GAP_UM = 4.0
_SMALLEST_NUCLEUS_UM2 = 11.0
_SMALL_NUCLEUS_UM2 = 20.0
_CYTOPLASM_UM = 3.0
# The basic dye absorbs green and red and passes blue; haemoglobin and grey dirt absorb blue as well.
_VIOLET = np.array([[-1.0, 1.0, 1.0]], np.float32)
_USUAL_RED_CELL = np.array([0.25, 0.35, 0.15], np.float32)


class Location(NamedTuple):
    """A likely cell, in the field's pixels."""

    x_px: float
    y_px: float
    radius_px: float
    cut: bool


class _Stain(NamedTuple):
    """A field's optical densities, and what its red cells show."""

    density: Floats
    violet: Floats
    red_cell_violet: float
    red_cell_blue_share: float


def locate_cells(field: Image, um_per_px: float) -> list[Location]:
    """Whatever is stained and sized like a nucleus. Large platelets and some dirt are for a model to reject."""
    height, width = field.shape[:2]
    zoom = min(1.0, um_per_px / _WORKING_UM_PER_PX)
    small = resize(field, max(1, round(width * zoom)), max(1, round(height * zoom)))
    stain = _measure_stain(small, um_per_px / zoom)
    locations = []
    for points in _nuclei(stain, um_per_px / zoom):
        if _like_a_nucleus(points, stain, um_per_px / zoom):
            # A platelet beside the cell may be among the points, and must not pull it off centre.
            x, y = (float(along.mean(dtype=np.float64)) for along in points.T)
            radius = quantile(np.hypot(*(points - (x, y)).T), 0.95)
            x_px, y_px = (x + 0.5) * width / small.shape[1], (y + 0.5) * height / small.shape[0]
            radius_px = radius / zoom + _CYTOPLASM_UM / um_per_px
            cut = min(x_px, y_px, width - x_px, height - y_px) < radius_px
            locations.append(Location(x_px, y_px, radius_px, cut))
    return sorted(locations, key=lambda location: (location.y_px, location.x_px))


def _measure_stain(small: Image, um_per_px: float) -> _Stain:
    density = log_level(glass(small, _GLASS_REACH_UM / um_per_px)) - log_level(small)
    lit = lit_area(cv2.max(cv2.extractChannel(small, 0), cv2.extractChannel(small, 2)), round(4 / um_per_px))
    violet = cv2.transform(density, _VIOLET)
    violet[lit == 0] = 0
    red_cell = _red_cell_density(density[::3, ::3][lit[::3, ::3] > 0])
    return _Stain(
        density, violet, float(np.clip(_VIOLET[0] @ red_cell, 0.1, 1.3)), float(red_cell[0] / red_cell[1])
    )


def _red_cell_density(pixels: Floats) -> Floats:
    """The B, G and R density of a typical red cell."""
    cells = pixels[pixels[:, 1] > 0.1]
    if len(cells) <= 0.02 * len(pixels):
        return _USUAL_RED_CELL
    # Leave out pale centres and soft edges, then nuclei, which can be a fair share of a small field.
    body = cells[cells[:, 1] >= quantile(cells[:, 1], 0.3)]
    blue_share = body[:, 0] / body[:, 1]
    # In leukaemia they can be most of it. They pass far more blue than haemoglobin does, however pale they are.
    haemoglobin = quantile(blue_share, 0.8)
    body = body[blue_share >= min(haemoglobin, 0.7 * haemoglobin)]
    violet = body @ _VIOLET[0]
    typical: Floats = body[violet <= quantile(violet, 0.6)].mean(axis=0)
    return typical


def _nuclei(stain: _Stain, um_per_px: float) -> Iterator[Floats]:
    """The pixels, as x and y, of each thing that is more violet than a red cell and large enough."""
    stained = as_mask(stain.violet > 1.3 * stain.red_cell_violet + 0.3)
    stained = cv2.morphologyEx(stained, cv2.MORPH_OPEN, np.ones((2, 2), np.uint8))
    gap_px = round(_LOBE_GAP_UM / um_per_px) | 1
    joined = cv2.dilate(stained, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (gap_px, gap_px)))
    smallest_px = _SMALLEST_NUCLEUS_UM2 / um_per_px**2
    for outline in cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        left, top, columns, rows = cv2.boundingRect(outline)
        box = np.s_[top : top + rows, left : left + columns]
        cluster = np.zeros((rows, columns), np.uint8)
        cv2.drawContours(cluster, [outline], 0, (255,), cv2.FILLED, offset=(-left, -top))
        inside = (cluster > 0) & (stained[box] > 0)
        if inside.sum() < smallest_px:
            continue
        # Cytoplasm can be violet too, and would join neighbours: cut halfway up to the chromatin.
        chromatin = quantile(stain.violet[box][inside], 0.7)
        nuclear = (cluster > 0) & (stain.violet[box] > (chromatin + stain.red_cell_violet) / 2)
        for points in separate_nuclei(nuclear, um_per_px):
            if len(points) >= smallest_px:
                yield points + np.array([left, top], np.float32)


def _like_a_nucleus(points: Floats, stain: _Stain, um_per_px: float) -> bool:
    """Heaped red cells, dirt and shadows are dark too, but pass no more blue than a red cell does."""
    columns, rows = points.astype(int).T
    blue, green, _ = stain.density[rows, columns].mean(axis=0)
    small = len(points) * um_per_px**2 < _SMALL_NUCLEUS_UM2
    scattered = len(points) < 0.3 * np.pi * cv2.minEnclosingCircle(points)[1] ** 2
    if stain.violet[rows, columns].mean() > 2.5 * stain.red_cell_violet + 0.2:
        # Dense chromatin passes little of any colour. Small, scattered bits of it are platelets.
        return bool(blue < max(0.5, stain.red_cell_blue_share) * green) and not (small and scattered)
    # A small or lobed nucleus would be dense.
    return bool(blue < 0.88 * stain.red_cell_blue_share * green) and not (small or scattered)
