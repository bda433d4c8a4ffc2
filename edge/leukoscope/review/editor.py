"""Correcting and signing. Each step is one transaction, and is refused if its author saw an older version."""

import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from leukoscope.domain.cell import Cell
from leukoscope.domain.classes import ARTEFACT, NOT_COUNTED, UNIDENTIFIED
from leukoscope.domain.field import SAME_CELL_UM, on_slide
from leukoscope.domain.film import FEWEST_RED_CELLS
from leukoscope.domain.morphology import FINDINGS
from leukoscope.domain.quality import calls_of
from leukoscope.domain.request import ScanRequest
from leukoscope.domain.result import Result, utc_now
from leukoscope.errors import InputError, LeukoscopeError
from leukoscope.review.draft import (
    labels_on_offer,
    obstacle_to_countersigning,
    obstacle_to_signing,
    same_sample,
)
from leukoscope.review.record import Review, read_review
from leukoscope.store.accounts import checked_name
from leukoscope.store.clock import clock_is_synchronised
from leukoscope.store.database import Transaction
from leukoscope.store.film import read_film
from leukoscope.store.quality import note_signature
from leukoscope.store.reviews import Edit, Kind, Values, add_edit, add_revision, copy_cells, set_standing
from leukoscope.store.scans import PlacedCell, Store, insert_cell
from leukoscope.store.search import Search, find_scans

MAX_COMMENT_LETTERS = 500
_MOST_MATCHES = 10_000
_RBC_10E12_PER_L = (0.3, 10.0)
_ADDED_RADIUS_UM = 7.0
_NOTHING = Values({}, {})


class ConflictError(LeukoscopeError):
    """Someone else changed the review first."""


def undoable(review: Review) -> list[Edit]:
    """The changes that are neither undone nor signed, oldest first."""
    standing: list[Edit] = []
    for edit in review.edits:
        if edit.kind == "change":
            standing.append(edit)
        elif edit.kind == "undo":
            standing.pop()
        elif edit.kind != "refer":
            standing.clear()
    return standing


def namesakes(store: Store, document: Result) -> list[Result]:
    """The other scans that now bear this one's sample id, in either case: repeats, or a mix-up."""
    if not (sample_id := document["sample_id"]):
        return []
    return [
        other
        for other in find_scans(store.database, Search(sample=sample_id), _MOST_MATCHES)
        if other["id"] != document["id"] and same_sample(other["sample_id"], sample_id)
    ]


