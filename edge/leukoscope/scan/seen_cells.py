"""Counting each cell once, from a frame that holds it whole.

Offsets are in µm along the frame's axes, from the centre of the field in hand.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from leukoscope.domain.cell import Cell
from leukoscope.scan.frames import Shot
from leukoscope.scan.mosaic import Placement
from leukoscope.vision.image import Floats

_SAME_CELL_UM = 6.0
_SAME_CELL_UNREGISTERED_UM = 20.0
_CUT_CELL_UM = 14.0
_AROUND_CUT_CELL = _CUT_CELL_UM * np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)])
_AREA_GRID_UM = 2.0


def offsets_um(cells: Sequence[Cell], shot: Shot) -> Floats:
    """Where cells lie in their field."""
    pixels = np.array([(cell.x_px, cell.y_px) for cell in cells]).reshape(-1, 2)
    offsets: Floats = pixels * shot.um_per_px - shot.size_um / 2
    return offsets


class SeenCells:
    """Remembers, field by field, the cells that were counted and those that were cut by the frame's edge."""

    def __init__(self) -> None:
        self._counted: dict[int, Floats] = {}
        self._cut: dict[int, Floats] = {}
        self.area_mm2 = 0.0
        self.straddlers: list[Floats] = []
        """Places on the slide of cells so wide that every frame cut them. Each needs a field of its own."""

    def enter(self, number: int, shot: Shot, placement: Placement, cells: Sequence[Cell]) -> list[Cell]:
        """Take in a field, and return the cells that it is the first to show whole."""
        neighbours = {other: at for other, at in placement.neighbours.items() if other in self._counted}
        offsets = offsets_um(cells, shot)
        reach_um = _SAME_CELL_UM if placement.registered else _SAME_CELL_UNREGISTERED_UM
        known = _pair_off(offsets, _gather(self._counted, neighbours), reach_um)
        cut = np.array([cell.cut for cell in cells], bool)
        self._counted[number], self._cut[number] = offsets[~known & ~cut], offsets[~known & cut]
        self.area_mm2 += _new_area_mm2(shot.size_um, list(neighbours.values()))
        self._find_straddlers({**neighbours, number: np.zeros(2)}, shot.size_um, placement.centre_um)
        return [cell for cell, is_new in zip(cells, ~known & ~cut, strict=True) if is_new]

    def _find_straddlers(self, fields: Mapping[int, Floats], size_um: Floats, centre_um: Floats) -> None:
        cut, counted = _gather(self._cut, fields), _gather(self._counted, fields)
        centres = np.array(list(fields.values()))
        for offset in cut[(np.abs(cut) < size_um / 2 + _CUT_CELL_UM).all(axis=1)]:
            sightings = cut[_near(cut, offset)]
            middle = sightings.mean(axis=0)
            corners = (middle + _AROUND_CUT_CELL)[:, None]
            # Until fields lie all round it, a later one may yet hold the cell whole.
            surrounded = (np.abs(corners - centres) < size_um / 2).all(axis=2).any(axis=1).all()
            asked = _near(np.reshape(self.straddlers, (-1, 2)), centre_um + middle).any()
            if len(sightings) > 1 and surrounded and not asked and not _near(counted, middle, 8.0).any():
                self.straddlers.append(centre_um + middle)


def _gather(by_field: Mapping[int, Floats], fields: Mapping[int, Floats]) -> Floats:
    return np.vstack([np.empty((0, 2)), *(by_field[number] + at for number, at in fields.items())])


def _near(places: Floats, place: Floats, reach_um: float = _CUT_CELL_UM) -> Floats:
    near: Floats = np.hypot(*(places - place).T) < reach_um
    return near


def _pair_off(seen: Floats, counted: Floats, reach_um: float) -> Floats:
    """Which of the cells seen were counted before. Nearest pairs go first, and no cell is in two."""
    known = np.zeros(len(seen), bool)
    distances = np.linalg.norm(seen[:, None] - counted, axis=2)
    while distances.size and distances.min() < reach_um:
        row, column = np.unravel_index(distances.argmin(), distances.shape)
        known[row] = True
        distances[row] = distances[:, column] = np.inf
    return known


def _new_area_mm2(size_um: Floats, neighbours: Sequence[Floats]) -> float:
    x, y = (np.arange((_AREA_GRID_UM - side) / 2, side / 2, _AREA_GRID_UM) for side in size_um)
    new = np.ones((len(y), len(x)), bool)
    for at in neighbours:
        new &= ~np.outer(np.abs(y - at[1]) < size_um[1] / 2, np.abs(x - at[0]) < size_um[0] / 2)
    return float(new.mean() * size_um.prod() / 1e6)
