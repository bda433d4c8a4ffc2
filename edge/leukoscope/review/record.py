"""A scan's review: what was issued, and the result as it now stands."""

from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from leukoscope.domain.cell import Cell
from leukoscope.domain.result import Result
from leukoscope.errors import InputError
from leukoscope.review.draft import draft_document, says_the_same
from leukoscope.store.database import Transaction
from leukoscope.store.reviews import Edit, stored_review


@dataclass(frozen=True)
class Review:
    """All that is known of one finished scan."""

    sequence: int
    cells: dict[int, Cell]
    """As the model called them."""
    labels: dict[int, str]
    """Those that a person gave or confirmed."""
    details: dict[str, Any]
    edits: list[Edit]
    issued: list[Result]
    """By revision: the model's own count, then each signed one, each with its `report` as issued."""
    document: Result
    """The result as it now stands."""

    @property
    def version(self) -> int:
        """An edit names the version that its author saw."""
        return len(self.edits)

    def revision(self, number: int) -> Result:
        """A result as it was issued, marked if a later one has replaced it."""
        last = len(self.issued) - 1
        if not 0 <= number <= last:
            raise InputError(f"this scan has no revision {number}")
        return {**self.issued[number], "superseded_by": last} if number < last else self.issued[number]


def read_review(transaction: Transaction, scan_id: str) -> Review:
    """A scan's review, or InputError if the scan is unknown or still running."""
    stored = stored_review(transaction, scan_id)
    original, cells, labels, details, edits = (
        stored.original,
        stored.cells,
        stored.labels,
        stored.details,
        stored.edits,
    )
    # The draft adds only what the stored document lacks, such as the cells.
    first: Result = {**draft_document(original, cells, {}, stored.first_details), **original}
    issued = [first, *stored.revisions]
    for revision, content in stored.reports.items():
        issued[revision] = {**issued[revision], "report": content}
    draft = draft_document(original, cells, labels, details)
    # Both sides are worked out by today's rules, so that only a person's change can unsettle a signature.
    if not says_the_same(draft, draft_document(original, cells, *_when_issued(labels, details, edits))):
        document = draft
    else:
        # A slide that awaits its signature is shown with the ranges that it would be signed under.
        document = issued[-1] if len(issued) > 1 else first
    return Review(original["sequence"], cells, labels, details, edits, issued, document)


def _when_issued(
    labels: dict[int, str], details: dict[str, Any], edits: list[Edit]
) -> tuple[dict[int, str], dict[str, Any]]:
    """The labels and details at the last signature, or with none at the end of the scan."""
    earlier: dict[int, str | None] = dict(labels)
    for edit in takewhile(lambda edit: edit.kind != "sign", reversed(edits)):
        earlier |= edit.old.labels
        details = details | edit.old.details
    return {cell: label for cell, label in earlier.items() if label}, details
