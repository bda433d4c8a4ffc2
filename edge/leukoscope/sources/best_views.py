"""Counting each cell of overlapping pictures once, and typing it from its best view.

Which view is best is known only after the last picture. Until then the pixels around each wait in a temporary file,
so that no picture is decoded twice and memory does not grow with their number.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import IO, NamedTuple

import numpy as np

from leukoscope.domain.cell import Cell
from leukoscope.domain.classes import NOT_COUNTED
from leukoscope.parallel import in_parallel
from leukoscope.run import Nuclei
from leukoscope.vision.image import Image
from leukoscope.vision.locate import Location
from leukoscope.vision.overlap import SameCells
from leukoscope.vision.patch import CROP_PX, PATCH_UM, PATCH_UM_PER_PX
from leukoscope.vision.sharpness import sharpness
from leukoscope.vision.surroundings import Surroundings, surroundings

# Nuclei this close may be parts of one cell, or of a crowd, so they are typed together.
_TOGETHER_UM = 13.0
_ROOM_FOR_THE_MODEL_UM = CROP_PX * PATCH_UM_PER_PX / 2
_CRAMPED_WORTH = 0.85
_CYTOPLASM_UM = 2.5


class Sighting(NamedTuple):
    """One nucleus in one picture."""

    location: Location
    surroundings: Surroundings
    merit: tuple[bool, float]
    """Higher is better: whether the cell is whole, and then how sharp it is, or how much of it shows."""


class Group(NamedTuple):
    """Nuclei that lie together, and the part of their picture that typing them needs."""

    sightings: list[Sighting]
    excerpt: Image
    corner_px: tuple[int, int]
    um_per_px: float
    typed: Callable[[Image, Sequence[Location]], list[Cell]]


def groups_in(image: Image, um_per_px: float, nuclei: Nuclei, *, whole_only: bool = False) -> list[Group]:
    """What `BestViews` takes of a picture. Any thread may call it."""
    sightings = [
        Sighting(location, around, _merit(image, um_per_px, location, around))
        for location, around in zip(
            nuclei.locations, surroundings(image, um_per_px, nuclei.locations), strict=True
        )
        if not (whole_only and around.cut)
    ]
    groups = []
    for together in _lying_together(sightings):
        chromatin_um = np.vstack([each.location.chromatin_um for each in together])
        left, top = np.maximum((chromatin_um.min(axis=0) - PATCH_UM / 2) / um_per_px, 0).astype(int).tolist()
        right, bottom = np.ceil((chromatin_um.max(axis=0) + PATCH_UM / 2) / um_per_px).astype(int)
        groups.append(
            Group(together, image[top:bottom, left:right].copy(), (left, top), um_per_px, nuclei.typed)
        )
    return groups


def _merit(image: Image, um_per_px: float, at: Location, around: Surroundings) -> tuple[bool, float]:
    if around.cut:
        return False, at.area_um2
    # The red cells around it show the focus better than a nucleus alone does.
    reach_px = round(PATCH_UM / 2 / um_per_px)
    x, y = round(at.x_px), round(at.y_px)
    cell = image[max(y - reach_px, 0) : y + reach_px, max(x - reach_px, 0) : x + reach_px]
    return True, sharpness(cell, um_per_px) * (
        1 if around.room_um >= _ROOM_FOR_THE_MODEL_UM else _CRAMPED_WORTH
    )


def _lying_together(sightings: Sequence[Sighting]) -> Iterator[list[Sighting]]:
    centres_um = np.array([each.surroundings.centre_um for each in sightings])
    left = np.ones(len(sightings), bool)
    for first in range(len(sightings)):
        members = [first] if left[first] else []
        left[first] = False
        for member in members:
            near = np.flatnonzero(left & (np.abs(centres_um - centres_um[member]) < _TOGETHER_UM))
            left[near] = False
            members.extend(near.tolist())
        if members:
            yield [sightings[member] for member in sorted(members)]


@dataclass(frozen=True, eq=False)
class _Kept:
    """A group without its pixels, which lie in the file."""

    group: Group
    picture: int
    numbers: list[int]
    offset: int


class BestViews:
    """Takes in pictures in any order, and then gives each of their cells once."""

    def __init__(self, scratch: IO[bytes]) -> None:
        self._scratch, self._same = scratch, SameCells()
        self._kept: list[_Kept] = []

    def add(self, picture: int, groups: Sequence[Group]) -> bool:
        """Take in the picture of this number. True if it shows a nucleus that an earlier one did."""
        numbers = self._same.add_picture([each.surroundings for group in groups for each in group.sightings])
        unused = iter(numbers)
        for group in groups:
            own = [next(unused) for _ in group.sightings]
            self._kept.append(_Kept(group._replace(excerpt=np.empty(0)), picture, own, self._scratch.tell()))
            np.save(self._scratch, group.excerpt)
        return any(self._same.cell(number) < numbers.start for number in numbers)

    def cells(self) -> Iterator[tuple[Cell, int]]:
        """Each cell and reject, in the order of the pictures, with the number of pictures that show it."""
        best: dict[int, tuple[tuple[bool, float], int]] = {}
        shown_in = defaultdict(set)
        for kept in self._kept:
            for number, sighting in zip(kept.numbers, kept.group.sightings, strict=True):
                cell, view = self._same.cell(number), (sighting.merit, -kept.picture)
                best[cell] = max(best.get(cell, view), view)
                shown_in[cell].add(kept.picture)

        def is_best(kept: _Kept, cell: int) -> bool:
            return best[cell][1] == -kept.picture

        chosen = [kept for kept in self._kept if any(is_best(kept, self._same.cell(n)) for n in kept.numbers)]
        chosen.sort(key=lambda kept: kept.picture)
        counted_in: dict[int, int] = {}
        for kept, typed in zip(chosen, in_parallel(_typed, map(self._with_pixels, chosen)), strict=True):
            for found in typed:
                # A cell that is joined from two nuclei must not be counted again where the other is seen best.
                nuclei = {self._same.cell(kept.numbers[index]) for index in _nuclei_of(found, kept.group)}
                if any(is_best(kept, each) for each in nuclei) and all(
                    counted_in.get(each, kept.picture) == kept.picture for each in nuclei
                ):
                    if found.label not in NOT_COUNTED:
                        counted_in |= dict.fromkeys(nuclei, kept.picture)
                    yield found, max(len(shown_in[each]) for each in nuclei)

    def _with_pixels(self, kept: _Kept) -> Group:
        self._scratch.seek(kept.offset)
        return kept.group._replace(excerpt=np.load(self._scratch))


def _typed(group: Group) -> list[Cell]:
    left, top = group.corner_px
    corner_um = group.um_per_px * np.array(group.corner_px)
    moved = [
        at._replace(x_px=at.x_px - left, y_px=at.y_px - top, chromatin_um=at.chromatin_um - corner_um)
        for at, _, _ in group.sightings
    ]
    cells = group.typed(group.excerpt, moved)
    return [replace(cell, x_px=cell.x_px + left, y_px=cell.y_px + top) for cell in cells]


def _nuclei_of(cell: Cell, group: Group) -> set[int]:
    """The places in the group of the nucleus that a cell was parted from, or of those that it was joined from."""
    locations, centre_px = [each.location for each in group.sightings], (cell.x_px, cell.y_px)
    centre_um = group.um_per_px * np.array(centre_px)
    nearest = np.argmin([np.hypot(*(at.chromatin_um - centre_um).T).min() for at in locations])
    reach_px = cell.radius_px - _CYTOPLASM_UM / group.um_per_px
    within = {
        index for index, at in enumerate(locations) if math.dist((at.x_px, at.y_px), centre_px) < reach_px
    }
    return {int(nearest), *within}
