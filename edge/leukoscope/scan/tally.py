"""The running count of a scan, its limits, and its progress."""

import dataclasses
import math
from collections.abc import Callable, Sequence

from leukoscope.config.scan import ScanSettings
from leukoscope.domain.cell import Cell, Rejected
from leukoscope.domain.field import Field
from leukoscope.domain.progress import Phase, Progress
from leukoscope.domain.result import ScanSummary
from leukoscope.run import Count, Findings
from leukoscope.scan.ending import ScanEndedError
from leukoscope.scan.frames import Retake, Shot
from leukoscope.scan.microscope import Microscope
from leukoscope.scan.mosaic import Placement
from leukoscope.scan.seen_cells import SeenCells, offsets_um
from leukoscope.vision.image import Floats

# Before it has seen much, the estimate leans on a usual smear and a usual field, as if it had met this many.
_USUAL_CELLS_PER_MM2 = 15.0
_USUAL_WORK_S = 0.3
_PRIOR_CELLS = 1.0
_PRIOR_FIELDS = 3.0
_SAME_NUCLEUS_UM = 6.0
_AROUND_RETAKEN_UM = 50.0


class Tally:
    """Analyses fields in the order in which they were taken."""

    def __init__(self, microscope: Microscope, settings: ScanSettings, count: Count) -> None:
        self._microscope, self._settings, self._count = microscope, settings, count
        self._started_s = microscope.clock.now_s()
        self.cells: list[Cell] = []
        self.surplus: list[Cell] = []
        self.frames = 0
        self.swept_fields = 0
        self.sweep_ended: str | None = None
        """Why the scan went back to stopping."""
        self.margin_um = 0.0
        """A cell so near the frame's edge is taken as cut."""
        self._first_counted: Field | None = None
        self.seen = SeenCells()
        self.phase: Phase = "focusing"

    @property
    def is_complete(self) -> bool:
        """Whether the target has been reached."""
        return self._count.white_cells >= self._settings.target_cells

    @property
    def fields(self) -> int:
        """How many fields have been analysed, which is also the next one's number."""
        return len(self._count.fields)

    def too_few(self, where: str) -> str:
        """A reason for a short count."""
        return f"too few cells: {self._count.white_cells} of {self._settings.target_cells} {where}"

    def on_shot(self, shot: Shot) -> None:
        """Report progress, and end the scan if its time is up."""
        self.frames += 1
        self._count.report(self._progress(shot))
        if self.elapsed_s() > self._settings.max_time_s:
            raise ScanEndedError(
                "limit", self.too_few(f"in the time limit of {self._settings.max_time_s:g} s")
            )

    def add(
        self,
        shot: Shot,
        placement: Placement,
        counted: bool,
        retakes: Sequence[Retake] = (),
        pause: Callable[[], None] = lambda: None,
    ) -> None:
        """Take in the next field. `pause` is called between the long steps. A soft frame is not measured."""
        frame = self._microscope.correct(shot.frame)
        pause()
        findings = self._count.read(frame, shot.um_per_px, self.fields) if counted else Findings()
        cells = [
            dataclasses.replace(cell, cut=True) if self._is_in_margin(cell, shot) else cell
            for cell in findings.cells
        ]
        retaken: list[tuple[float, float, float]] = []
        for retake in retakes if counted else ():
            pause()
            sharper = self._read_again(retake)
            places_px = [(cell.x_px, cell.y_px) for cell in sharper]
            cells = [cell for cell in cells if not _is_at(cell, places_px, shot.um_per_px)] + sharper
            retaken += [(*place, retake.shot.captured_s) for place in places_px]
        pause()
        field = Field(
            self.fields,
            shot.size_px,
            shot.um_per_px,
            counted,
            centre_um=self._on_stage(placement.centre_um),
            captured_s=shot.captured_s,
            retaken=tuple(retaken),
            turn=self._microscope.geometry.turn.tolist(),
        )
        readings = [
            found for found in findings.measurements if not shot.sharper or isinstance(found, Rejected)
        ]
        self._count.add_field(field, lambda: frame, readings)
        if not counted:
            return
        self._first_counted = self._first_counted or field
        self.swept_fields += shot.in_motion
        new = self.seen.enter(field.number, shot, placement, cells)
        for cell, offset_um in zip(new, offsets_um(new, shot), strict=True):
            self._add_cell(cell, placement.centre_um + offset_um)
        if self.is_complete:
            self._count.report(self._progress(shot))
        elif self.seen.area_mm2 >= (most_mm2 := self._settings.max_area_mm2):
            raise ScanEndedError("limit", self.too_few(f"in the area limit of {most_mm2:g} mm²"))

    def summary(self) -> ScanSummary:
        """The `scan` block of the result."""
        summary: ScanSummary = {
            "target": self._settings.target_cells,
            "fields": self.fields,
            "frames": self.frames,
            "area_mm2": round(self.seen.area_mm2, 3),
            "elapsed_s": round(self.elapsed_s(), 1),
        }
        if self._microscope.pace:
            summary["swept_fields"] = self.swept_fields
        if self.sweep_ended:
            summary["sweep_ended"] = self.sweep_ended
        return summary

    def _is_in_margin(self, cell: Cell, shot: Shot) -> bool:
        width, height = shot.size_px
        return (
            min(cell.x_px, cell.y_px, width - cell.x_px, height - cell.y_px) * shot.um_per_px < self.margin_um
        )

    def _read_again(self, retake: Retake) -> list[Cell]:
        shot, cells_px = retake
        around_px = _AROUND_RETAKEN_UM / shot.um_per_px
        left, top = (max(int(low - around_px), 0) for low in cells_px.min(axis=0))
        right, bottom = (int(high + around_px) for high in cells_px.max(axis=0))
        part = self._microscope.correct(shot.frame)[top:bottom, left:right]
        cells = [
            dataclasses.replace(cell, x_px=cell.x_px + left, y_px=cell.y_px + top)
            for cell in self._count.read(part, shot.um_per_px, self.fields).cells
        ]
        return [cell for cell in cells if _is_at(cell, cells_px.tolist(), shot.um_per_px)]

    def _add_cell(self, cell: Cell, place_um: Floats) -> None:
        # A thousand patches would take 100 MB, so only listeners get them.
        bare = dataclasses.replace(cell, patch=None, close_up=None)
        if self.is_complete:
            self.surplus.append(bare)
            return
        self._count.add_cell(cell, self._on_stage(place_um))
        self.cells.append(bare)

    def _on_stage(self, place_um: Floats) -> tuple[float, float]:
        x_um, y_um = (self._microscope.geometry.turn @ place_um).tolist()
        return x_um, y_um

    def elapsed_s(self) -> float:
        """By the instrument's clock."""
        return self._microscope.clock.now_s() - self._started_s

    def _progress(self, shot: Shot) -> Progress:
        settings, area_mm2, elapsed_s = self._settings, self.seen.area_mm2, self.elapsed_s()
        step_um = shot.size_um - settings.overlap_um
        field_mm2 = float(step_um.prod()) / 1e6
        usual_s = (
            step_um.min() / self._microscope.xy_um_per_s + self._microscope.geometry.settle_s + _USUAL_WORK_S
        )
        first = self._first_counted
        timed_s = shot.captured_s - first.captured_s if first else 0.0
        timed_fields = self.fields - first.number if first else 0
        field_s = (timed_s + _PRIOR_FIELDS * usual_s) / (timed_fields + _PRIOR_FIELDS)
        cell_mm2 = (area_mm2 + _PRIOR_CELLS / _USUAL_CELLS_PER_MM2) / (self._count.white_cells + _PRIOR_CELLS)
        left_mm2 = min(
            (settings.target_cells - self._count.white_cells) * cell_mm2, settings.max_area_mm2 - area_mm2
        )
        fields_left = math.ceil(max(left_mm2, 0) / field_mm2)
        left_s = min(fields_left * float(field_s), max(settings.max_time_s - elapsed_s, 0))
        return Progress(
            phase=self.phase,
            cells=self._count.white_cells,
            target=settings.target_cells,
            fields=self.fields,
            fields_left=fields_left,
            area_mm2=round(area_mm2, 3),
            elapsed_s=round(elapsed_s, 1),
            time_left_s=round(left_s, 1),
        )


def _is_at(cell: Cell, places_px: Sequence[Sequence[float]], um_per_px: float) -> bool:
    return any(math.dist((cell.x_px, cell.y_px), at) * um_per_px < _SAME_NUCLEUS_UM for at in places_px)
