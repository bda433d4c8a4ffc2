"""The daily check of cell location: a person marks what the scan of a normal film missed."""

from typing import Annotated, NamedTuple

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, StringConstraints

from leukoscope.domain.quality import (
    FEWEST_CELLS_OF_A_CHECK,
    LOCATED_PERCENT,
    LogEntry,
    Share,
    calls_of,
    located,
)
from leukoscope.domain.result import utc_now
from leukoscope.errors import InputError
from leukoscope.review.editor import ConflictError
from leukoscope.review.record import Review, read_review
from leukoscope.store.accounts import checked_name
from leukoscope.store.database import Transaction
from leukoscope.store.film import Film, read_film
from leukoscope.store.quality import add_log_entry, control_film_to_log, last_sequence
from leukoscope.store.scans import Store

CONTROL_CELLS = 200
MAX_LOT_LETTERS = 64
MAX_NOTE_LETTERS = 200
# Half the least overlap of two fields, so that only the rim of the whole film is left out.
_EDGE_UM = 10.0


def _tidied(typed: str) -> str:
    text = " ".join(typed.split())
    if not text.isprintable():
        raise ValueError("must not hold control or invisible characters")
    return text


class Entered(BaseModel):
    """What a person types into the log."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    person: str
    stain_lot: Annotated[
        str,
        StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_LOT_LETTERS),
        AfterValidator(_tidied),
    ]
    note: Annotated[str, StringConstraints(max_length=MAX_NOTE_LETTERS), AfterValidator(_tidied)] = ""


class ControlFilm(NamedTuple):
    """One that is scanned, and not yet logged."""

    review: Review
    located: Share

    @property
    def missed(self) -> int:
        """Cells that a person added, or took back from among the rejected finds."""
        return self.located.whole - self.located.part

    @property
    def passes(self) -> bool | None:
        """None if too few cells were seen to pass it, and too few missed to fail it."""
        if self.located.is_under(LOCATED_PERCENT):
            return False
        return True if self.located.whole >= FEWEST_CELLS_OF_A_CHECK else None


def control_film(store: Store, sql: Transaction, simulated: bool) -> ControlFilm | None:
    """The film that awaits logging, as it is now marked."""
    if not (scan_id := control_film_to_log(sql, simulated)):
        return None
    review = read_review(sql, scan_id, store.report)
    beyond = _beyond_the_count(read_film(sql, review.sequence), review.document["status"] == "complete")
    cells = {key: cell for key, cell in review.gallery.items() if key not in beyond}
    return ControlFilm(review, located(calls_of(cells, review.labels)))


def _beyond_the_count(film: Film, reached_target: bool) -> set[int]:
    """Cells, found or missed, where a scan leaves some out on purpose: at the film's rim and in its last field."""
    places_um = np.array([(at.x_um, at.y_um) for at in film.cells.values()]).reshape(-1, 2)
    within = np.zeros(len(places_um), bool)
    for field in film.fields[:-1] if reached_target else film.fields:
        across, down, corner_um = np.reshape(field.matrix, (3, 2))
        pixels = (places_um - corner_um) @ np.linalg.inv([across, down])
        within |= np.minimum(pixels, field.size_px - pixels).min(axis=1) * field.um_per_px >= _EDGE_UM
    return {key for key, is_within in zip(film.cells, within, strict=True) if not is_within}


def log_check(store: Store, simulated: bool, scan_id: str, version: int, entered: Entered) -> LogEntry:
    """Log the verdict on a control film, if that film and version of its marks are still the latest."""
    with store.database.writing() as sql:
        film = control_film(store, sql, simulated)
        if not film or (film.review.document["id"], film.review.version) != (scan_id, version):
            raise ConflictError("the control film or its marks have changed meanwhile; reload the page")
        if film.passes is None:
            raise InputError(f"a check needs {FEWEST_CELLS_OF_A_CHECK} cells; scan the control film again")
        entry = _entry(entered, film.review.document["finished_utc"], film.review.sequence)._replace(
            scan_id=scan_id, located=film.located.part, missed=film.missed, passed=film.passes
        )
        add_log_entry(sql, simulated, entry)
    return entry


def log_new_stain(store: Store, simulated: bool, entered: Entered) -> LogEntry:
    """Note a change of stain, after which only a film scanned from now on passes the check."""
    with store.database.writing() as sql:
        entry = _entry(entered, utc_now(), last_sequence(sql))
        add_log_entry(sql, simulated, entry)
    return entry


def _entry(entered: Entered, at_utc: str, sequence: int) -> LogEntry:
    return LogEntry(at_utc, checked_name(entered.person), entered.stain_lot, entered.note, sequence)
