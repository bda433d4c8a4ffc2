"""Looking into a device's store without changing or upgrading it."""

import sqlite3
from contextlib import closing
from pathlib import Path

from leukoscope.store.database import StoreError, check_integrity, was_made
from leukoscope.store.scans import FILE_NAME

_EVERY_SAMPLE_ID = """
    SELECT sample_id FROM scans WHERE sample_id IS NOT NULL
    UNION SELECT value FROM edits, json_tree(edits.new) WHERE key = 'sample_id' AND value IS NOT NULL
"""


def check_store(state_dir: Path) -> str:
    """Read the whole store, and say how it is; StoreError unless it is sound. It may run beside the service."""
    path = state_dir / FILE_NAME
    if not was_made(path):
        return "no store yet"
    check_integrity(path)
    return f"{path.stat().st_size / 1e6:.1f} MB, intact"


def every_sample_id(state_dir: Path) -> list[str]:
    """Every id that a scan has borne, corrected ones too."""

    if not was_made(path := state_dir.absolute() / FILE_NAME):
        return []
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True)) as sql:
            return [sample_id for (sample_id,) in sql.execute(_EVERY_SAMPLE_ID)]
    except sqlite3.Error as error:
        raise StoreError(f"the store cannot say which sample ids to hide ({error})") from None
