"""Results on disk that a destination has yet to acknowledge."""

import json
import sqlite3
import threading
from collections.abc import Callable
from typing import NamedTuple

from leukoscope.domain.result import Result, without_cells
from leukoscope.store.database import Database


class Destination(NamedTuple):
    """Somewhere that results go."""

    name: str
    """Stored with each entry, so it never changes."""
    takes: Callable[[Result], bool] = lambda _: True


MQTT = Destination("mqtt")


class Queued(NamedTuple):
    """A document and its place in the queue."""

    number: int
    document: Result


class Outbox:
    """One destination's queue: first in, first out."""

    def __init__(self, database: Database, destination: Destination) -> None:
        self._database = database
        self._destination = destination
        self.filled = threading.Event()
        """Set by `put`, to wake the sender."""

    def put(self, sql: sqlite3.Connection, document: Result) -> bool:
        """Queue a result or revision, if the destination takes it, within the transaction that stores it."""
        if taken := self._destination.takes(document):
            row = (document["sequence"], json.dumps(without_cells(document)), self._destination.name)
            sql.execute("INSERT INTO outbox (scan, document, destination) VALUES (?, ?, ?)", row)
            self.filled.set()
        return taken

    def put_again(self, result_id: str | None, after_sequence: int, limit: int) -> list[int]:
        """Queue the latest form of one result, or of those after a sequence number. Return their numbers."""
        with self._database.writing() as sql:
            rows = sql.execute(
                """SELECT scan, latest.document FROM latest JOIN scans ON scan = sequence
                   WHERE scan > :after AND (:id IS NULL OR id = :id) ORDER BY scan LIMIT :limit""",
                {"id": result_id, "after": after_sequence, "limit": limit},
            ).fetchall()
            return [row["scan"] for row in rows if self.put(sql, json.loads(row["document"]))]

    def first(self) -> Queued | None:
        """The oldest entry."""
        # Taking the writer's turn waits out the transaction whose `put` woke the caller.
        with self._database.writing() as sql:
            row = sql.execute(
                "SELECT number, document FROM outbox WHERE destination = ? ORDER BY number LIMIT 1",
                (self._destination.name,),
            ).fetchone()
        return Queued(row["number"], json.loads(row["document"])) if row else None

    def remove(self, number: int) -> None:
        """Forget an entry that the destination has acknowledged."""
        with self._database.writing() as sql:
            sql.execute("DELETE FROM outbox WHERE number = ?", (number,))

    def waiting(self) -> int:
        """How many entries there are."""
        with self._database.reading() as sql:
            rows = sql.execute("SELECT count(*) FROM outbox WHERE destination = ?", (self._destination.name,))
            return int(rows.fetchone()[0])
