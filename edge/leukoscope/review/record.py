"""Reading a scan's review from the store."""

import json
import sqlite3
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from leukoscope.errors import InputError
from leukoscope.results.cell import Cell
from leukoscope.results.document import Document
from leukoscope.results.store import cells_of, scan_row
from leukoscope.review.draft import draft_document, says_the_same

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
    """By revision: the model's own count, then each signed one."""
    document: Document
    """The result as it now stands."""

    @property
    def version(self) -> int:
        """An edit names the version that its author saw."""
        return len(self.edits)

    def undoable(self) -> Edit | None:
        """The latest change that is neither undone nor signed."""
        standing: list[Edit] = []
        for edit in self.edits:
            if edit.kind == "change":
                standing.append(edit)
            elif edit.kind == "undo":
                standing.pop()
            else:
                standing.clear()
        return standing[-1] if standing else None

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
    issued = [{**draft_document(original, cells, {}, details), "revision": 0}]
    issued += [
        json.loads(row[0]) for row in rows("SELECT document FROM revisions WHERE scan = ? ORDER BY revision")
    ]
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
    document = issued[-1] if says_the_same(draft, issued[-1]) else draft
    return Review(sequence, cells, labels, details, edits, issued, document)
