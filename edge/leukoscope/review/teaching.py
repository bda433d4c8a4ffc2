"""Choosing, across slides, the cells whose labels would teach the model most."""

from collections.abc import Iterable
from typing import NamedTuple

from leukoscope.domain.classes import dealt
from leukoscope.store.database import Database

_RECENT_SCANS = 100


class Candidate(NamedTuple):
    """A cell that no person has labelled."""

    id: int
    best_label: str
    confidence: float
    scan_id: str


def most_worth_labelling(candidates: Iterable[Candidate], count: int) -> list[Candidate]:
    """The least certain cells of each class in turn, so that one kind of doubt cannot fill the list."""
    by_doubt = sorted(candidates, key=lambda candidate: candidate.confidence)
    return dealt(by_doubt, lambda candidate: candidate.best_label)[:count]


def unlabelled_cells(database: Database, with_simulated: bool) -> list[Candidate]:
    """The candidates of the latest scans that were never signed. A label given here must not unsettle a report."""
    with database.reading() as sql:
        rows = sql.execute(
            """SELECT cells.id, best_label, confidence, recent.id
               FROM (SELECT sequence, id FROM scans
                     WHERE status != 'running' AND simulated <= ? AND sequence NOT IN (SELECT scan FROM revisions)
                     ORDER BY sequence DESC LIMIT ?) AS recent
               JOIN cells ON scan = sequence
               WHERE cells.id NOT IN (SELECT cell FROM labels) AND cells.id IN (SELECT cell FROM patches)""",
            (with_simulated, _RECENT_SCANS),
        )
        return [Candidate._make(row) for row in rows]
