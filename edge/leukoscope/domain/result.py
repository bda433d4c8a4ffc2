"""The result document that `count`, `scan` and `demo` print and that the service publishes."""

import uuid
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, Literal

from leukoscope.domain.cell import Cell
from leukoscope.domain.classes import NOT_COUNTED
from leukoscope.domain.differential import differential
from leukoscope.domain.flags import ROUTINE_COUNT, flags_for

SCHEMA = "leukoscope.result/1"

Document = dict[str, Any]
Status = Literal["complete", "incomplete", "failed"]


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
    model: Mapping[str, str],
    started_utc: str,
    finished_utc: str,
    target: int = ROUTINE_COUNT,
    reason: str | None = None,
) -> Document:
    """Tally the cells. `model` is `Model.identity`; `reason` says why a count is not complete."""
    counted = [cell for cell in cells if cell.label not in NOT_COUNTED]
    return {
        "schema": SCHEMA,
        "id": result_id,
        "status": status,
        "reason": reason,
        "review": "unreviewed",
        **differential(cell.label for cell in counted),
        "flags": flags_for(counted, target),
        "model": dict(model),
        "started_utc": started_utc,
        "finished_utc": finished_utc,
        "cells": [cell.to_json() for cell in counted],
    }


def without_cells(document: Document) -> Document:
    """The document as it goes over MQTT."""
    return {key: value for key, value in document.items() if key != "cells"}
