"""Checking a device's store without changing it."""

from pathlib import Path

from leukoscope.store.database import check_integrity, was_made
from leukoscope.store.scans import FILE_NAME


def check_store(state_dir: Path) -> str:
    """Read the whole store, and say how it is; StoreError unless it is sound. It may run beside the service."""
    path = state_dir / FILE_NAME
    if not was_made(path):
        return "no store yet"
    check_integrity(path)
    return f"{path.stat().st_size / 1e6:.1f} MB, intact"
