"""The audit trail of one slide."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from flask import Blueprint, render_template

from leukoscope.review.record import Review
from leukoscope.service.web.review import stored_review
from leukoscope.service.web.state import flat_details
from leukoscope.store.reviews import Edit

views = Blueprint("trail", __name__)

_Labels = Mapping[int, str | None]


class Move(NamedTuple):
    """Cells that went from one class to another together, or were confirmed in theirs."""

    old: str
    new: str
    old_is_models: bool
    new_is_models: bool
    cells: list[int]


@views.get("/scans/<scan_id>/trail")
def page(scan_id: str) -> str:
    review = stored_review(scan_id)
    standing = {cell: review.labels[cell] for cell in review.gallery if cell in review.labels}
    return render_template(
        "trail.html",
        review=review,
        corrections=[move for move in _moves(review, {}, standing) if move.old != move.new],
        steps=[
            (edit, _moves(review, edit.old.labels, edit.new.labels), _changes(edit))
            for edit in reversed(review.edits)
        ],
    )


def _moves(review: Review, old: _Labels, new: _Labels) -> list[Move]:
    """Corrections before confirmations, and the rarest first, so that no large group hides a small one."""
    groups: dict[tuple[str, str, bool, bool], list[int]] = {}
    for cell, label in new.items():
        models = "missed" if review.cells[cell].added else review.cells[cell].label
        before = old.get(cell)
        groups.setdefault((before or models, label or models, not before, not label), []).append(cell)
    moves = [Move(*key, cells) for key, cells in groups.items()]
    return sorted(moves, key=lambda move: (move.old == move.new, len(move.cells)))


def _changes(edit: Edit) -> list[tuple[str, str]]:
    """Each detail that the edit changed, and how."""
    if edit.kind == "refer":
        note = edit.new.details["referral"]
        return [("referral", "withdrawn" if note is None else note or "no note")]
    old, new = flat_details(edit.old.details), flat_details(edit.new.details)
    return [(key, f"{_said(old[key])} → {_said(value)}") for key, value in new.items() if value != old[key]]


def _said(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        value = ", ".join(f"scan {scan['sequence']}" for scan in value)
    return str(value or "none")
