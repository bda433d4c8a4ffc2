"""What a scan tells the outside: as it goes, and at its end."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from leukoscope.domain.cell import Cell
from leukoscope.domain.result import Document, Status, result_document
from leukoscope.errors import LeukoscopeError
from leukoscope.vision.image import Image

Cause = Literal["cancelled", "hardware", "slide", "limit", "error"]
Phase = Literal["focusing", "seeking", "counting"]


class ScanEndedError(LeukoscopeError):
    """The scan cannot reach its target. It never leaves `scan_slide`, which returns the cells so far."""

    def __init__(self, cause: Cause, reason: str) -> None:
        super().__init__(reason)
        self.cause: Cause = cause


@dataclass(frozen=True)
class FieldReport:
    """One place on the slide that was looked at."""

    number: int
    captured_s: float
    """The instrument's clock just after the frame was taken."""
    centre_um: tuple[float, float]
    """Where the frame's centre lies on the slide, along the stage's X and Y."""
    size_px: tuple[int, int]
    """Width and height of the corrected frame, to which cells' coordinates refer."""
    coverage: float
    counted: bool
    """False where the field lay outside the monolayer or could not be brought into focus."""
    retaken: tuple[tuple[float, float, float], ...] = ()
    """The `x_px`, `y_px` and `captured_s` of each cell that was read from a frame at another height."""


@dataclass(frozen=True)
class Progress:
    """How far the scan has come, and an estimate of what is left. `cells` are white cells."""

    phase: Phase
    cells: int
    target: int
    fields: int
    fields_left: int
    area_mm2: float
    elapsed_s: float
    time_left_s: float

    def to_json(self) -> dict[str, Any]:
        """A flat object for the `progress` topic."""
        return dataclasses.asdict(self)


class Observer:
    """Hears of a scan on the scan's own thread. Override what you need, and return quickly."""

    def on_field(self, field: FieldReport, frame: Image) -> None:
        """A field was looked at; its cells follow."""

    def on_cell(self, cell: Cell, place_um: tuple[float, float]) -> None:
        """A cell at this place on the slide was counted, for good. Only here does it carry its patch."""

    def on_progress(self, progress: Progress) -> None:
        """Called for every frame taken, so silence means that the scan is stuck."""


class Observers(Observer):
    """Several observers as one."""

    def __init__(self, *observers: Observer) -> None:
        self._observers = observers

    def on_field(self, field: FieldReport, frame: Image) -> None:
        for observer in self._observers:
            observer.on_field(field, frame)

    def on_cell(self, cell: Cell, place_um: tuple[float, float]) -> None:
        for observer in self._observers:
            observer.on_cell(cell, place_um)

    def on_progress(self, progress: Progress) -> None:
        for observer in self._observers:
            observer.on_progress(progress)


@dataclass(frozen=True)
class ScanResult:
    """A finished scan, whether or not it reached its target."""

    cause: Cause | None
    """Why the scan fell short, for programs; None if it did not."""
    reason: str | None
    """The same for people."""
    target: int
    cells: tuple[Cell, ...]
    surplus: tuple[Cell, ...]
    """Found in the last field after the target was reached, and not counted."""
    fields: tuple[FieldReport, ...]
    frames: int
    area_mm2: float
    elapsed_s: float
    started_utc: str
    finished_utc: str

    @property
    def status(self) -> Status:
        """`complete` only if the target was reached."""
        return "incomplete" if self.cause else "complete"

    def summary(self) -> dict[str, Any]:
        """The `scan` block of a result document."""
        return {
            "target": self.target,
            "fields": len(self.fields),
            "frames": self.frames,
            "area_mm2": round(self.area_mm2, 3),
            "elapsed_s": round(self.elapsed_s, 1),
        }

    def document(self, result_id: str, model: Mapping[str, str]) -> Document:
        """The result document, with a `scan` block. `model` is `Model.identity`."""
        document = result_document(
            self.cells,
            result_id=result_id,
            status=self.status,
            model=model,
            started_utc=self.started_utc,
            finished_utc=self.finished_utc,
            target=self.target,
            reason=self.reason,
        )
        return {**document, "scan": self.summary()}
