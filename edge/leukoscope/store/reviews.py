"""What people have made of a scan: labels, details, edits and signed revisions."""

import json
import sqlite3
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from leukoscope.domain.cell import Cell
from leukoscope.domain.result import Result, without_cells
from leukoscope.errors import InputError
from leukoscope.store.database import Transaction
from leukoscope.store.film import cut_from_field
from leukoscope.store.scans import PlacedCell, cells_of, insert_cell, scan_row

Kind = Literal["change", "undo", "sign", "countersign", "refer"]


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


class StoredReview(NamedTuple):
    """A finished scan's rows."""

    original: Result
    cells: dict[int, Cell]
    labels: dict[int, str]
    first_details: dict[str, Any]
    details: dict[str, Any]
    edits: list[Edit]
    revisions: list[Result]
    reports: dict[int, dict[str, Any]]


def stored_review(sql: Transaction, scan_id: str) -> StoredReview:
    """InputError if the scan is unknown or still running."""
    scan = scan_row(sql, scan_id)
    if not scan["document"]:
        raise InputError("this scan is still running")

    def rows(query: str) -> list[sqlite3.Row]:
        return sql.execute(query, (scan["sequence"],)).fetchall()

    first_details = {
        "sample_id": scan["sample_id"],
        "wbc_10e9_per_l": scan["wbc_10e9_per_l"],
        "wbc_includes_erythroblasts": bool(scan["wbc_includes_erythroblasts"]),
        "comment": "",
        "smudges_as_lymphocytes": False,
        "grades": {},
        "platelets_accepted": False,
        "rbc_10e12_per_l": None,
        "ranges": None,
        "combined": [],
    }
    changed = rows("SELECT details FROM reviews WHERE scan = ?")
    labels = rows("SELECT labels.* FROM cells JOIN labels ON cell = id WHERE scan = ?")
    edits = rows("SELECT kind, reviewer, at_utc, old, new FROM edits WHERE scan = ? ORDER BY number")
    revisions = rows("SELECT document FROM revisions WHERE scan = ? ORDER BY revision")
    reports = rows("SELECT revision, content FROM reports WHERE scan = ?")
    return StoredReview(
        original=json.loads(scan["document"]),
        cells={key: placed.cell for key, placed in cells_of(sql, scan["sequence"]).items()},
        labels={row["cell"]: row["label"] for row in labels},
        first_details=first_details,
        details=first_details | json.loads(changed[0]["details"]) if changed else first_details,
        edits=[Edit._make((*row[:3], *map(Values.from_json, row[3:]))) for row in edits],
        revisions=[json.loads(row["document"]) for row in revisions],
        reports={revision: json.loads(content) for revision, content in reports},
    )


def add_edit(sql: Transaction, sequence: int, number: int, edit: Edit, details: dict[str, Any]) -> None:
    """Apply an edit and add it to the audit trail. `set_standing` must follow in the same transaction."""
    for cell, label in edit.new.labels.items():
        sql.execute("DELETE FROM labels WHERE cell = ?", (cell,))
        if label:
            sql.execute("INSERT INTO labels VALUES (?, ?)", (cell, label))
    sides = (json.dumps(values._asdict()) for values in (edit.old, edit.new))
    sql.execute("INSERT INTO edits VALUES (?, ?, ?, ?, ?, ?, ?)", (sequence, number, *edit[:3], *sides))
    sql.execute("INSERT OR REPLACE INTO reviews VALUES (?, ?, '')", (sequence, json.dumps(details)))


def copy_cells(sql: Transaction, source_id: str, cells: dict[int, Cell], sequence: int) -> dict[int, int]:
    """Give a scan its own copy of another's cells, unless it has one. Return each copy's id by the original's."""
    rows = sql.execute(
        "SELECT from_cell, id FROM cells WHERE scan = ? AND from_scan = ?", (sequence, source_id)
    )
    copies = {row["from_cell"]: row["id"] for row in rows}
    for key, cell in cells.items():
        if key not in copies:
            copies[key] = copy = insert_cell(sql, sequence, PlacedCell(replace(cell, from_scan=source_id)))
            sql.execute("UPDATE cells SET from_cell = ? WHERE id = ?", (key, copy))
            patches = sql.execute(
                "INSERT INTO patches SELECT ?, png FROM patches WHERE cell = ?", (copy, key)
            )
            others = sql.execute(
                "INSERT INTO close_ups SELECT ?, jpeg FROM close_ups WHERE cell = ?", (copy, key)
            )
            if not patches.rowcount + others.rowcount and (picture := cut_from_field(sql, key)):
                sql.execute("INSERT INTO close_ups VALUES (?, ?)", (copy, picture))
    return {key: copies[key] for key in cells}


def set_standing(sql: Transaction, document: Result) -> None:
    """Keep the result as it now stands, for searching."""
    row = (json.dumps(without_cells(document)), document["sequence"])
    sql.execute("UPDATE reviews SET document = ? WHERE scan = ?", row)


def add_revision(sql: Transaction, document: Result) -> None:
    """Keep a signed revision."""
    row = (document["sequence"], document["revision"], json.dumps(document))
    sql.execute("INSERT INTO revisions VALUES (?, ?, ?)", row)
