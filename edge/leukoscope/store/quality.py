"""The evidence of quality control: what reviewers made of the model's calls, and the log of daily checks."""

import json
import time
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from leukoscope.domain.quality import (
    CHECK_LASTS,
    WINDOW_SLIDES,
    Calls,
    CheckState,
    LogEntry,
    Origin,
    QualityState,
    Verification,
    check_state,
)
from leukoscope.domain.result import Result, utc_now
from leukoscope.images import decode_image
from leukoscope.store.clock import clock_is_synchronised
from leukoscope.store.database import Database, Transaction
from leukoscope.vision.legibility import Legibility, legibility
from leukoscope.vision.patch import centre_crop

_MEASURED_CELLS = 15
_ALL = -1


class SignedSlide(NamedTuple):
    """What is kept of one for good."""

    sequence: int
    finished_utc: str
    calls: Calls
    legibility: Legibility | None
    stain_lot: str | None
    """The lot last logged when it was scanned."""
    scan_id: str | None
    """None once a retention rule has deleted the scan."""


def scanned_origin(simulated: bool) -> Origin:
    """That of a device's own scans."""
    return "simulator" if simulated else "microscope"


def quality_state(database: Database, model_id: str | None, simulated: bool) -> QualityState:
    """Where the next scan would stand. It changes with the clock, too."""
    with database.reading() as sql:
        return _state(sql, model_id, simulated)


def standing_of(sql: Transaction, document: Result) -> QualityState:
    """Where a result stands as it is made. Saved pictures may come from any microscope, so none is verified."""
    state = _state(sql, document["model"]["id"], document["simulated"])
    return {**state, "verified_at_site": state["verified_at_site"] and _origin(document) != "saved_pictures"}


def note_signature(sql: Transaction, document: Result, calls: Calls) -> None:
    """Keep a signed slide as evidence, in place of its earlier revisions and of its sample's other scans."""
    slide = {
        "sequence": document["sequence"],
        "sample": document["sample_id"],
        "model": document["model"]["id"],
        "origin": _origin(document),
        "finished_utc": document["finished_utc"],
        "calls": json.dumps([[*pair, cells] for pair, cells in calls.items()]),
        "legibility": _legibility_json(sql, document["sequence"]),
    }
    # One film, scanned twenty times, must not verify a model.
    sql.execute(
        """DELETE FROM signed_slides WHERE model = :model AND origin = :origin
           AND (SELECT json_extract(document, '$.sample_id') FROM latest WHERE scan = sequence) = :sample""",
        slide,
    )
    sql.execute(
        "REPLACE INTO signed_slides VALUES (:sequence, :model, :origin, :finished_utc, :calls, :legibility)",
        slide,
    )


def signed_slides(
    sql: Transaction, model_id: str | None, origin: Origin, last: int = _ALL
) -> list[SignedSlide]:
    """In the order scanned."""
    rows = sql.execute(
        """SELECT slide.sequence, finished_utc, calls, legibility, scans.id,
                  (SELECT stain_lot FROM location_checks AS log
                   WHERE log.sequence < slide.sequence AND log.simulated = (origin = 'simulator')
                   ORDER BY number DESC LIMIT 1)
           FROM signed_slides AS slide LEFT JOIN scans USING (sequence)
           WHERE slide.model = ? AND origin = ? ORDER BY slide.sequence DESC LIMIT ?""",
        (model_id, origin, last),
    ).fetchall()
    return [
        SignedSlide(
            sequence,
            finished_utc,
            Calls({(called, signed): cells for called, signed, cells in json.loads(calls)}),
            Legibility(**json.loads(measures)) if measures else None,
            stain_lot,
            scan_id,
        )
        for sequence, finished_utc, calls, measures, scan_id, stain_lot in reversed(rows)
    ]