@dataclass(frozen=True)
class ReviewEditor:
    """One person's view of one scan. Each method returns the review as it then stands."""

    store: Store
    scan_id: str
    version: int
    reviewer: str | None
    within: Transaction | None = None
    """A transaction that this editor shares with others, for a step across slides."""

    def label(self, labels: Mapping[int, str]) -> Review:
        """Give cells their classes, as one step. Naming the model's own class confirms it."""
        with self._turn() as (sql, review):
            if unknown := labels.keys() - review.gallery.keys():
                raise InputError(f"this scan has no cell {min(unknown)}")
            return self._label(sql, review, labels)

    def add_cell(self, field: int, x_px: float, y_px: float, label: str = UNIDENTIFIED) -> Review:
        """Count a cell that the device missed. If a rejected find lies there, that one is restored."""
        with self._turn() as (sql, review):
            film = read_film(sql, review.sequence)
            picture = next((each for each in film.fields if each.number == field), None)
            if not picture or not (0 <= x_px <= picture.size_px[0] and 0 <= y_px <= picture.size_px[1]):
                raise InputError("that place is not on the scanned film")
            place_um = on_slide(picture.matrix, x_px, y_px)
            apart_um = {key: math.dist((at.x_um, at.y_um), place_um) for key, at in film.cells.items()}
            near = [key for key in apart_um if apart_um[key] < SAME_CELL_UM]
            if any(review.labels.get(key, review.cells[key].label) not in NOT_COUNTED for key in near):
                raise InputError("that cell is counted already")
            if near:
                return self._label(sql, review, {min(near, key=apart_um.__getitem__): label})
            cell = Cell(
                picture.name or field, x_px, y_px, ARTEFACT, ARTEFACT, 0.0, ARTEFACT,
                radius_px=_ADDED_RADIUS_UM / picture.um_per_px, added=True,
            )  # fmt: skip
            return self._label(sql, review, {insert_cell(sql, review.sequence, PlacedCell(cell)): label})

    def count_smudges_as_lymphocytes(self, on: bool) -> Review:
        """As is done in CLL. The cells keep their label, and so are still smudges for training."""
        return self._set(smudges_as_lymphocytes=on)

    def grade(self, grades: Mapping[str, str | None]) -> Review:
        """Grade findings from the list; None takes one back."""
        for name, grade in grades.items():
            if not (finding := FINDINGS.get(name)):
                raise InputError(f"there is no finding {name!r}")
            if grade is not None and grade not in finding.grades:
                raise InputError(f"{finding.title} can be graded {' or '.join(finding.grades)}")
        with self._turn() as (sql, review):
            merged = {**review.details["grades"], **grades}
            listed = {name: merged[name] for name in FINDINGS if merged.get(name)}
            return self._change(sql, review, "change", Values({}, {"grades": listed}))

    def accept_platelets(self, accepted: bool, rbc_10e12_per_l: float | None = None) -> Review:
        """Report the device's platelet estimate, or stop doing so. A red-cell count makes it one per litre."""
        low, high = _RBC_10E12_PER_L
        if rbc_10e12_per_l is not None and not low <= rbc_10e12_per_l <= high:
            raise InputError(f"the red-cell count must lie between {low:g} and {high:g} ×10¹²/L")
        with self._turn() as (sql, review):
            if accepted and not review.platelet_offer:
                raise InputError(
                    f"there is no estimate: fewer than {FEWEST_RED_CELLS:,} red cells were measured"
                )
            details = {"platelets_accepted": accepted, "rbc_10e12_per_l": rbc_10e12_per_l}
            return self._change(sql, review, "change", Values({}, details))

    def choose_ranges(self, name: str | None) -> Review:
        """Hold the slide against another set of reference ranges; None is the default."""
        names = self.store.report.set_names
        if name is not None and name not in names:
            raise InputError(f"there are no ranges named {name!r}")
        return self._set(ranges=None if name == names[0] else name)

    def combine(self, other_id: str) -> Review:
        """Count in the cells of another scan of this sample, as they are now labelled. That scan is unchanged."""
        with self._turn() as (sql, review):
            other = read_review(sql, other_id, self.store.report)
            if obstacle := _obstacle_to_combining(review, other):
                raise InputError(f"scan {other.sequence} cannot be combined with this one: {obstacle}")
            copies = copy_cells(sql, other_id, other.gallery, review.sequence)
            labels = {copy: other.labels.get(key) for key, copy in copies.items()}
            entry = {"id": other_id, "sequence": other.sequence, "sample_id": other.details["sample_id"]}
            combined = [*review.details["combined"], entry]
            return self._change(sql, review, "change", Values(labels, {"combined": combined}))

    def separate(self, other_id: str) -> Review:
        """Leave out again the cells of a combined scan."""
        with self._turn() as (sql, review):
            combined = [scan for scan in review.details["combined"] if scan["id"] != other_id]
            return self._change(sql, review, "change", Values({}, {"combined": combined}))

    def refer(self, note: str | None) -> Review:
        """Ask for a second opinion, or with None withdraw the request. A signature stands meanwhile."""
        if not self.reviewer:
            raise InputError("referring needs the reviewer's name")
        new = Values({}, {"referral": note and _checked_text(note, "a note")})
        with self._turn() as (sql, review):
            if note is None and "referral" not in review.document:
                return review
            return self._record(sql, review, "refer", _NOTHING, new)

    def comment(self, text: str) -> Review:
        """Replace the comment."""
        return self._set(comment=_checked_text(text, "a comment"))

    def describe(self, sample: ScanRequest) -> Review:
        """Correct the sample id and the concentration; a scan begun by the button has neither."""
        return self._set(**sample.model_dump(exclude={"target", "quality_control"}))

    def undo(self) -> Review:
        """Take back the last change since signing. The audit trail keeps both."""
        with self._turn() as (sql, review):
            if not (edits := undoable(review)):
                raise InputError("there is nothing to undo")
            return self._change(sql, review, "undo", edits[-1].old)

    def sign(self, beside: Collection[int] = ()) -> Review:
        """Issue the result as a new revision, and queue it for its destinations.

        `beside` holds the sequence numbers of the namesakes that the reviewer has been shown.
        """
        if not self.reviewer:
            raise InputError("signing needs the reviewer's name")
        with self._turn() as (sql, review):
            if obstacle := obstacle_to_signing(review.document):
                raise InputError(f"this cannot be signed: {obstacle}")
            if review.details["ranges"] not in (None, *self.store.report.set_names):
                raise InputError("this cannot be signed: its ranges are no longer set up; choose others")
            others = namesakes(self.store, review.document)
            seen = {*beside, *(scan["sequence"] for scan in review.details["combined"])}
            if unseen := [other["sequence"] for other in others if other["sequence"] not in seen]:
                raise ConflictError(f"scan {unseen[0]} has the same sample id; look at it before you sign")
            document: Result = {
                **review.document,
                "review": "signed",
                "reviewer": checked_name(self.reviewer),
                "signed_utc": utc_now(),
            }
            signed = self._issue(sql, review, "sign", document)
            note_signature(sql, signed.document, calls_of(review.gallery, review.labels))
            return signed

    def countersign(self) -> Review:
        """Issue a signed result again, unchanged and under the same ranges, with a second person's name."""
        if not self.reviewer:
            raise InputError("countersigning needs the reviewer's name")
        reviewer = checked_name(self.reviewer)
        with self._turn() as (sql, review):
            if obstacle := obstacle_to_countersigning(review.document, reviewer):
                raise InputError(f"this cannot be countersigned: {obstacle}")
            document: Result = {
                **review.document,
                "countersigned_by": reviewer,
                "countersigned_utc": utc_now(),
            }
            return self._issue(sql, review, "countersign", document)

    def _issue(self, sql: Transaction, review: Review, kind: Kind, document: Result) -> Review:
        document["revision"] = len(review.issued)
        document["clock_synchronised"] &= clock_is_synchronised()
        document.pop("referral", None)
        document.pop("changed_since_revision", None)
        self.store.issue(sql, document)
        add_revision(sql, document)
        return self._record(sql, review, kind, _NOTHING, _NOTHING)

    def _set(self, **details: Any) -> Review:
        with self._turn() as (sql, review):
            return self._change(sql, review, "change", Values({}, details))

    def _label(self, sql: Transaction, review: Review, labels: Mapping[int, str]) -> Review:
        if unknown := set(labels.values()) - labels_on_offer(review.cells.values()).keys():
            raise InputError(f"there is no class {min(unknown)!r}")
        return self._change(sql, review, "change", Values(dict(labels), {}))

    @contextmanager
    def _turn(self) -> Iterator[tuple[Transaction, Review]]:
        with nullcontext(self.within) if self.within else self.store.database.writing() as sql:
            review = read_review(sql, self.scan_id, self.store.report)
            if review.version != self.version:
                raise ConflictError(_overtaken(review))
            yield sql, review

    def _change(self, sql: Transaction, review: Review, kind: Kind, wanted: Values) -> Review:
        new = Values(
            {cell: label for cell, label in wanted.labels.items() if label != review.labels.get(cell)},
            {key: value for key, value in wanted.details.items() if value != review.details[key]},
        )
        if new == _NOTHING:
            return review
        old = Values(
            {cell: review.labels.get(cell) for cell in new.labels},
            {key: review.details[key] for key in new.details},
        )
        return self._record(sql, review, kind, old, new)

    def _record(self, sql: Transaction, review: Review, kind: Kind, old: Values, new: Values) -> Review:
        reviewer = checked_name(self.reviewer) if self.reviewer else None
        edit = Edit(kind, reviewer, utc_now(), old, new)
        details = review.details if kind == "refer" else review.details | new.details
        add_edit(sql, review.sequence, review.version + 1, edit, details)
        review = read_review(sql, self.scan_id, self.store.report)
        set_standing(sql, review.document)
        return review


