"""A review as the page's scripts receive it."""

from collections.abc import Mapping
from typing import Any

from leukoscope.config.report import ReportSection
from leukoscope.domain.cell import Cell
from leukoscope.domain.classes import NOT_COUNTED, urgency
from leukoscope.domain.morphology import FINDINGS
from leukoscope.domain.result import without_cells
from leukoscope.reports.content import cautions, content_of
from leukoscope.reports.text import title
from leukoscope.review.draft import labels_on_offer, obstacle_to_countersigning, obstacle_to_signing
from leukoscope.review.editor import undoable
from leukoscope.review.record import Review
from leukoscope.vision.patch import PATCH_UM


def gallery_json(cells: dict[int, Cell]) -> dict[str, Any]:
    """What the gallery needs besides the cells themselves."""
    keys = labels_on_offer(cells.values())
    return {
        "keys": keys,
        "order": sorted(keys, key=urgency),
        "not_counted": NOT_COUNTED,
        "patch_um": PATCH_UM,
    }


def cell_json(review: Review, key: int) -> dict[str, Any]:
    """A cell as the model called it, with the label that a person has `given`, if any."""
    cell = review.cells[key]
    return {
        **cell.to_json(),
        "id": key,
        "scan_id": review.document["id"],
        "given": review.labels.get(key),
        "readable": cell.readable,
        "cut": cell.cut,
        "added": cell.added,
        "from_scan": cell.from_scan,
    }


def review_json(review: Review, settings: ReportSection, user: str | None) -> dict[str, Any]:
    """All that the review's view shows, but the film's pictures."""
    document = review.document
    content = content_of(document, settings)
    return {
        **gallery_json(review.cells),
        "version": review.version,
        "result": without_cells(document),
        "details": flat_details(review.details),
        "cautions": [*cautions(document), *document.get("errors", [])],
        "notes": content.notes,
        "lines": [
            {
                **line._asdict(),
                "percent": line.percent and line.percent._asdict(),
                "absolute": line.absolute and line.absolute._asdict(),
            }
            for line in content.lines
        ],
        "wbc": content.wbc
        and {"value": content.wbc.corrected or content.wbc.given, "mark": content.wbc.mark},
        "film": [
            {"title": line.title, "text": line.text, "mark": line.measure and line.measure.mark}
            for line in content.film
        ],
        "platelet_offer": review.platelet_offer,
        "range_sets": settings.set_names,
        "flags": {title(flag): meaning for flag, meaning in content.flags.items()},
        "obstacle": obstacle_to_signing(document),
        "obstacle_to_countersigning": obstacle_to_countersigning(document, user),
        "next_revision": len(review.issued),
        "undoable": [edit.old.labels | flat_details(edit.old.details) for edit in undoable(review)],
        "cells": [cell_json(review, key) for key in review.gallery],
    }


def flat_details(details: Mapping[str, Any]) -> dict[str, Any]:
    """The details with a key for each finding, so that one grade is changed and undone like any other value."""
    flat = dict(details)
    if (grades := flat.pop("grades", None)) is not None:
        flat |= {name: grades.get(name) for name in FINDINGS}
    return flat
