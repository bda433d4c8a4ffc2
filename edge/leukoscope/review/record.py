"""Reading a scan's review from the store."""

import json
import sqlite3
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Literal, NamedTuple

from leukoscope.domain.cell import Cell
from leukoscope.domain.result import Document
from leukoscope.errors import InputError
from leukoscope.review.draft import draft_document, says_the_same
from leukoscope.store.scans import cells_of, scan_row

Kind = Literal["change", "undo", "sign"]


class Values(NamedTuple):
    """One side of an edit. A label of None leaves the cell as the model called it."""

    labels: dict[int, str | None]
    details: dict[str, Any]

    @staticmethod
    def from_json(text: str) -> "Values":
        """The inverse of `json.dumps(values._asdict())`."""
        values = json.loads(text)
        return Values({int(cell): label for cell, label in values["labels"].items()}, values["details"])


class Edit(NamedTuple):
    """One line of the audit trail."""

    kind: Kind
    reviewer: str | None
    at_utc: str
    old: Values
    new: Values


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
    issued: list[Document]
    """By revision: the model's own count, then each signed one, each with its `report` as issued."""
    document: Document
    """The result as it now stands."""

    @property
    def version(self) -> int:
        """An edit names the version that its author saw."""
        return len(self.edits)

    def revision(self, number: int) -> Document:
        """A result as it was issued, marked if a later one has replaced it."""
        last = len(self.issued) - 1
        if not 0 <= number <= last:
            raise InputError(f"this scan has no revision {number}")
        return {**self.issued[number], "superseded_by": last} if number < last else self.issued[number]


def read_review(sql: sqlite3.Connection, scan_id: str) -> Review:
    """A scan's review, or InputError if the scan is unknown or still running."""
    scan = scan_row(sql, scan_id)
    if not scan["document"]:
        raise InputError("this scan is still running")
    sequence, original = scan["sequence"], json.loads(scan["document"])

    def rows(query: str) -> list[sqlite3.Row]:
        return sql.execute(query, (sequence,)).fetchall()

    cells = {key: placed.cell for key, placed in cells_of(sql, sequence).items()}
    labels = {
        row["cell"]: row["label"]
        for row in rows("SELECT labels.* FROM cells JOIN labels ON cell = id WHERE scan = ?")
    }
    details = {
        "sample_id": scan["sample_id"],
        "wbc_10e9_per_l": scan["wbc_10e9_per_l"],
        "wbc_includes_erythroblasts": bool(scan["wbc_includes_erythroblasts"]),
        "comment": "",
    }
    # The draft adds only what the stored document lacks, such as the cells.
    first = {**draft_document(original, cells, {}, details), **original}
    issued = [first]
    issued += [
        json.loads(row[0]) for row in rows("SELECT document FROM revisions WHERE scan = ? ORDER BY revision")
    ]
    for revision, content in rows("SELECT revision, content FROM reports WHERE scan = ?"):
        issued[revision] = {**issued[revision], "report": json.loads(content)}
    if changed := rows("SELECT details FROM reviews WHERE scan = ?"):
        details = json.loads(changed[0]["details"])
    edits = [
        Edit(
            row["kind"],
            row["reviewer"],
            row["at_utc"],
            Values.from_json(row["old"]),
            Values.from_json(row["new"]),
        )
        for row in rows("SELECT * FROM edits WHERE scan = ? ORDER BY number")
    ]
    draft = draft_document(original, cells, labels, details)
    # Both sides are worked out by today's rules, so that only a person's change can unsettle a signature.
    if not says_the_same(draft, draft_document(original, cells, *_when_issued(labels, details, edits))):
        document = draft
    else:
        # A slide that awaits its signature is shown with the ranges that it would be signed under.
        document = issued[-1] if len(issued) > 1 else first
    return Review(sequence, cells, labels, details, edits, issued, document)


def _when_issued(
    labels: dict[int, str], details: dict[str, Any], edits: list[Edit]
) -> tuple[dict[int, str], dict[str, Any]]:
    """The labels and details at the last signature, or with none at the end of the scan."""
    earlier: dict[int, str | None] = dict(labels)
    for edit in takewhile(lambda edit: edit.kind != "sign", reversed(edits)):
        earlier |= edit.old.labels
        details = details | edit.old.details
    return {cell: label for cell, label in earlier.items() if label}, details
