"""Results on disk that a broker has yet to acknowledge."""

import json
import sqlite3
import threading
from typing import NamedTuple

from leukoscope.domain.result import Document, without_cells
from leukoscope.store.database import Database


class Queued(NamedTuple):
    """A document and its place in the queue."""

    number: int
    document: Document


class Outbox:
    """First in, first out. On a device with no broker (`in_use` false) nothing queues."""

    def __init__(self, database: Database, in_use: bool) -> None:
        self._database = database
        self._in_use = in_use
        self.filled = threading.Event()
        """Set by `put`, to wake the sender."""

    def put(self, sql: sqlite3.Connection, document: Document) -> None:
        """Queue a result, or a revision of one, within the transaction that stores it."""
        row = (document["sequence"], json.dumps(without_cells(document)))
        sql.execute("INSERT OR REPLACE INTO latest VALUES (?, ?)", row)
        if self._in_use:
            sql.execute("INSERT INTO outbox (scan, document) VALUES (?, ?)", row)
            self.filled.set()

    def put_again(self, result_id: str | None, after_sequence: int, limit: int) -> list[int]:
        """Queue the latest form of one result, or of those after a sequence number. Return their numbers."""
        with self._database.writing() as sql:
            rows = sql.execute(
                """SELECT scan, latest.document FROM latest JOIN scans ON scan = sequence
                   WHERE scan > :after AND (:id IS NULL OR id = :id) ORDER BY scan LIMIT :limit""",
                {"id": result_id, "after": after_sequence, "limit": limit},
            ).fetchall()
            sql.executemany("INSERT INTO outbox (scan, document) VALUES (?, ?)", rows)
            self.filled.set()
        return [row["scan"] for row in rows]

    def first(self) -> Queued | None:
        """The oldest entry."""
        # Taking the writer's turn waits out the transaction whose `put` woke the caller.
        with self._database.writing() as sql:
            row = sql.execute("SELECT number, document FROM outbox ORDER BY number LIMIT 1").fetchone()
        return Queued(row["number"], json.loads(row["document"])) if row else None

    def remove(self, number: int) -> None:
        """Forget an entry that the broker has acknowledged."""
        with self._database.writing() as sql:
            sql.execute("DELETE FROM outbox WHERE number = ?", (number,))

    def waiting(self) -> int:
        """How many entries there are."""
        with self._database.reading() as sql:
            return int(sql.execute("SELECT count(*) FROM outbox").fetchone()[0])
