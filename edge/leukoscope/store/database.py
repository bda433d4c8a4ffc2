"""The SQLite file under the store: making and upgrading it, connections, transactions and its integrity."""

import fcntl
import os
import queue
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from leukoscope.errors import LeukoscopeError
from leukoscope.store import migrations

Transaction = sqlite3.Connection
"""Other packages only pass it back to this one."""

_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class StoreError(LeukoscopeError):
    """The store cannot be read or written."""


class DamagedStoreError(StoreError):
    """The store has lost data. Only a person may decide to go on without it."""

    def __init__(self, path: Path, sign: object) -> None:
        super().__init__(
            f"{path}: {sign}, so the store is damaged; restore it from a backup, or start a new one, "
            f"without scans or accounts, by moving every file {path.stem}.* out of that folder"
        )


class Database:
    """Safe for any number of threads. Readers never wait for a writer, and a commit survives a power cut."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.damage: DamagedStoreError | None = None
        """Set once any use of the file has shown it to be damaged."""
        self._idle: queue.SimpleQueue[sqlite3.Connection] = queue.SimpleQueue()
        self._one_writer = threading.Lock()
        self._closed = threading.Event()
        self._checker = threading.Thread(target=self._check, name="store check", daemon=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        with _locked(path.parent) as folder:
            if not was_made(path):
                _create(path)
                os.fsync(folder)
            with _explained(path), closing(_connect(path)) as sql:
                migrations.migrate(sql, _version(sql, path))
            # A command run by root must leave no file of root's in the service's folder.
            if not _witness(path).exists() and path.stat().st_uid == os.geteuid():
                _witness(path).touch(mode=0o600)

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

    def check(self, patience_s: float) -> None:
        """Read the whole file, and raise DamagedStoreError if need be.

        Gigabytes take minutes on an SD card, so what is left after `patience_s` is read in the background,
        and sets `damage`.
        """
        self._checker.start()
        self._checker.join(patience_s)
        if self.damage:
            raise self.damage

    def close(self) -> None:
        """Close every connection."""
        self._closed.set()
        if self._checker.is_alive():
            self._checker.join(2.0)
        while not self._idle.empty():
            self._idle.get().close()

    def _check(self) -> None:
        with suppress(StoreError), self._connection() as sql:
            sql.set_progress_handler(self._closed.is_set, 1000)
            try:
                _refuse_damage(sql, self.path)
            finally:
                sql.set_progress_handler(None, 0)

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        try:
            with _explained(self.path):
                try:
                    sql = self._idle.get_nowait()
                except queue.Empty:
                    sql = _connect(self.path)
                try:
                    yield sql
                finally:
                    sql.rollback()
                    self._idle.put(sql)
        except DamagedStoreError as error:
            self.damage = error
            raise


def was_made(path: Path) -> bool:
    """Whether there is a store at this path, or ever was."""
    return any(file.exists() for file in (path, _witness(path), Path(f"{path}-wal")))


def check_integrity(path: Path) -> None:
    """Read the whole file without upgrading it, and raise StoreError unless it is sound."""
    with _explained(path), closing(_connect(path)) as sql:
        _version(sql, path)
        _refuse_damage(sql, path)


def _witness(path: Path) -> Path:
    """An empty file that tells a lost store from a new device, whose page asks for no login."""
    return path.with_suffix(".made")


@contextmanager
def _locked(folder: Path) -> Iterator[int]:
    """One process at a time makes or upgrades the store."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        os.close(descriptor)


def _create(path: Path) -> None:
    """Made under another name, so that a file under this one which lacks its tables is always a loss."""
    draft = path.with_name(f".{path.name}.draft")
    for leftover in path.parent.glob(f"{draft.name}*"):
        leftover.unlink()
    # SQLite gives its journal files the mode of this one.
    draft.touch(mode=0o600)
    with _explained(path), closing(sqlite3.connect(draft, isolation_level=None)) as sql:
        migrations.migrate(sql, 0)
        sql.execute("PRAGMA journal_mode = WAL")
    draft.replace(path)


def _connect(path: Path) -> sqlite3.Connection:
    # SQLite would take either for a new database, and delete the journal that lies beside it.
    if not path.exists():
        raise DamagedStoreError(path, "the file is gone")
    if not path.stat().st_size:
        raise DamagedStoreError(path, "the file is empty")
    sql = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
    sql.row_factory = sqlite3.Row
    sql.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL")
    # In KiB. A larger cache would only fill with patches, which the system caches too.
    sql.execute("PRAGMA cache_size = -512")
    return sql


def _version(sql: sqlite3.Connection, path: Path) -> int:
    version, latest = int(sql.execute("PRAGMA user_version").fetchone()[0]), len(migrations.steps())
    if version < 1:
        raise DamagedStoreError(path, "the file lacks the store's tables")
    if version > latest:
        raise StoreError(f"{path}: the store has version {version}; this release reads up to {latest}")
    return version


def _refuse_damage(sql: sqlite3.Connection, path: Path) -> None:
    if (verdict := sql.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
        raise DamagedStoreError(path, f"SQLite's check failed ({verdict.splitlines()[-1]})")
    # SQLite follows a picture's pages by their links, and the last page has none to break.
    if sql.execute("SELECT 1 FROM patches WHERE substr(png, -8, 4) != CAST('IEND' AS BLOB)").fetchone():
        raise DamagedStoreError(path, "a cell's picture has lost its end")


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        # The low byte is the primary code. Errors that Python's own module raises have none.
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE_CODES:
            raise DamagedStoreError(path, error) from error
        raise StoreError(f"{path}: {error}") from error
