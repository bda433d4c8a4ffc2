"""Results on disk that a destination has yet to acknowledge."""

import json
import sqlite3
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from leukoscope.domain.result import Result, without_cells
from leukoscope.store.database import Database, Transaction


@dataclass(frozen=True)
class Destination:
    """Somewhere that results go."""

    name: str
    """Stored with each entry, so it never changes."""
    takes: Callable[[Result], bool] = field(default=lambda _: True, compare=False)


MQTT = Destination("mqtt")
LIS = Destination("lis", lambda document: document["review"] == "signed")


class Queued(NamedTuple):
    """A document and its place in the queue."""

    number: int
    document: Result
    held: str | None = None
    """Why it waits for a person, and is not being sent."""


class Outbox:
    """One destination's queue: first in, first out, passing over the entries that are held."""

    def __init__(self, database: Database, destination: Destination) -> None:
        self._database = database
        self._destination = destination
        self.filled = threading.Event()
        """Set when there is something new to send, to wake the sender."""
        self.problem: str | None = None
        """The sender's word on why entries are waiting."""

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

    def first(self, after: int = 0) -> Queued | None:
        """The oldest entry that is to be sent, among those after a number."""
        # Taking the writer's turn waits out the transaction whose `put` woke the caller.
        with self._database.writing() as sql:
            row = sql.execute(
                """SELECT number, document FROM outbox WHERE destination = ? AND held IS NULL AND number > ?
                   ORDER BY number LIMIT 1""",
                (self._destination.name, after),
            ).fetchone()
        return Queued(row["number"], json.loads(row["document"])) if row else None

    def entries(self, sql: Transaction, sequence: int | None = None) -> list[Queued]:
        """Every entry, or those of one scan, the held ones too."""
        rows = sql.execute(
            """SELECT number, document, held FROM outbox
               WHERE destination = :name AND (:scan IS NULL OR scan = :scan) ORDER BY number""",
            {"name": self._destination.name, "scan": sequence},
        )
        return [Queued(number, json.loads(document), held) for number, document, held in rows]

    def remove(self, number: int) -> None:
        """Forget an entry that the destination has acknowledged."""
        with self._database.writing() as sql:
            self.settle(sql, number, None)

    def settle(self, sql: Transaction, number: int, held: str | None) -> None:
        """Hold an entry for a reason, or with none forget it. Either way it replaces its scan's held ones."""
        sql.execute(
            """DELETE FROM outbox WHERE held IS NOT NULL AND number < :number
                 AND (scan, destination) = (SELECT scan, destination FROM outbox WHERE number = :number)""",
            {"number": number},
        )
        if held:
            sql.execute("UPDATE outbox SET held = ? WHERE number = ?", (held, number))
        else:
            sql.execute("DELETE FROM outbox WHERE number = ?", (number,))

    def release(self, sql: Transaction, number: int) -> None:
        """Let a held entry be sent."""
        sql.execute("UPDATE outbox SET held = NULL WHERE number = ?", (number,))
        self.filled.set()

    def waiting(self) -> int:
        """How many entries are to be sent."""
        return self._count("held IS NULL")

    def held(self) -> int:
        """How many entries wait for a person."""
        return self._count("held IS NOT NULL")

    def _count(self, condition: str) -> int:
        with self._database.reading() as sql:
            query = f"SELECT count(*) FROM outbox WHERE destination = ? AND {condition}"
            return int(sql.execute(query, (self._destination.name,)).fetchone()[0])
