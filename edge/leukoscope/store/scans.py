"""Scans, fields, cells and their pictures, written to disk as they are made."""

import json
import shutil
import sqlite3
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple, Self, cast

import cv2

from leukoscope.config.report import DEFAULT_SETTINGS, ReportSection
from leukoscope.domain.absolute import absolute_counts
from leukoscope.domain.alerts import with_alerts
from leukoscope.domain.cell import Cell
from leukoscope.domain.classes import NOT_COUNTED
from leukoscope.domain.flags import ROUTINE_COUNT
from leukoscope.domain.request import ScanRequest
from leukoscope.domain.result import (
    Details,
    ModelIdentity,
    Result,
    Status,
    new_result_id,
    result_document,
    utc_now,
    without_cells,
)
from leukoscope.errors import InputError
from leukoscope.reports.content import content_of
from leukoscope.store.clock import clock_is_synchronised
from leukoscope.store.database import Database, StoreError
from leukoscope.store.outbox import Destination, Outbox
from leukoscope.store.quality import standing_of
from leukoscope.vision.image import Image
from leukoscope.vision.jpeg import decoded
from leukoscope.vision.patch import PATCH_PX, resize

FILE_NAME = "results.sqlite3"
INTERRUPTED = "the device stopped during the scan, as in a power cut"
SLIDE_BYTES, SLIDE_CELLS = 25_000_000, 200
"""The most that a slide of so many cells takes."""

_CELL_COLUMNS = (
    "field", "x_px", "y_px", "label", "best_label", "confidence", "runner_up", "readable", "radius_px", "cut",
    "clumped", "added", "from_scan",
)  # fmt: skip


class PlacedField(NamedTuple):
    """Where on the slide a field's centre lay, how large it was, and whether its cells were counted."""

    number: int
    x_um: float
    y_um: float
    width_um: float
    height_um: float
    counted: bool


class PlacedCell(NamedTuple):
    """A cell, and where it lies on the slide if that is known."""

    cell: Cell
    x_um: float | None = None
    y_um: float | None = None