def _checked_text(text: str, what: str) -> str:
    text = text.strip()
    if len(text) > MAX_COMMENT_LETTERS:
        raise InputError(f"{what} has at most {MAX_COMMENT_LETTERS} characters")
    if any(letter < " " and letter not in "\n\t" for letter in text):
        raise InputError(f"{what} must not hold control characters")
    return text


def _obstacle_to_combining(review: Review, other: Review) -> str | None:
    if other.sequence in (review.sequence, *(scan["sequence"] for scan in review.details["combined"])):
        return "its cells are counted here already"
    if not same_sample(review.details["sample_id"], other.details["sample_id"]):
        return "both must have the same sample id"
    if review.document.get("quality_control") or other.document.get("quality_control"):
        return "a control film is no patient's"
    if other.details["combined"]:
        return "it is combined with another itself"
    if other.document["simulated"] != review.document["simulated"]:
        return "only one of the two is simulated"
    return None


def _overtaken(review: Review) -> str:
    last = review.edits[-1] if review.edits else None
    who = (last and last.reviewer) or "Someone else"
    did = {"sign": "signed", "countersign": "countersigned", "refer": "referred"}.get(
        last.kind if last else "", "changed"
    )
    return f"{who} {did} slide {review.document['sample_id'] or review.sequence} meanwhile"
