"""A scan's review: what was issued, and the result as it now stands."""

from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from leukoscope.config.report import ReportSection
from leukoscope.domain.alerts import with_alerts
from leukoscope.domain.cell import Cell
from leukoscope.domain.film import PlateletEstimate
from leukoscope.domain.result import Referral, Result
from leukoscope.errors import InputError
from leukoscope.review.draft import draft_document, on_show, platelet_offer, says_the_same
from leukoscope.store.database import Transaction
from leukoscope.store.reviews import Edit, stored_review
from leukoscope.store.scans import Store


@dataclass(frozen=True)
class Review:
    """All that is known of one finished scan."""

    sequence: int
    cells: dict[int, Cell]
    """As the model called them."""
    labels: dict[int, str]
    """Those that a person gave or confirmed."""
    details: dict[str, Any]
    edits: list[Edit]
    issued: list[Result]
    """By revision: the model's own count, then each signed one, each with its `report` as issued."""
    document: Result
    """The result as it now stands."""

    @property
    def version(self) -> int:
        """An edit names the version that its author saw."""
        return len(self.edits)

    @property
    def gallery(self) -> dict[int, Cell]:
        """The cells to show: counted, rejected, added and combined."""
        return on_show(self.cells, self.labels, self.details)

    @property
    def platelet_offer(self) -> PlateletEstimate | None:
        """What accepting would report; None where too few red cells were measured."""
        return platelet_offer(self.document, self.details)

    def revision(self, number: int) -> Result:
        """A result as it was issued, marked if a later one has replaced it."""
        last = len(self.issued) - 1
        if not 0 <= number <= last:
            raise InputError(f"this scan has no revision {number}")
        return {**self.issued[number], "superseded_by": last} if number < last else self.issued[number]


def review_of(store: Store, scan_id: str) -> Review:
    """A scan's review, or InputError if the scan is unknown or still running."""
    with store.database.reading() as sql:
        return read_review(sql, scan_id, store.report)


def read_review(transaction: Transaction, scan_id: str, settings: ReportSection) -> Review:
    """The same, within a transaction."""
    stored = stored_review(transaction, scan_id)
    original, cells, labels, details, edits = (
        stored.original,
        stored.cells,
        stored.labels,
        stored.details,
        stored.edits,
    )
    # The draft adds only what the stored document lacks, such as the cells.
    first: Result = {**draft_document(original, cells, {}, stored.first_details, settings), **original}
    if "critical" not in original:
        first.pop("critical", None)
    issued = [first, *stored.revisions]
    for revision, content in stored.reports.items():
        issued[revision] = {**issued[revision], "report": content}
    draft = draft_document(original, cells, labels, details, settings)
    # Both sides are worked out by today's rules, so that only a person's change can unsettle a signature.
    if not says_the_same(
        draft, draft_document(original, cells, *_when_issued(labels, details, edits), settings)
    ):
        document: Result = {**draft, "changed_since_revision": len(issued) - 1} if stored.revisions else draft
    elif stored.revisions:
        document = issued[-1]
    else:
        # A slide that awaits its signature is shown with the ranges and limits that it would be signed under.
        document = with_alerts(first, settings.limits(), details["wbc_10e9_per_l"])
    if referral := _referral(edits):
        document = {**document, "referral": referral}
    return Review(original["sequence"], cells, labels, details, edits, issued, document)


def _referral(edits: list[Edit]) -> Referral | None:
    """It stands until it is withdrawn, or somebody else signs or countersigns."""
    referral: Referral | None = None
    for edit in edits:
        if edit.kind == "refer":
            note = edit.new.details["referral"]
            referral = None if note is None else Referral(by=edit.reviewer or "", utc=edit.at_utc, note=note)
        elif referral and edit.kind in ("sign", "countersign"):
            referral = referral if (edit.reviewer or "").casefold() == referral["by"].casefold() else None
    return referral


def _when_issued(
    labels: dict[int, str], details: dict[str, Any], edits: list[Edit]
) -> tuple[dict[int, str], dict[str, Any]]:
    """The labels and details at the last signature, or with none at the end of the scan."""
    earlier: dict[int, str | None] = dict(labels)
    for edit in takewhile(lambda edit: edit.kind != "sign", reversed(edits)):
        earlier |= edit.old.labels
        details = details | edit.old.details
    return {cell: label for cell, label in earlier.items() if label}, details
