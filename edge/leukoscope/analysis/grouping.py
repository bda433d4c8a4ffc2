"""Making each find one cell: joining the halves of one nucleus, and taking clumps apart.

Outlines alone cannot tell a pinched monocyte from two lymphocytes, so the model is asked about both readings.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from leukoscope.domain.classes import CLASSES, NO_INTACT_CELL, NOT_COUNTED, Nucleus, cell_class
from leukoscope.model.decision import Call
from leukoscope.vision.clumps import round_nuclei, solidity
from leukoscope.vision.image import Floats, Image
from leukoscope.vision.locate import Location


class Find(NamedTuple):
    """A place, and what the model makes of it."""

    location: Location
    call: Call
    patch: Image
    clumped: bool = False


Examine = Callable[[Floats], Find]
"""Types the cell whose chromatin lies at these places, in µm."""

_LARGEST_OF_ANY_UM2 = Nucleus().largest_um2
_LOBES_APART_UM = 12.5
_SMALL_NUCLEI = [name for name, row in CLASSES.items() if row.nucleus.small_and_round]
_SMALL_RADIUS_UM, _LARGE_RADIUS_UM = 4.0, 5.8
_LEAST_FOR_TWO_UM2 = 62
_MOST_SOLID_CLUMP = 0.93
_TOUCHING_UM = 13.0
_FEWEST_IN_A_CROWD = 5


def one_find_a_cell(finds: Sequence[Find], examine: Examine) -> list[Find]:
    """The finds, from top to bottom, with `clumped` set wherever cells may have been miscounted."""
    parts = sorted((part for find in finds for part in _taken_apart(find, examine)), key=_from_the_top)
    return list(_with_crowds_marked(sorted(_joined(parts, examine), key=_from_the_top)))


def _from_the_top(find: Find) -> tuple[float, float]:
    return find.location.y_px, find.location.x_px


def _taken_apart(whole: Find, examine: Examine) -> list[Find]:
    chromatin_um, grid_um, area_um2 = (
        whole.location.chromatin_um,
        whole.location.grid_um,
        whole.location.area_um2,
    )
    if area_um2 < _LEAST_FOR_TWO_UM2:
        return [whole]
    too_large = area_um2 > cell_class(whole.call.best_label).nucleus.largest_um2
    if too_large or solidity(chromatin_um, grid_um) < _MOST_SOLID_CLUMP:
        for radius_um in (_SMALL_RADIUS_UM, _LARGE_RADIUS_UM) if too_large else (_SMALL_RADIUS_UM,):
            pieces = round_nuclei(chromatin_um, grid_um, radius_um)
            # The halves of one round nucleus lie closer together than two whole ones can.
            if (
                len(pieces) < 2
                or _distances_um([piece.mean(axis=0) for piece in pieces]).max() < 1.6 * radius_um
            ):
                continue
            parts = [examine(piece) for piece in pieces]
            fitting = [_fits(part.call.best_label, radius_um) for part in parts]
            if np.mean(fitting) > 0.5:
                return [part._replace(clumped=not all(fitting)) for part in parts]
    return [whole._replace(clumped=area_um2 > _LARGEST_OF_ANY_UM2 and whole.call.label not in NO_INTACT_CELL)]


def _fits(label: str, radius_um: float) -> bool:
    return label in _SMALL_NUCLEI if radius_um == _SMALL_RADIUS_UM else label not in NO_INTACT_CELL


def _joined(finds: Sequence[Find], examine: Examine) -> list[Find]:
    joined: list[Find] = []
    for find in finds:
        for index in reversed(range(len(joined))):
            if _centre_um(find)[1] - _centre_um(joined[index])[1] > 2 * _LOBES_APART_UM:
                break
            if whole := _as_one(find, joined[index], examine):
                del joined[index]
                find = whole
                break
        joined.append(find)
    return joined


def _as_one(first: Find, second: Find, examine: Examine) -> Find | None:
    """Two large cells cannot lie so close, and two lobed ones would hold more chromatin."""
    apart_um = math.dist(_centre_um(first), _centre_um(second))
    labels = {first.call.best_label, second.call.best_label}
    if apart_um > _LOBES_APART_UM or labels <= {*_SMALL_NUCLEI, *NOT_COUNTED}:
        return None
    whole = examine(np.vstack([first.location.chromatin_um, second.location.chromatin_um]))
    label, area_um2 = whole.call.best_label, whole.location.area_um2
    if label not in labels or any(find.call.label in _SMALL_NUCLEI for find in (first, second)):
        return None
    nucleus = cell_class(label).nucleus
    too_close = apart_um < nucleus.nearest_um and area_um2 < 1.2 * nucleus.largest_um2
    return whole if too_close or area_um2 < nucleus.lobed_um2 else None


def _with_crowds_marked(finds: Sequence[Find]) -> Iterator[Find]:
    """Inside a crowd there is no outline to check the count against."""
    counted = np.array([find.call.label not in NOT_COUNTED for find in finds], bool)
    touching = (_distances_um([_centre_um(find) for find in finds]) < _TOUCHING_UM) & counted
    for find, neighbours in zip(finds, touching, strict=True):
        within_two_steps = touching[neighbours].any(axis=0).sum()
        yield find._replace(clumped=find.clumped or bool(within_two_steps >= _FEWEST_IN_A_CROWD))


def _distances_um(centres_um: Sequence[Floats]) -> Floats:
    places_um = np.array([complex(*centre_um) for centre_um in centres_um], np.complex64)
    return np.asarray(np.abs(places_um[:, None] - places_um))


def _centre_um(find: Find) -> Floats:
    centre_um: Floats = find.location.chromatin_um.mean(axis=0)
    return centre_um
