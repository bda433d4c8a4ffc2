"""The running count of a scan, its limits, and what it tells the observer."""

import dataclasses
import math
from collections.abc import Callable, Sequence

from leukoscope.config.scan import ScanSettings
from leukoscope.domain.cell import Cell
from leukoscope.domain.classes import is_white_cell
from leukoscope.domain.result import utc_now
from leukoscope.scan.frames import Retake, Shot
from leukoscope.scan.microscope import CellFinder, Microscope
from leukoscope.scan.mosaic import Placement
from leukoscope.scan.report import Cause, FieldReport, Observer, Phase, Progress, ScanEndedError, ScanResult
from leukoscope.scan.seen_cells import SeenCells, offsets_um
from leukoscope.vision.image import Floats

# Before it has seen much, the estimate leans on a usual smear and a usual field, as if it had met this many.
_USUAL_CELLS_PER_MM2 = 15.0
_USUAL_WORK_S = 0.3
_PRIOR_CELLS = 1.0
_PRIOR_FIELDS = 3.0
_SAME_NUCLEUS_UM = 6.0


class Tally:
    """Analyses fields in the order in which they were taken."""

    def __init__(
        self, microscope: Microscope, find_cells: CellFinder, settings: ScanSettings, observer: Observer
    ) -> None:
        self._microscope, self._find_cells = microscope, find_cells
        self._settings, self._observer = settings, observer
        self._started_utc, self._started_s = utc_now(), microscope.clock.now_s()
        self._cells: list[Cell] = []
        self._surplus: list[Cell] = []
        self._fields: list[FieldReport] = []
        self._white_cells = self._frames = 0
        self._first_counted: FieldReport | None = None
        self.seen = SeenCells()
        self.phase: Phase = "focusing"

    @property
    def is_complete(self) -> bool:
        """Whether the target has been reached."""
        return self._white_cells >= self._settings.target_cells

    @property
    def fields(self) -> int:
        """How many fields have been analysed, which is also the next one's number."""
        return len(self._fields)

    def too_few(self, where: str) -> str:
        """A reason for a short count."""
        return f"too few cells: {self._white_cells} of {self._settings.target_cells} {where}"

    def on_shot(self, shot: Shot) -> None:
        """Report progress, and end the scan if its time is up."""
        self._frames += 1
        self._observer.on_progress(self._progress(shot))
        if self._elapsed_s() > self._settings.max_time_s:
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
        """Take in the next field. `pause` is called between the long steps."""
        frame = self._microscope.correct(shot.frame)
        pause()
        cells = list(self._find_cells(frame, shot.um_per_px, self.fields)) if counted else []
        retaken: list[tuple[float, float, float]] = []
        for retake in retakes if counted else ():
            pause()
            sharper = self._read_again(retake)
            places_px = [(cell.x_px, cell.y_px) for cell in sharper]
            cells = [cell for cell in cells if not _is_at(cell, places_px, shot.um_per_px)] + sharper
            retaken += [(*place, retake.shot.captured_s) for place in places_px]
        pause()
        centre_um = self._on_stage(placement.centre_um)
        field = FieldReport(
            self.fields, shot.captured_s, centre_um, shot.size_px, shot.coverage, counted, tuple(retaken)
        )
        self._observer.on_field(field, frame)
        self._fields.append(field)
        if not counted:
            return
        self._first_counted = self._first_counted or field
        new = self.seen.enter(field.number, shot, placement, cells)
        for cell, offset_um in zip(new, offsets_um(new, shot), strict=True):
            self._count(cell, placement.centre_um + offset_um)
        if self.is_complete:
            self._observer.on_progress(self._progress(shot))
        elif self.seen.area_mm2 >= (most_mm2 := self._settings.max_area_mm2):
            raise ScanEndedError("limit", self.too_few(f"in the area limit of {most_mm2:g} mm²"))

    def result(self, cause: Cause | None, reason: str | None) -> ScanResult:
        """The scan as it stands."""
        return ScanResult(
            cause=cause,
            reason=reason,
            target=self._settings.target_cells,
            cells=tuple(self._cells),
            surplus=tuple(self._surplus),
            fields=tuple(self._fields),
            frames=self._frames,
            area_mm2=self.seen.area_mm2,
            elapsed_s=self._elapsed_s(),
            started_utc=self._started_utc,
            finished_utc=utc_now(),
        )

    def _read_again(self, retake: Retake) -> list[Cell]:
        shot, cells_px = retake
        return [
            cell
            for cell in self._find_cells(self._microscope.correct(shot.frame), shot.um_per_px, self.fields)
            if _is_at(cell, cells_px.tolist(), shot.um_per_px)
        ]

    def _count(self, cell: Cell, place_um: Floats) -> None:
        # A thousand patches would take 100 MB, so only the observer gets them.
        bare = dataclasses.replace(cell, patch=None)
        if self.is_complete:
            self._surplus.append(bare)
            return
        self._observer.on_cell(cell, self._on_stage(place_um))
        self._cells.append(bare)
        self._white_cells += is_white_cell(cell.label)

    def _on_stage(self, place_um: Floats) -> tuple[float, float]:
        x_um, y_um = (self._microscope.geometry.turn @ place_um).tolist()
        return x_um, y_um

    def _elapsed_s(self) -> float:
        return self._microscope.clock.now_s() - self._started_s

    def _progress(self, shot: Shot) -> Progress:
        settings, area_mm2, elapsed_s = self._settings, self.seen.area_mm2, self._elapsed_s()
        step_um = shot.size_um - settings.overlap_um
        field_mm2 = float(step_um.prod()) / 1e6
        usual_s = (
            step_um.min() / self._microscope.xy_um_per_s + self._microscope.geometry.settle_s + _USUAL_WORK_S
        )
        first = self._first_counted
        timed_s = shot.captured_s - first.captured_s if first else 0.0
        timed_fields = self.fields - first.number if first else 0
        field_s = (timed_s + _PRIOR_FIELDS * usual_s) / (timed_fields + _PRIOR_FIELDS)
        cell_mm2 = (area_mm2 + _PRIOR_CELLS / _USUAL_CELLS_PER_MM2) / (self._white_cells + _PRIOR_CELLS)
        left_mm2 = min(
            (settings.target_cells - self._white_cells) * cell_mm2, settings.max_area_mm2 - area_mm2
        )
        fields_left = math.ceil(max(left_mm2, 0) / field_mm2)
        left_s = min(fields_left * float(field_s), max(settings.max_time_s - elapsed_s, 0))
        return Progress(
            phase=self.phase,
            cells=self._white_cells,
            target=settings.target_cells,
            fields=self.fields,
            fields_left=fields_left,
            area_mm2=round(area_mm2, 3),
            elapsed_s=round(elapsed_s, 1),
            time_left_s=round(left_s, 1),
        )


def _is_at(cell: Cell, places_px: Sequence[Sequence[float]], um_per_px: float) -> bool:
    return any(math.dist((cell.x_px, cell.y_px), at) * um_per_px < _SAME_NUCLEUS_UM for at in places_px)
