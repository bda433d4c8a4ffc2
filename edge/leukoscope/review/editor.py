"""Correcting and signing. Each step is one transaction, and is refused if its author saw an older version."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

from leukoscope.domain.request import ScanRequest
from leukoscope.domain.result import Result, utc_now
from leukoscope.errors import InputError, LeukoscopeError
from leukoscope.review.draft import labels_on_offer, obstacle_to_signing
from leukoscope.review.record import Review, read_review
from leukoscope.store.accounts import checked_name
from leukoscope.store.clock import clock_is_synchronised
from leukoscope.store.database import Transaction
from leukoscope.store.reviews import Edit, Kind, Values, add_edit, add_revision, set_standing
from leukoscope.store.scans import Store
from leukoscope.store.search import Search, find_scans

MAX_COMMENT_LETTERS = 500
_MOST_MATCHES = 10_000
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
        else:
            standing.clear()
    return standing


def namesakes(store: Store, document: Result) -> list[Result]:
    """The other scans that now bear this one's sample id, in either case: repeats, or a mix-up."""
    if not (sample_id := document["sample_id"]):
        return []
    return [
        other
        for other in find_scans(store.database, Search(sample=sample_id), _MOST_MATCHES)
        if other["id"] != document["id"] and (other["sample_id"] or "").casefold() == sample_id.casefold()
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
            offered = labels_on_offer(review.cells.values())
            for cell, label in labels.items():
                if cell not in review.cells:
                    raise InputError(f"this scan has no cell {cell}")
                if label not in offered:
                    raise InputError(f"there is no class {label!r}")
            return self._change(sql, review, "change", Values(dict(labels), {}))

    def comment(self, text: str) -> Review:
        """Replace the comment."""
        text = text.strip()
        if len(text) > MAX_COMMENT_LETTERS:
            raise InputError(f"a comment has at most {MAX_COMMENT_LETTERS} characters")
        if any(letter < " " and letter not in "\n\t" for letter in text):
            raise InputError("a comment must not hold control characters")
        with self._turn() as (sql, review):
            return self._change(sql, review, "change", Values({}, {"comment": text}))

    def describe(self, sample: ScanRequest) -> Review:
        """Correct the sample id and the concentration; a scan begun by the button has neither."""
        with self._turn() as (sql, review):
            return self._change(sql, review, "change", Values({}, sample.model_dump(exclude={"target"})))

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
            others = namesakes(self.store, review.document)
            if unseen := [other["sequence"] for other in others if other["sequence"] not in beside]:
                raise ConflictError(f"scan {unseen[0]} has the same sample id; look at it before you sign")
            document: Result = {
                **review.document,
                "review": "signed",
                "revision": len(review.issued),
                "reviewer": checked_name(self.reviewer),
                "signed_utc": utc_now(),
                "clock_synchronised": review.document["clock_synchronised"] and clock_is_synchronised(),
            }
            add_revision(sql, document)
            self.store.issue(sql, document)
            return self._record(sql, review, "sign", _NOTHING, _NOTHING)

    @contextmanager
    def _turn(self) -> Iterator[tuple[Transaction, Review]]:
        with nullcontext(self.within) if self.within else self.store.database.writing() as sql:
            review = read_review(sql, self.scan_id)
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
        add_edit(sql, review.sequence, review.version + 1, edit, review.details | new.details)
        review = read_review(sql, self.scan_id)
        set_standing(sql, review.document)
        return review


def _overtaken(review: Review) -> str:
    last = review.edits[-1] if review.edits else None
    who = (last and last.reviewer) or "Someone else"
    did = "signed" if last and last.kind == "sign" else "changed"
    return f"{who} {did} slide {review.document['sample_id'] or review.sequence} meanwhile"
