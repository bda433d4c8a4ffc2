"""Whether a slide's result has reached the LIS, and what a person can do about one that is held."""

from typing import Literal, NamedTuple

from leukoscope.config.lis import LisSection
from leukoscope.domain.result import Result
from leukoscope.errors import InputError
from leukoscope.store.database import Transaction
from leukoscope.store.deliveries import Delivery, add_delivery, deliveries_of, overtaker
from leukoscope.store.destinations import kept_from_lis
from leukoscope.store.outbox import LIS, Queued
from leukoscope.store.scans import Store


class Standing(NamedTuple):
    """Of the last revision that was signed."""

    state: Literal["not_sent", "waiting", "arrived", "held", "dismissed"]
    detail: str = ""
    at_utc: str | None = None


def standing_of(store: Store, document: Result, lis: LisSection) -> Standing:
    """`document` is the result as it now stands."""
    with store.database.reading() as sql:
        entries = store.outbox(LIS).entries(sql, document["sequence"])
        past = deliveries_of(sql, document["sequence"])
    if entries:
        return Standing("held", held) if (held := entries[-1].held) else Standing("waiting")
    if not past or (document["revision"] or 0) > past[-1].revision:
        reason = kept_from_lis(document, lis) or "it was signed while the device did not send such results"
        return Standing("not_sent", f"{reason.capitalize()}.")
    last = past[-1]
    if last.outcome == "dismissed":
        return Standing("dismissed", last.detail, last.at_utc)
    withdrawn = [each for each in past if each.revision == last.revision and each.kind == "withdrawal"]
    sentences = [
        f"Revision {last.revision} is {'in the folder' if lis.folder else 'acknowledged'}.",
        *dict.fromkeys(f"The result for {each.sample_id} was withdrawn." for each in withdrawn),
        "Changes since then go at the next signature." if document["review"] != "signed" else "",
    ]
    return Standing("arrived", " ".join(filter(None, sentences)), last.at_utc)


def send_again(store: Store, sequence: int) -> None:
    """Release a scan's held revision, unless it would land on top of a later result for the sample."""
    with store.database.writing() as sql:
        entry = _held_entry(store, sql, sequence)
        if later := overtaker(sql, sequence, entry.document["revision"] or 0):
            raise InputError(
                f"scan {later} has since reached the LIS under this sample id, and this would replace it"
            )
        store.outbox(LIS).release(sql, entry.number)


def dismiss(store: Store, sequence: int, person: str | None) -> None:
    """Give up on a held revision, because the LIS has it by other means or should not have it."""
    with store.database.writing() as sql:
        number, document, _ = _held_entry(store, sql, sequence)
        detail = f"Dismissed by {person}." if person else "Dismissed on the page."
        delivery = Delivery(
            document["revision"] or 0, "result", document["sample_id"] or "", "dismissed", detail
        )
        add_delivery(sql, sequence, delivery)
        store.outbox(LIS).settle(sql, number, None)


def _held_entry(store: Store, sql: Transaction, sequence: int) -> Queued:
    entries = store.outbox(LIS).entries(sql, sequence)
    if not (entries and entries[-1].held):
        raise InputError("this slide's result is no longer held")
    return entries[-1]