class Store:
    """The device's record. Any thread may use it; as a context manager it closes itself."""

    def __init__(
        self,
        folder: Path,
        *,
        destinations: Sequence[Destination] = (),
        min_free_mb: int = 0,
        report: ReportSection = DEFAULT_SETTINGS,
    ) -> None:
        self.database = Database(folder / FILE_NAME)
        self._outboxes = {destination: Outbox(self.database, destination) for destination in destinations}
        self._min_free_mb = min_free_mb
        self.report = report

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()

    def outbox(self, destination: Destination) -> Outbox:
        """A destination's queue. Results join it only if the store was opened for that destination."""
        return self._outboxes.get(destination) or Outbox(self.database, destination)

    def begin(self, request: ScanRequest, model: ModelIdentity, *, simulated: bool = False) -> str:
        """Open a scan and return its id. Raise StoreError if the store is damaged or the disk nearly full."""
        if self.database.damage:
            raise self.database.damage
        if (free_mb := self.free_mb()) < self._min_free_mb:
            raise StoreError(
                f"the disk is nearly full: {free_mb} MB free in {self.database.path.parent}, and a scan "
                f"needs {self._min_free_mb}; free some space or set a retention rule under [store]"
            )
        scan_id = new_result_id()
        with self.database.writing() as sql:
            sql.execute(
                """INSERT INTO scans (id, sample_id, target, wbc_10e9_per_l, wbc_includes_erythroblasts,
                                      quality_control,
                                      model, simulated, status, started_utc, updated_utc, clock_synchronised)
                   VALUES (:id, :sample_id, :target, :wbc_10e9_per_l, :wbc_includes_erythroblasts, :quality_control,
                           :model, :simulated, 'running', :now, :now, :synchronised)""",
                {
                    **request.model_dump(),
                    "id": scan_id,
                    "target": request.target or ROUTINE_COUNT,
                    "model": json.dumps(model),
                    "simulated": simulated,
                    "now": utc_now(),
                    "synchronised": clock_is_synchronised(),
                },
            )
        return scan_id

    def add_field(self, scan_id: str, field: PlacedField) -> None:
        """Keep a field."""
        with self.database.writing() as sql:
            scan = _touch(sql, scan_id)
            sql.execute("INSERT INTO fields VALUES (?, ?, ?, ?, ?, ?, ?)", (scan, *map(_plain, field)))

    def add_cell(self, scan_id: str, placed: PlacedCell) -> None:
        """Keep a counted cell and its patch."""
        with self.database.writing() as sql:
            insert_cell(sql, _touch(sql, scan_id), placed)

    def finish(
        self, scan_id: str, status: Status, reason: str | None = None, details: Details | None = None
    ) -> Result:
        """Close a scan and queue its result, in one transaction."""
        with self.database.writing() as sql:
            return self._finish(sql, scan_row(sql, scan_id), status, reason, utc_now(), details or {})

    def issue(self, sql: sqlite3.Connection, document: Result) -> None:
        """Fix the report of a result or revision, and queue it, within the transaction that stores it."""
        content = content_of(document, self.report).model_dump_json()
        # A countersignature brings the report that was signed, which from here on has its own table.
        document.pop("report", None)
        sql.execute(
            "INSERT INTO reports VALUES (?, ?, ?)", (document["sequence"], document["revision"], content)
        )
        latest = (document["sequence"], json.dumps(without_cells(document)))
        sql.execute("INSERT OR REPLACE INTO latest VALUES (?, ?)", latest)
        for outbox in self._outboxes.values():
            outbox.put(sql, document)

    def recover(self) -> list[Result]:
        """Close, as incomplete, the scans that a dead process left open."""
        with self.database.writing() as sql:
            scans = sql.execute("SELECT * FROM scans WHERE status = 'running' ORDER BY sequence").fetchall()
            return [
                self._finish(sql, scan, "incomplete", INTERRUPTED, scan["updated_utc"], {}) for scan in scans
            ]

    def document(self, scan_id: str) -> Result | None:
        """A scan's result as the model made it, cells included; None while it runs."""
        with self.database.reading() as sql:
            scan = scan_row(sql, scan_id)
            cells = [placed.cell.to_json() for placed in _counted(sql, scan["sequence"]).values()]
        return cast(Result, {**json.loads(scan["document"]), "cells": cells}) if scan["document"] else None

    def cells(self, scan_id: str) -> dict[int, PlacedCell]:
        """The cells that the model counted, by their ids, in the order found, without their pictures."""
        with self.database.reading() as sql:
            return _counted(sql, scan_row(sql, scan_id)["sequence"])

    def fields(self, scan_id: str) -> list[PlacedField]:
        """A scan's fields, in order."""
        with self.database.reading() as sql:
            scan = scan_row(sql, scan_id)["sequence"]
            rows = sql.execute("SELECT * FROM fields WHERE scan = ? ORDER BY number", (scan,))
            return [PlacedField._make((*row[1:-1], bool(row["counted"]))) for row in rows]

    def patch_png(self, cell_id: int) -> bytes | None:
        """A cell's picture as the trainer reads it. It is lossless, but for a rejected find's."""
        with self.database.reading() as sql:
            row = sql.execute("SELECT png FROM patches WHERE cell = ?", (cell_id,)).fetchone()
            if row:
                return bytes(row["png"])
            row = sql.execute("SELECT jpeg FROM close_ups WHERE cell = ?", (cell_id,)).fetchone()
        return _png(resize(decoded(row["jpeg"]), PATCH_PX, PATCH_PX)) if row else None

    def slides_left(self) -> int:
        """How many more slides of `SLIDE_CELLS` cells the disk holds at the least."""
        return max(0, self.free_mb() - self._min_free_mb) * 10**6 // SLIDE_BYTES

    def free_mb(self) -> int:
        """Room on the disk, and in the pages that deleted scans left in the file."""
        with self.database.reading() as sql:
            reusable = sql.execute(
                "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
            )
            return int(shutil.disk_usage(self.database.path).free + reusable.fetchone()[0]) // 10**6

    def prune(self, keep_scans: int | None, keep_days: int | None) -> int:
        """Delete the scans beyond either limit, and return how many went.

        A scan stays while it is unsent, or holds cells and stands signed neither alone nor within
        another. An age counts only
        where the clock was right both then and now.
        """
        oldest = None
        if keep_days and clock_is_synchronised():
            oldest = (datetime.now(UTC) - timedelta(days=keep_days)).isoformat()
        with self.database.writing() as sql:
            return sql.execute(
                """DELETE FROM scans
                   WHERE status != 'running' AND sequence NOT IN (SELECT scan FROM outbox)
                     AND (NOT EXISTS (SELECT 1 FROM cells WHERE scan = sequence)
                          OR (quality_control AND sequence <= (SELECT max(sequence) FROM location_checks))
                          OR sequence IN (SELECT scan FROM reviews
                                          WHERE json_extract(reviews.document, '$.review') = 'signed')
                          OR id IN (SELECT json_extract(value, '$.id')
                                    FROM reviews, json_each(reviews.document, '$.combined')
                                    WHERE json_extract(reviews.document, '$.review') = 'signed'))
                     AND (sequence NOT IN (SELECT sequence FROM scans ORDER BY sequence DESC LIMIT ?)
                          OR (clock_synchronised AND updated_utc < ?))""",
                (keep_scans or -1, oldest),
            ).rowcount

    def _finish(
        self,
        sql: sqlite3.Connection,
        scan: sqlite3.Row,
        status: Status,
        reason: str | None,
        finished_utc: str,
        details: Details,
    ) -> Result:
        tally = result_document(
            [placed.cell for placed in _counted(sql, scan["sequence"]).values()],
            result_id=scan["id"],
            status=status,
            model=json.loads(scan["model"]),
            started_utc=scan["started_utc"],
            finished_utc=finished_utc,
            target=scan["target"],
            reason=reason,
        )
        document: Result = {
            **tally,
            "sequence": scan["sequence"],
            "revision": 0,
            "sample_id": scan["sample_id"],
            "target": scan["target"],
            "absolute": absolute_counts(
                tally, scan["wbc_10e9_per_l"], bool(scan["wbc_includes_erythroblasts"])
            ),
            "simulated": bool(scan["simulated"]),
            "clock_synchronised": bool(scan["clock_synchronised"]),
            "quality_control": bool(scan["quality_control"]),
            **details,
        }
        document = with_alerts(document, self.report.limits(), scan["wbc_10e9_per_l"])
        document = {**document, **standing_of(sql, document)}
        sql.execute(
            "UPDATE scans SET status = ?, updated_utc = ?, document = ? WHERE sequence = ?",
            (status, finished_utc, json.dumps(without_cells(document)), scan["sequence"]),
        )
        self.issue(sql, document)
        return document


