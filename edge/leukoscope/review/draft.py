"""The result that follows from the model's count and a person's changes to it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Final

from leukoscope.domain.absolute import absolute_counts
from leukoscope.domain.cell import Cell
from leukoscope.domain.classes import KEYS, NOT_COUNTED, UNIDENTIFIED
from leukoscope.domain.differential import differential
from leukoscope.domain.flags import flags_for
from leukoscope.domain.result import Result

_SIGNED_FOR: Final = ("cells", "comment", "sample_id", "absolute")


def relabelled(cells: Mapping[int, Cell], labels: Mapping[int, str]) -> dict[int, Cell]:
    """The cells, with a person's labels in place of the model's."""
    return {key: replace(cell, label=labels[key]) if key in labels else cell for key, cell in cells.items()}


def draft_document(
    original: Result, cells: Mapping[int, Cell], labels: Mapping[int, str], details: Mapping[str, Any]
) -> Result:
    """The unsigned result. Its `revision` is None, since no consumer was ever sent it."""
    counted = {key: cell for key, cell in relabelled(cells, labels).items() if cell.label not in NOT_COUNTED}
    tally = differential(cell.label for cell in counted.values())
    return {
        **original,
        **tally,
        "flags": flags_for(list(counted.values()), original["target"]),
        "revision": None,
        "sample_id": details["sample_id"],
        "absolute": absolute_counts(tally, details["wbc_10e9_per_l"], details["wbc_includes_erythroblasts"]),
        "comment": details["comment"],
        "reclassified": sum(label != cells[key].label for key, label in labels.items()),
        "cells": [
            {**cell.to_json(), "id": key, "model_label": cells[key].label} for key, cell in counted.items()
        ],
    }


def says_the_same(draft: Result, issued: Result) -> bool:
    """Whether an issued result still stands, as it does after a change and its undoing."""
    return all(draft[key] == issued[key] for key in _SIGNED_FOR)


def obstacle_to_signing(document: Result) -> str | None:
    """Why this result cannot be signed, if it cannot."""
    if document["review"] == "signed":
        return f"nothing has changed since revision {document['revision']}"
    if left := document["counts"][UNIDENTIFIED]:
        return f"{left} unidentified {'cell is' if left == 1 else 'cells are'} left"
    if not document["total"]:
        return "no white cell was counted"
    return None if document["sample_id"] else "the slide has no sample id"


def labels_on_offer(cells: Iterable[Cell]) -> dict[str, str | None]:
    """Every class that these cells may be given, and its key. Those of a user's own model take the digits."""
    own = {label for cell in cells for label in (cell.best_label, cell.runner_up)} - set(KEYS)
    digits = iter("123456789")
    return {**KEYS, **{label: next(digits, None) for label in sorted(own)}}
