"""One found and classified cell."""

import dataclasses
from dataclasses import dataclass
from typing import NotRequired

from typing_extensions import TypedDict

from leukoscope.vision.image import Image


class CellEntry(TypedDict):
    """A cell in a result. One that is under review also has its `id` in the store, and the model's label."""

    field: str | int
    x_px: float
    y_px: float
    label: str
    best_label: str
    confidence: float
    runner_up: str
    id: NotRequired[int]
    model_label: NotRequired[str]


@dataclass(frozen=True)
class Cell:
    """A cell, where it lies in its field, and what the model made of it."""

    field: str | int
    """The image's path for saved fields; the field's number in a scan."""
    x_px: float
    y_px: float
    label: str
    """What is counted: `best_label`, or `unidentified` where the model is in doubt."""
    best_label: str
    confidence: float
    runner_up: str
    readable: bool = True
    """False where stain or focus lies outside what the model can read."""
    radius_px: float = 0.0
    cut: bool = False
    """True where the frame's edge may hide part of the cell."""
    clumped: bool = False
    """True where it stands for a clump that may hold more cells than were told apart."""
    patch: Image | None = dataclasses.field(default=None, repr=False, compare=False)
    """The white-balanced surroundings, at the size and scale set in `vision.patch`."""
    close_up: bytes | None = dataclasses.field(default=None, repr=False, compare=False)
    """The same view as JPEG at the camera's resolution, where that is finer."""
    added: bool = False
    """True where a person pointed at it. The model never saw it, and its own label is `artefact`."""
    from_scan: str | None = None
    """The id of the scan that it was copied from, when two were combined."""

    def to_json(self) -> CellEntry:
        """The cell's entry in a result document."""
        return {
            "field": self.field,
            "x_px": round(self.x_px, 1),
            "y_px": round(self.y_px, 1),
            "label": self.label,
            "best_label": self.best_label,
            "confidence": round(self.confidence, 4),
            "runner_up": self.runner_up,
        }


@dataclass(frozen=True)
class Rejected:
    """A find of a nucleus's size that the model called a platelet or an artefact. A reviewer may restore it."""

    cell: Cell