def scan_row(sql: sqlite3.Connection, scan_id: str) -> sqlite3.Row:
    """A scan's row, or InputError."""
    row: sqlite3.Row | None = sql.execute("SELECT * FROM scans WHERE id = ?", (scan_id,)).fetchone()
    if row is None:
        raise InputError(f"there is no scan {scan_id!r}")
    return row


def cells_of(sql: sqlite3.Connection, sequence: int) -> dict[int, PlacedCell]:
    """Every cell of the scan with this sequence number, by id: rejected, added and copied ones too."""
    cells = {}
    for row in sql.execute("SELECT * FROM cells WHERE scan = ? ORDER BY id", (sequence,)):
        values = {name: row[name] for name in _CELL_COLUMNS}
        values.update({name: bool(row[name]) for name in ("readable", "cut", "clumped", "added")})
        cells[row["id"]] = PlacedCell(Cell(**values), row["x_um"], row["y_um"])
    return cells


def insert_cell(sql: sqlite3.Connection, sequence: int, placed: PlacedCell) -> int:
    """Keep a cell with whatever pictures it carries, and return its id."""
    cell = placed.cell
    values = (placed.x_um, placed.y_um, *(getattr(cell, name) for name in _CELL_COLUMNS))
    cell_id = sql.execute(
        f"INSERT INTO cells (scan, x_um, y_um, {', '.join(_CELL_COLUMNS)}) VALUES (?{', ?' * len(values)})",
        (sequence, *map(_plain, values)),
    ).lastrowid
    if cell.patch is not None:
        sql.execute("INSERT INTO patches VALUES (?, ?)", (cell_id, _png(cell.patch)))
    if cell.close_up:
        sql.execute("INSERT INTO close_ups VALUES (?, ?)", (cell_id, cell.close_up))
    return cast(int, cell_id)


def _counted(sql: sqlite3.Connection, sequence: int) -> dict[int, PlacedCell]:
    return {
        key: placed
        for key, placed in cells_of(sql, sequence).items()
        if placed.cell.label not in NOT_COUNTED and not placed.cell.from_scan
    }


def _png(patch: Image) -> bytes:
    return cv2.imencode(".png", patch)[1].tobytes()


def _touch(sql: sqlite3.Connection, scan_id: str) -> int:
    """Note the time, which stands as the scan's end should the power fail, and return its sequence number."""
    sql.execute("UPDATE scans SET updated_utc = ? WHERE id = ?", (utc_now(), scan_id))
    return int(scan_row(sql, scan_id)["sequence"])


def _plain(value: Any) -> Any:
    """SQLite would store one of numpy's numbers as a blob."""
    return value.item() if hasattr(value, "item") else value
