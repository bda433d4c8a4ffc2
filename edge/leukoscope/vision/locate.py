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
_NEIGHBOURHOOD_UM = 12.0
_SURELY_NUCLEAR = 0.7
_BLACK = 2.0
_LEAST_MAGENTA = 0.4
_LEAST_SLATE = 0.13
# The basic dye absorbs green and red and passes blue; haemoglobin and grey dirt absorb blue as well.
_VIOLET = np.array([[-1.0, 1.0, 1.0]], np.float32)
_USUAL_RED_CELL = np.array([0.25, 0.35, 0.15], np.float32)


class Location(NamedTuple):
    """A likely cell, in the field's pixels."""

    x_px: float
    y_px: float
    radius_px: float
    cut: bool
    chromatin_um: Floats
    """The x and y of each pixel of its nucleus, on a grid of `grid_um`."""
    grid_um: float

    @property
    def area_um2(self) -> float:
        """The area of its nucleus."""
        return len(self.chromatin_um) * self.grid_um**2


class _Stain(NamedTuple):
    """A field's optical densities, and a typical red cell's."""

    density: Floats
    red_cell: Floats


class _Dye(NamedTuple):
    """One sign of the basic dye: how much each pixel shows, how much a red cell does, and the least that counts."""

    shown: Floats
    by_red_cell: float
    least: float


def locate_cells(field: Image, um_per_px: float) -> list[Location]:
    """Whatever is stained and sized like a nucleus. Large platelets and some dirt are for a model to reject."""
    height, width = field.shape[:2]
    zoom = min(1.0, um_per_px / _WORKING_UM_PER_PX)
    small = resize(field, max(1, round(width * zoom)), max(1, round(height * zoom)))
    grid_um = um_per_px / zoom
    stain = _measure_stain(small, grid_um)
    violet = _violet(stain)
    nuclei = [
        points for points in _nuclei(violet, grid_um) if _like_a_nucleus(points, stain, violet, grid_um)
    ]
    for dye in (_magenta(stain), _slate(stain)):
        for points in nuclei:  # what is found already, with its cytoplasm
            centre, radius = cv2.minEnclosingCircle(points)
            cv2.circle(
                dye.shown,
                np.rint(centre).astype(int).tolist(),
                round(radius + _CYTOPLASM_UM / grid_um),
                (0,),
                -1,
            )
        nuclei += [
            points for points in _nuclei(dye, grid_um) if _like_a_faint_nucleus(points, stain, dye, grid_um)
        ]
    step_um = um_per_px * np.array([width / small.shape[1], height / small.shape[0]])
    locations = [location_of((points + 0.5) * step_um, grid_um, field, um_per_px) for points in nuclei]
    return sorted(locations, key=lambda location: (location.y_px, location.x_px))


def location_of(chromatin_um: Floats, grid_um: float, field: Image, um_per_px: float) -> Location:
    """The cell whose nucleus this is."""
    # A platelet beside the cell may be among the points, and must not pull it off centre.
    centre_um = chromatin_um.mean(axis=0)
    radius_px = (quantile(np.hypot(*(chromatin_um - centre_um).T), 0.95) + _CYTOPLASM_UM) / um_per_px
    x_px, y_px = (centre_um / um_per_px).tolist()
    cut = min(x_px, y_px, field.shape[1] - x_px, field.shape[0] - y_px) < radius_px
    return Location(x_px, y_px, radius_px, cut, chromatin_um, grid_um)


def _measure_stain(small: Image, um_per_px: float) -> _Stain:
    density = log_level(glass(small, _GLASS_REACH_UM / um_per_px)) - log_level(small)
    lit = lit_area(cv2.max(cv2.extractChannel(small, 0), cv2.extractChannel(small, 2)), round(4 / um_per_px))
    density[lit == 0] = 0
    return _Stain(density, _red_cell_density(density[::3, ::3][lit[::3, ::3] > 0]))


def _violet(stain: _Stain) -> _Dye:
    by_red_cell = float(np.clip(_VIOLET[0] @ stain.red_cell, 0.1, 1.3))
    return _Dye(cv2.transform(stain.density, _VIOLET), by_red_cell, 1.3 * by_red_cell + 0.3)


