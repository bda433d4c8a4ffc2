"""The result that follows from the model's count and a person's changes to it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Final, cast

from leukoscope.config.report import ReportSection
from leukoscope.domain.absolute import absolute_counts
from leukoscope.domain.alerts import with_alerts
from leukoscope.domain.cell import Cell
from leukoscope.domain.classes import KEYS, NOT_COUNTED, UNIDENTIFIED, counted_as
from leukoscope.domain.differential import differential
from leukoscope.domain.film import PlateletEstimate, platelet_estimate
from leukoscope.domain.flags import flags_for
from leukoscope.domain.morphology import PLATELET_CLUMPS
from leukoscope.domain.result import Result

_SIGNED_FOR: Final = (
    "cells", "comment", "sample_id", "absolute", "smudges_as_lymphocytes", "morphology",
    "platelet_estimate", "ranges", "combined",
)  # fmt: skip


def relabelled(cells: Mapping[int, Cell], labels: Mapping[int, str]) -> dict[int, Cell]:
    """The cells, with a person's labels in place of the model's."""
    return {key: replace(cell, label=labels[key]) if key in labels else cell for key, cell in cells.items()}


def on_show(
    cells: Mapping[int, Cell], labels: Mapping[int, str], details: Mapping[str, Any]
) -> dict[int, Cell]:
    """The cells of the review. Undoing leaves the rows of added and combined ones, for the audit trail."""
    scans = {None, *(scan["id"] for scan in details["combined"])}
    return {
        key: cell
        for key, cell in cells.items()
        if cell.from_scan in scans and (key in labels or not cell.added)
    }


def platelet_offer(original: Result, details: Mapping[str, Any]) -> PlateletEstimate | None:
    """The estimate that a reviewer may accept, or has."""
    clumps_seen = PLATELET_CLUMPS in details["grades"]
    return platelet_estimate(original.get("film"), details["rbc_10e12_per_l"], clumps_seen)


def draft_document(
    original: Result,
    cells: Mapping[int, Cell],
    labels: Mapping[int, str],
    details: Mapping[str, Any],
    settings: ReportSection,
) -> Result:
    """The unsigned result. Its `revision` is None, since no consumer was ever sent it."""
    shown = relabelled(on_show(cells, labels, details), labels)
    counted = {key: cell for key, cell in shown.items() if cell.label not in NOT_COUNTED}
    smudges = [
        key for key, cell in counted.items() if details["smudges_as_lymphocytes"] and cell.label == "smudge"
    ]
    tallied = list(relabelled(counted, dict.fromkeys(smudges, "lymphocyte")).values())
    tally = differential(cell.label for cell in tallied)
    said: dict[str, Any] = {
        "smudges_as_lymphocytes": len(smudges),
        "morphology": details["grades"],
        "platelet_estimate": details["platelets_accepted"] and platelet_offer(original, details),
        "ranges": details["ranges"],
        "combined": details["combined"],
    }
    document: Result = {
        **original,
        **tally,
        **cast(Result, {key: value for key, value in said.items() if value}),
        "flags": flags_for(tallied, original["target"]),
        "revision": None,
        "sample_id": details["sample_id"],
        "absolute": absolute_counts(tally, details["wbc_10e9_per_l"], details["wbc_includes_erythroblasts"]),
        "comment": details["comment"],
        "reclassified": sum(
            counted_as(cell.label) != counted_as(cells[key].label) for key, cell in shown.items()
        ),
        "cells": [
            {**cell.to_json(), "id": key, "model_label": cells[key].label} for key, cell in counted.items()
        ],
    }
    # What a scan of leukopenic blood lacked, the other has made up.
    if details["combined"] and tally["total"] >= original["target"]:
        document["status"], document["reason"] = "complete", None
    return with_alerts(document, settings.limits(details["ranges"]), details["wbc_10e9_per_l"])


def says_the_same(draft: Result, issued: Result) -> bool:
    """Whether an issued result still stands, as it does after a change and its undoing."""
    return all(draft.get(key) == issued.get(key) for key in _SIGNED_FOR)


def same_sample(first: str | None, second: str | None) -> bool:
    """Whether two ids are given and, in either case, alike."""
    return bool(first and second and first.casefold() == second.casefold())


def obstacle_to_signing(document: Result) -> str | None:
    """Why this result cannot be signed, if it cannot."""
    if document.get("quality_control"):
        return "a control film is no patient's result; log its check under Quality"
    if document["review"] == "signed":
        return f"nothing has changed since revision {document['revision']}"
    if left := document["counts"][UNIDENTIFIED]:
        return f"{left} unidentified {'cell is' if left == 1 else 'cells are'} left"
    if not document["total"]:
        return "no white cell was counted"
    for scan in document.get("combined", []):
        if not same_sample(scan["sample_id"], document["sample_id"]):
            return f"it is combined with scan {scan['sequence']}, which is of sample {scan['sample_id']}"
    return None if document["sample_id"] else "the slide has no sample id"


def obstacle_to_countersigning(document: Result, reviewer: str | None) -> str | None:
    """Why this person cannot countersign this result, if they cannot."""
    if document["review"] != "signed":
        return "it has not been signed as it now stands"
    if "countersigned_by" in document:
        return f"{document['countersigned_by']} has countersigned it already"
    if reviewer and reviewer.casefold() == document["reviewer"].casefold():
        return f"{reviewer} signed it, so somebody else must countersign"
    return None


def labels_on_offer(cells: Iterable[Cell]) -> dict[str, str | None]:
    """Every class that these cells may be given, and its key. Those of a user's own model take the digits."""
    own = {label for cell in cells for label in (cell.best_label, cell.runner_up)} - set(KEYS)
    digits = iter("123456789")
    return {**KEYS, **{label: next(digits, None) for label in sorted(own)}}
