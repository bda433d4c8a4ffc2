"""The stored cells that could teach a model: those that people have labelled, and those that nobody has."""

import re
from typing import NamedTuple

from leukoscope import EXPORT_LIMIT
from leukoscope.domain.classes import OTHER, UNIDENTIFIED
from leukoscope.errors import InputError
from leukoscope.store.database import Database
from leukoscope.store.scans import Store

_RECENT_SCANS = 100


class Candidate(NamedTuple):
    """A cell that no person has labelled."""

    id: int
    best_label: str
    confidence: float
    scan_id: str


def unlabelled_cells(database: Database, with_simulated: bool) -> list[Candidate]:
    """The candidates of the latest scans that were never signed. A label given here must not unsettle a report."""
    with database.reading() as sql:
        rows = sql.execute(
            """SELECT cells.id, best_label, confidence, recent.id
               FROM (SELECT sequence, id FROM scans
                     WHERE status != 'running' AND simulated <= ? AND sequence NOT IN (SELECT scan FROM revisions)
                     ORDER BY sequence DESC LIMIT ?) AS recent
               JOIN cells ON scan = sequence
               WHERE cells.id NOT IN (SELECT cell FROM labels) AND cells.id IN (SELECT cell FROM patches)
                 AND from_scan IS NULL""",
            (with_simulated, _RECENT_SCANS),
        )
        return [Candidate._make(row) for row in rows]


class ReviewedCell(NamedTuple):
    """One cell that a person vouches for."""

    id: int
    label: str
    group: str
    """The same for all cells of one sample, without giving the sample id away."""
    basis: str
    """`labelled` by a person, or left as the model called it on a slide that was `signed`."""


def reviewed_cells(store: Store, with_simulated: bool, limit: int = EXPORT_LIMIT) -> list[ReviewedCell]:
    """Cells labelled one by one, then those of signed slides; of each kind the newest first."""
    with store.database.reading() as sql:
        rows = sql.execute(
            """WITH reviewed AS MATERIALIZED (
                   SELECT sequence, id, json_extract(details, '$.sample_id') AS sample,
                          json_extract(reviews.document, '$.review') = 'signed' AS signed,
                          json_extract(details, '$.combined') AS combined
                   FROM reviews JOIN scans ON scan = sequence WHERE simulated <= :with_simulated)
               SELECT cells.id, coalesce(labels.label, cells.label) AS final, reviewed.id AS scan_id, sample,
                      labels.label IS NOT NULL AS labelled
               FROM reviewed JOIN cells ON scan = sequence LEFT JOIN labels ON cell = cells.id
               WHERE (labelled OR signed) AND final NOT IN (:unidentified, :other)
                 -- A rejected find has no patch, and teaches only where a person has looked at it.
                 AND (cells.id IN (SELECT cell FROM patches)
                      OR labelled AND NOT added AND cells.id IN (SELECT cell FROM close_ups))
                 -- Of a combined scan's cell, the copy stands for the original.
                 AND cells.id NOT IN (SELECT from_cell FROM cells AS copy JOIN reviewed ON scan = sequence
                                      WHERE instr(combined, from_scan))
                 AND (from_scan IS NULL OR instr(combined, from_scan))
               ORDER BY labelled DESC, cells.id DESC LIMIT :limit""",
            {"with_simulated": with_simulated, "unidentified": UNIDENTIFIED, "other": OTHER, "limit": limit},
        ).fetchall()
    if not rows:
        raise InputError("no cell has been reviewed yet; label cells or sign a slide on the page")
    groups: dict[str, str] = {}
    return [
        ReviewedCell(
            row["id"],
            re.sub(r"\W", "_", row["final"]),
            groups.setdefault(row["sample"] or row["scan_id"], row["scan_id"]),
            "labelled" if row["labelled"] else "signed",
        )
        for row in rows
    ]