def _magenta(stain: _Stain) -> _Dye:
    """Among blue-grey red cells, a magenta nucleus is no more violet than they are. But it passes more blue."""
    blue, green, _ = stain.red_cell
    beyond_haemoglobin = np.array([[-green / np.clip(blue, green / 4, green), 1, 0]], np.float32)
    return _Dye(cv2.transform(stain.density, beyond_haemoglobin), 0.0, _LEAST_MAGENTA)


def _slate(stain: _Stain) -> _Dye:
    """A pale or grey-blue nucleus may be less violet than a red cell. But it absorbs red, which haemoglobin passes."""
    _, green, red = stain.red_cell
    beyond_haemoglobin = np.array([[0, -np.clip(red / green, 0, 1), 1]], np.float32)
    return _Dye(cv2.transform(stain.density, beyond_haemoglobin), 0.0, _LEAST_SLATE)


def _red_cell_density(pixels: Floats) -> Floats:
    """The B, G and R density of a typical red cell."""
    cells = pixels[(pixels[:, 1] > 0.1) & (pixels[:, 0] < _BLACK)]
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


def _nuclei(dye: _Dye, um_per_px: float) -> Iterator[Floats]:
    """The pixels, as x and y, of each thing that shows more dye than a red cell and is large enough."""
    stained = as_mask(dye.shown > dye.least)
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
        chromatin = quantile(dye.shown[box][inside], 0.7)
        # A very dense nucleus must not raise the cut above a paler neighbour.
        nuclear = (cluster > 0) & (
            dye.shown[box] > min((chromatin + dye.by_red_cell) / 2, dye.least + _SURELY_NUCLEAR)
        )
        for points in separate_nuclei(nuclear, um_per_px):
            if len(points) >= smallest_px:
                yield points + np.array([left, top], np.float32)


def _like_a_nucleus(points: Floats, stain: _Stain, violet: _Dye, um_per_px: float) -> bool:
    """Heaped red cells, dirt and shadows are dark too, but pass no more blue than a red cell does."""
    columns, rows = points.astype(int).T
    blue, green, _ = stain.density[rows, columns].mean(axis=0)
    red_cell_blue_share = stain.red_cell[0] / stain.red_cell[1]
    small, scattered = len(points) * um_per_px**2 < _SMALL_NUCLEUS_UM2, _scattered(points)
    if violet.shown[rows, columns].mean() > 2.5 * violet.by_red_cell + 0.2:
        # Dense chromatin passes little of any colour. Small, scattered bits of it are platelets.
        return bool(blue < max(0.5, red_cell_blue_share) * green) and not (small and scattered)
    # A small or lobed nucleus would be dense.
    return bool(blue < 0.88 * red_cell_blue_share * green) and not (small or scattered)


def _like_a_faint_nucleus(points: Floats, stain: _Stain, dye: _Dye, um_per_px: float) -> bool:
    """These dyes are weaker evidence, so more is asked: a whole, compact thing that stands out from its neighbours."""
    columns, rows = points.astype(int).T
    (left, top), (right, bottom) = points.min(axis=0).astype(int), points.max(axis=0).astype(int) + 1
    whole = left > 0 and top > 0 and bottom < dye.shown.shape[0] and right < dye.shown.shape[1]
    if not whole or len(points) * um_per_px**2 < _SMALL_NUCLEUS_UM2 or _scattered(points):
        return False
    blue, green, red = stain.density[rows, columns].mean(axis=0)
    # Grey dirt absorbs as much blue as red, and a heap of red cells has their colour.
    bluish = blue < 0.88 * min(green, max(red, green / 3)) and red < 1.5 * green
    unlike_red_cells = (
        np.abs(np.array([blue, red]) / green - stain.red_cell[::2] / stain.red_cell[1]).sum() > 0.2
    )
    # The red cells' colour can drift across a field.
    reach = round(_NEIGHBOURHOOD_UM / um_per_px)
    near = np.s_[max(top - reach, 0) : bottom + reach, max(left - reach, 0) : right + reach]
    others = stain.density[near][..., 1] > 0.5 * stain.red_cell[1]
    others[rows - near[0].start, columns - near[1].start] = False
    usual = max(0, quantile(dye.shown[near][others], 0.7)) if others.any() else 0
    return bool(bluish and unlike_red_cells and dye.shown[rows, columns].mean() - usual > dye.least)


def _scattered(points: Floats) -> bool:
    return len(points) < 0.3 * np.pi * cv2.minEnclosingCircle(points)[1] ** 2
