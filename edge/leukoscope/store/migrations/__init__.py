"""The schema, as the steps that build it: `NNN_what.sql` takes a store to version NNN.

A new store runs them all. A step that has been released is never edited; add the next one.
"""

import sqlite3
from importlib import resources


def steps() -> list[str]:
    """Each step's SQL, in order. Their number is the version that this release writes."""
    files = sorted(resources.files(__package__).iterdir(), key=lambda file: file.name)
    return [file.read_text(encoding="utf-8") for file in files if file.name.endswith(".sql")]


def migrate(sql: sqlite3.Connection, version: int) -> None:
    """Run the steps after `version` in one transaction, so that the store takes all of them or none."""
    known = steps()
    if version == len(known):
        return
    # With foreign keys on, a step that rebuilds a table would delete whatever refers to its rows.
    sql.execute("PRAGMA foreign_keys = OFF")
    try:
        sql.executescript(";\n".join(["BEGIN IMMEDIATE", *known[version:]]))
        if orphan := sql.execute("PRAGMA foreign_key_check").fetchone():
            raise sqlite3.IntegrityError(f"not upgraded, as rows of {orphan[0]} would lack their {orphan[2]}")
        sql.execute(f"PRAGMA user_version = {len(known)}")
        sql.commit()
    finally:
        sql.rollback()
        sql.execute("PRAGMA foreign_keys = ON")