def model_records(sql: Transaction) -> list[tuple[str, Origin]]:
    """The models of which slides are signed, the last used first."""
    rows = sql.execute(
        "SELECT model, origin FROM signed_slides GROUP BY model, origin ORDER BY max(sequence) DESC"
    )
    return [(model, origin) for model, origin in rows]


def log_entries(sql: Transaction, simulated: bool, last: int = _ALL) -> list[LogEntry]:
    """The newest first."""
    rows = sql.execute(
        f"""SELECT {", ".join(LogEntry._fields)} FROM location_checks
            WHERE simulated = ? ORDER BY number DESC LIMIT ?""",
        (simulated, last),
    )
    return [LogEntry._make((*row[:-1], bool(row["passed"]))) for row in rows]


def add_log_entry(sql: Transaction, simulated: bool, entry: LogEntry) -> None:
    """Entries are never changed."""
    sql.execute(
        f"INSERT INTO location_checks (simulated, {', '.join(entry._fields)}) VALUES (?{', ?' * len(entry)})",
        (simulated, *entry),
    )


def last_sequence(sql: Transaction) -> int:
    """That of the last scan begun, or 0."""
    return int(sql.execute("SELECT coalesce(max(sequence), 0) FROM scans").fetchone()[0])


def control_film_to_log(sql: Transaction, simulated: bool) -> str | None:
    """The id of the last control film, if it was scanned after the log's last entry."""
    row = sql.execute(
        """SELECT id FROM scans
           WHERE quality_control AND simulated = :simulated AND status != 'running'
             AND json_type(document, '$.fields') IS NULL
             AND sequence > (SELECT coalesce(max(sequence), 0) FROM location_checks WHERE simulated = :simulated)
           ORDER BY sequence DESC LIMIT 1""",
        {"simulated": simulated},
    ).fetchone()
    return row["id"] if row else None


def _origin(document: Result) -> Origin:
    return "saved_pictures" if "fields" in document else scanned_origin(document["simulated"])


def _state(sql: Transaction, model_id: str | None, simulated: bool) -> QualityState:
    slides = signed_slides(sql, model_id, scanned_origin(simulated), WINDOW_SLIDES)
    return {
        "verified_at_site": Verification.of([slide.calls for slide in slides]).verified,
        "location_check": _location_check(sql, simulated),
    }


def _location_check(sql: Transaction, simulated: bool) -> CheckState:
    lasts = CHECK_LASTS
    if not clock_is_synchronised():
        # Such a clock may have stood still while the power was off, so only the time since starting is known.
        lasts = min(lasts, timedelta(seconds=time.monotonic()))
    (since_last_check,) = sql.execute(
        """SELECT count(*) FROM location_checks WHERE simulated = :simulated AND number >=
           (SELECT max(number) FROM location_checks WHERE simulated = :simulated AND scan_id IS NOT NULL)""",
        {"simulated": simulated},
    ).fetchone()
    return check_state(log_entries(sql, simulated, since_last_check), utc_now(), lasts)


def _legibility_json(sql: Transaction, sequence: int) -> str | None:
    """Of neutrophils alone, since a measure over all classes would follow the patient and not the stain."""
    rows = sql.execute(
        """SELECT cells.id FROM cells JOIN patches ON patches.cell = cells.id LEFT JOIN labels ON labels.cell = cells.id
           WHERE scan = ? AND NOT cut AND from_scan IS NULL AND coalesce(labels.label, cells.label) LIKE '%neutrophil'
           ORDER BY cells.id""",
        (sequence,),
    ).fetchall()
    if not rows:
        return None
    spread = np.unique(np.linspace(0, len(rows) - 1, _MEASURED_CELLS).round().astype(int))
    pngs = (
        sql.execute("SELECT png FROM patches WHERE cell = ?", rows[index]).fetchone()[0] for index in spread
    )
    measures = [legibility(centre_crop(decode_image(png, "a stored cell"))) for png in pngs]
    return json.dumps(Legibility(*np.median(measures, axis=0).tolist())._asdict())
