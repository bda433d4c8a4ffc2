"""The SQLite file under the store: connections, transactions and the schema's version."""

import queue
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from pathlib import Path

from leukoscope.errors import LeukoscopeError

VERSION = 1


class StoreError(LeukoscopeError):
    """The store cannot be read or written."""


class Database:
    """Safe for any number of threads. Readers never wait for a writer, and a commit survives a power cut."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._idle: queue.SimpleQueue[sqlite3.Connection] = queue.SimpleQueue()
        self._one_writer = threading.Lock()
        path.parent.mkdir(parents=True, exist_ok=True)
        # SQLite gives its journal files the mode of this one.
        if not path.exists():
            path.touch(mode=0o600)
        with self._connection() as sql:
            version = sql.execute("PRAGMA user_version").fetchone()[0]
            if version == 0:
                schema = resources.files(__package__).joinpath("schema.sql").read_text(encoding="utf-8")
                sql.execute("PRAGMA journal_mode = WAL")
                sql.executescript(f"BEGIN IMMEDIATE; {schema}; PRAGMA user_version = {VERSION}; COMMIT")
            elif version != VERSION:
                raise StoreError(f"{path}: the store has version {version}; this release reads {VERSION}")

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """A connection that sees one unchanging state of the store."""
        with self._connection() as sql:
            sql.execute("BEGIN")
            yield sql

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """A transaction: all of it is kept, or on an exception none. Do not nest these."""
        with self._one_writer, self._connection() as sql:
            sql.execute("BEGIN IMMEDIATE")
            yield sql
            sql.commit()

    def close(self) -> None:
        """Close every connection."""
        while not self._idle.empty():
            self._idle.get().close()

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        try:
            try:
                sql = self._idle.get_nowait()
            except queue.Empty:
                sql = sqlite3.connect(self.path, timeout=30, isolation_level=None, check_same_thread=False)
                sql.row_factory = sqlite3.Row
                sql.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL")
                # In KiB. A larger cache would only fill with patches, which the system caches too.
                sql.execute("PRAGMA cache_size = -512")
            try:
                yield sql
            finally:
                sql.rollback()
                self._idle.put(sql)
        except sqlite3.DatabaseError as error:
            raise StoreError(f"{self.path}: {error}") from error
