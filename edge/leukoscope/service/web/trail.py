"""The audit trail of one slide."""

from collections.abc import Mapping
from typing import NamedTuple

from flask import Blueprint, render_template

from leukoscope.review.record import Review
from leukoscope.service.web.review import stored_review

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
    return render_template(
        "trail.html",
        review=review,
        corrections=[move for move in _moves(review, {}, review.labels) if move.old != move.new],
        steps=[(edit, _moves(review, edit.old.labels, edit.new.labels)) for edit in reversed(review.edits)],
    )


def _moves(review: Review, old: _Labels, new: _Labels) -> list[Move]:
    """Corrections before confirmations, and the rarest first, so that no large group hides a small one."""
    groups: dict[tuple[str, str, bool, bool], list[int]] = {}
    for cell, label in new.items():
        models, before = review.cells[cell].label, old.get(cell)
        groups.setdefault((before or models, label or models, not before, not label), []).append(cell)
    moves = [Move(*key, cells) for key, cells in groups.items()]
    return sorted(moves, key=lambda move: (move.old == move.new, len(move.cells)))
