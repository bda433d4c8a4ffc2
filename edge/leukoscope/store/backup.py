"""Copying the store while it is in use, and making such a copy fit to carry on from."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from leukoscope.store.database import DamagedStoreError, StoreError, check_integrity, was_made
from leukoscope.store.deliveries import Delivery, add_delivery
from leukoscope.store.outbox import LIS, MQTT, Destination
from leukoscope.store.scans import FILE_NAME, Store

MAY_HAVE_LEFT = "It was waiting when the backup was made, and may have been sent after that."

_FIRST_SECOND = datetime(2020, 1, 1, tzinfo=UTC)


class Resumed(NamedTuple):
    """A restored store."""

    scans: int
    next_sequence: int
    held: dict[str, list[int]]
    """By destination, the scans whose results were waiting."""


def copy_store(state_dir: Path, target: Path) -> None:
    """The store at one moment, as one sound file. A scan goes on meanwhile, and nothing is upgraded."""
    path = state_dir / FILE_NAME
    check_integrity(path)
    target.touch(mode=0o600)
    try:
        with closing(sqlite3.connect(path, timeout=30)) as source, closing(sqlite3.connect(target)) as copy:
            # In one step, and so one reading transaction: in several, each write would start it again.
            source.backup(copy)
    except sqlite3.Error as error:
        raise StoreError(f"cannot copy the store to {target.parent}: {error}") from error


def used_numbers(state_dir: Path) -> int | None:
    """The last sequence number of a store that holds anything; None if there is none, or a new one."""
    if not was_made(path := state_dir / FILE_NAME):
        return None
    try:
        check_integrity(path)
    except DamagedStoreError:
        return 0
    with closing(sqlite3.connect(path, timeout=30)) as sql:
        last = sql.execute("SELECT seq FROM sqlite_sequence WHERE name = 'scans'").fetchone()
        return int(last[0]) if last else 0 if sql.execute("SELECT 1 FROM accounts").fetchone() else None


def resume(folder: Path, used: int, now: datetime) -> Resumed:
    """Upgrade a copy, and keep it from repeating what the device went on to do after it was made.

    `used` is the last sequence number that is known to have been used elsewhere.
    """
    check_integrity(folder / FILE_NAME)
    with Store(folder) as store:
        # With no destination open, nothing is queued: a scan that was under way has since sent its own result.
        store.recover()
        with store.database.writing() as sql:
            held = {each.name: _hold(store, sql, each) for each in (MQTT, LIS)}
            own = sql.execute("SELECT max(seq) FROM sqlite_sequence WHERE name = 'scans'").fetchone()[0]
            # No scan takes under a second, so this lies beyond every number given since, also by a card
            # that was itself restored from this backup. A fixed leap would land on that card's numbers.
            last = max(own or 0, used, int((now - _FIRST_SECOND).total_seconds()))
            sql.execute("DELETE FROM sqlite_sequence WHERE name = 'scans'")
            sql.execute("INSERT INTO sqlite_sequence VALUES ('scans', ?)", (last,))
            return Resumed(sql.execute("SELECT count(*) FROM scans").fetchone()[0], last + 1, held)


def _hold(store: Store, sql: sqlite3.Connection, destination: Destination) -> list[int]:
    outbox = store.outbox(destination)
    entries = outbox.entries(sql)
    for number, document, held in entries:
        outbox.settle(sql, number, held or MAY_HAVE_LEFT)
        if destination == LIS and not held:
            unknown = Delivery(document["revision"] or 0, "result", document["sample_id"] or "", "unknown")
            add_delivery(sql, document["sequence"], unknown)
    return sorted({entry.document["sequence"] for entry in entries})
