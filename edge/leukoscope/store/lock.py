"""Keeps a state folder to the one process that may scan, or restore."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from leukoscope.store.database import StoreError

LOCK_NAME = "scanner.lock"


@contextmanager
def sole_use(state_dir: Path) -> Iterator[None]:
    """Make the folder if need be, and hold it; StoreError if another process does."""
    state_dir.mkdir(parents=True, exist_ok=True)
    with (state_dir / LOCK_NAME).open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StoreError(f"another Leukoscope is using {state_dir}; stop it first") from None
        yield
