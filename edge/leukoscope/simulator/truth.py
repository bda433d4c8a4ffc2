"""Marking a scan against what the simulator knows."""

import bisect
import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from leukoscope.domain.cell import Cell
from leukoscope.domain.classes import NOT_COUNTED
from leukoscope.domain.field import Field
from leukoscope.scan.loop import ScanResult
from leukoscope.simulator.smear import MONOLAYER, TrueCell
from leukoscope.simulator.virtual import Exposure, VirtualMicroscope
from leukoscope.vision.image import Floats

_MATCH_UM = 8.0
_BORDER_UM = 13.0
_AROUND = _BORDER_UM * np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)])


@dataclass(frozen=True)
class Score:
    """How a scan did. The scanned area is the union of the counted fields, less a 13 µm outer border."""

    pairs: list[tuple[Cell, TrueCell | None]]
    """Each counted cell, and the true cell at its place if there is one."""
    missed: list[TrueCell]
    in_focus: int
    """Counted cells that were imaged within the depth of field of their own focus."""
    in_monolayer: int
    instrument_seconds: float

    @property
    def found(self) -> set[TrueCell]:
        """The true cells that were counted."""
        return {true for _, true in self.pairs if true}

    @property
    def duplicates(self) -> int:
        """Counts of a cell that had been counted already."""
        return len(self.pairs) - self.invented - len(self.found)

    @property
    def invented(self) -> int:
        """Counts where the slide has no nucleated cell."""
        return sum(true is None for _, true in self.pairs)

    def to_json(self) -> dict[str, Any]:
        """The `simulation` block of a result document."""
        return {
            "truth": dict(Counter(cell.label for cell in [*self.found, *self.missed]).most_common()),
            "missed": len(self.missed),
            "duplicates": self.duplicates,
            "invented": self.invented,
            "labels_right": sum(true is not None and cell.label == true.label for cell, true in self.pairs),
            "in_focus": self.in_focus,
            "in_monolayer": self.in_monolayer,
            "instrument_seconds": round(self.instrument_seconds, 1),
        }


def score(scope: VirtualMicroscope, result: ScanResult) -> Score:
    """Compare a finished scan with the slide. Only the time of each frame is taken on the scan's word."""
    fields = {field.number: field for field in result.fields}
    exposures = {field.number: exposure_of(scope, field) for field in result.fields}

    def place_of(cell: Cell) -> Floats:
        view = exposures[int(cell.field)].view
        offset_px = (cell.x_px, cell.y_px) - np.array(fields[int(cell.field)].size_px) / 2
        place: Floats = view.centre_um + view.turn @ offset_px * view.um_per_px
        return place

    def true_cell(cell: Cell) -> TrueCell | None:
        place = place_of(cell)
        near = scope.smear.cells_within(place - _MATCH_UM, place + _MATCH_UM)
        return min(near, key=lambda true: math.dist(place, (true.x_um, true.y_um)), default=None)

    def own_defocus_um(cell: Cell) -> float:
        field = fields[int(cell.field)]
        times_s = {(x_px, y_px): captured_s for x_px, y_px, captured_s in field.retaken}
        exposure = _exposure_at(scope, times_s.get((cell.x_px, cell.y_px), field.captured_s))
        return float(
            scope.focus_of(exposure.view, exposure.defocus_um, exposure.slope).defocus_um(*place_of(cell))
        )

    pairs = [(cell, true_cell(cell)) for cell in result.cells]
    seen = {true for _, true in pairs} | {true_cell(cell) for cell in result.surplus}
    scanned = _cells_scanned(
        scope, [(field, exposures[field.number]) for field in result.fields if field.counted]
    )
    sharp_um = scope.rig.depth_of_field_um
    return Score(
        pairs=pairs,
        missed=[true for true in scanned if true not in seen and true.label not in NOT_COUNTED],
        in_focus=sum(abs(own_defocus_um(cell)) <= sharp_um for cell in result.cells),
        in_monolayer=sum(
            MONOLAYER[0] <= scope.smear.layers_at(*place_of(cell)) <= MONOLAYER[1] for cell in result.cells
        ),
        instrument_seconds=result.elapsed_s,
    )


def exposure_of(scope: VirtualMicroscope, field: Field) -> Exposure:
    """The truth about the frame that a field was read from."""
    return _exposure_at(scope, field.captured_s)


def _exposure_at(scope: VirtualMicroscope, captured_s: float) -> Exposure:
    after = bisect.bisect_right(scope.exposures, captured_s, key=lambda exposure: exposure.captured_s)
    return scope.exposures[after - 1]


def _cells_scanned(scope: VirtualMicroscope, fields: list[tuple[Field, Exposure]]) -> list[TrueCell]:
    """A cell on a seam belongs to the area even if no frame held it whole, so gaps show as missed cells."""
    if not fields:
        return []
    turn = scope.rig.turn
    centres = np.array([exposure.view.centre_um for _, exposure in fields]) @ turn
    half = np.array(fields[0][0].size_px) * scope.rig.um_per_px / 2
    nearby = (scope.smear.cells_within(*exposure.view.box_um(0)) for _, exposure in fields)

    def is_inside(cell: TrueCell) -> bool:
        points = np.array([cell.x_um, cell.y_um]) @ turn + _AROUND
        return bool((np.abs(points[:, None] - centres) <= half).all(axis=2).any(axis=1).all())

    return [cell for cell in dict.fromkeys(cell for cells in nearby for cell in cells) if is_inside(cell)]
