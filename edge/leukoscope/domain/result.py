"""The result: what `count`, `scan` and `demo` print, the store keeps and the service publishes.

It is typed as the JSON that it is, so no conversion can fall out of step, and docs/schemas is generated from it.
"""

import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, Final, Literal, NamedTuple, NotRequired

# Before Python 3.12, pydantic can read only this one.
from typing_extensions import TypedDict

from leukoscope.domain.absolute import Absolute
from leukoscope.domain.cell import Cell, CellEntry
from leukoscope.domain.classes import NOT_COUNTED
from leukoscope.domain.differential import Differential, differential
from leukoscope.domain.film import FilmCount, PlateletEstimate
from leukoscope.domain.flags import ROUTINE_COUNT, flags_for
from leukoscope.domain.keywords import Keywords, Natural
from leukoscope.domain.morphology import Grade
from leukoscope.domain.quality import CheckState
from leukoscope.errors import HardwareError, LeukoscopeError

SCHEMA: Final = "leukoscope.result/1"

Status = Literal["complete", "incomplete", "failed"]
Utc = Annotated[str, Keywords(pattern=r"^\d{4}-\d\d-\d\dT[0-9:.]+Z$")]


class ModelIdentity(TypedDict):
    """Which model typed the cells."""

    id: str
    recipe: str


class ScanSummary(TypedDict):
    """Fields, area and time; absent after a power cut."""

    target: Natural
    fields: Natural
    frames: Natural
    area_mm2: float
    elapsed_s: float
    swept_fields: NotRequired[Natural]
    """How many fields were imaged in motion; absent where the microscope stops at every field."""
    sweep_ended: NotRequired[str]
    """Why the scan went back to stopping at every field."""


class CriticalValue(TypedDict):
    """A count past the laboratory's critical limit."""

    name: str
    """A class, `wbc` or `platelet`."""
    value: float
    unit: Literal["10*9/L", "%"]
    limit: float
    mark: Literal["LL", "HH"]


class CombinedScan(TypedDict):
    """Another scan of the same sample, whose cells are counted in."""

    id: str
    sequence: int
    sample_id: str


class Referral(TypedDict):
    """A request for a second opinion."""

    by: str
    utc: Utc
    note: str


class Details(TypedDict, total=False):
    """What the source and the analysers add to the differential."""

    fields: Natural
    """How many saved fields were counted."""
    um_per_px: float | None
    """Their commonest scale."""
    errors: list[str]
    """Why each of the others could not be."""
    notes: list[str]
    """What else a reader should know of them, such as pictures that overlapped or were passed over."""
    scan: ScanSummary
    film: FilmCount
    simulation: dict[str, Any]
    """The demo's marks against the simulator's truth."""


class Result(Differential, Details):
    """A differential. One from a store, as every published one is, has a `sequence` and the keys that go with it."""

    schema: Literal["leukoscope.result/1"]
    id: str
    status: Status
    reason: str | None
    """Why the count is not complete."""
    review: str
    """`unreviewed`, or `signed` once a person has signed."""
    flags: list[str]
    model: ModelIdentity
    started_utc: Utc
    finished_utc: Utc
    verified_at_site: NotRequired[bool]
    """Whether the model had by then agreed well enough with this device's reviewers. Absent from 0.1.0's results."""
    cells: NotRequired[list[CellEntry]]
    critical: NotRequired[list[CriticalValue]]
    """What raised the flag `critical_value`."""

    sequence: NotRequired[Annotated[int, Keywords(minimum=1)]]
    """The scan's number on this device."""
    revision: NotRequired[Natural | None]
    """0 for the model's own count. Only a draft, which is never published, has none."""
    sample_id: NotRequired[str | None]
    target: NotRequired[Natural]
    absolute: NotRequired[Absolute | None]
    simulated: NotRequired[bool]
    """True if the virtual microscope made it."""
    clock_synchronised: NotRequired[bool]
    """If false, the times may be far out."""
    location_check: NotRequired[CheckState]
    """Where the daily check of cell location stood when the scan ended."""
    quality_control: NotRequired[bool]
    """True for the control film of that check, which is no patient's result."""

    reviewer: NotRequired[str]
    """Who signed. This key and the next three come with a signature."""
    signed_utc: NotRequired[Utc]
    comment: NotRequired[str]
    reclassified: NotRequired[Natural]
    """Cells whose label differs from the model's."""
    smudges_as_lymphocytes: NotRequired[Natural]
    """How many smudges a reviewer had counted as lymphocytes. They are then not among the smudges."""
    morphology: NotRequired[dict[str, Grade]]
    """A reviewer's grades for red cells, platelets and parasites."""
    platelet_estimate: NotRequired[PlateletEstimate]
    ranges: NotRequired[str]
    """The set of reference ranges that a reviewer chose in place of the default."""
    combined: NotRequired[list[CombinedScan]]
    countersigned_by: NotRequired[str]
    """A second person, who issued this revision as the one before it, unchanged."""
    countersigned_utc: NotRequired[Utc]
    referral: NotRequired[Referral]
    """This key and the next describe a slide under review, and are never published."""
    changed_since_revision: NotRequired[int]
    superseded_by: NotRequired[int]
    """In the report of an earlier revision, the last one."""
    report: NotRequired[dict[str, Any]]
    """The report as it was issued. It never leaves the device."""


class Ending(NamedTuple):
    """How a count ended."""

    status: Status = "complete"
    reason: str | None = None

    @classmethod
    def of(cls, failure: BaseException) -> "Ending":
        """The ending of a count that this exception cut short."""
        if isinstance(failure, KeyboardInterrupt):
            return cls("incomplete", "stopped by Ctrl-C")
        if isinstance(failure, HardwareError):
            return cls("incomplete", str(failure))
        explained = isinstance(failure, LeukoscopeError | OSError)
        return cls("failed", str(failure) if explained else f"unexpected {failure!r}")


def utc_now() -> str:
    """The time as documents state it."""
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def new_result_id() -> str:
    """An id by which a consumer can drop repeats."""
    return str(uuid.uuid4())


def result_document(
    cells: Sequence[Cell],
    *,
    result_id: str,
    status: Status,
    model: ModelIdentity,
    started_utc: str,
    finished_utc: str,
    target: int = ROUTINE_COUNT,
    reason: str | None = None,
) -> Result:
    """Tally the cells. `reason` says why a count is not complete."""
    counted = [cell for cell in cells if cell.label not in NOT_COUNTED]
    return {
        "schema": SCHEMA,
        "id": result_id,
        "status": status,
        "reason": reason,
        "review": "unreviewed",
        **differential(cell.label for cell in counted),  # type: ignore[typeddict-item]  # mypy wants optional keys
        "flags": flags_for(counted, target),
        "model": model,
        "started_utc": started_utc,
        "finished_utc": finished_utc,
        "verified_at_site": False,
        "cells": [cell.to_json() for cell in counted],
    }


def without_cells(document: Result) -> Result:
    """The result as it goes over MQTT."""
    summary = document.copy()
    summary.pop("cells", None)
    return summary
