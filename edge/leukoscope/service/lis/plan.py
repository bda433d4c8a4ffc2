"""The messages that bring the LIS from what it holds of a slide to a signed revision."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from leukoscope.config.report import ReportSection
from leukoscope.domain.result import Result
from leukoscope.reports.content import content_of
from leukoscope.reports.hl7 import Issued, Message, result_message, withdrawal_message
from leukoscope.store.deliveries import Delivery, Kind


class Step(NamedTuple):
    """One message, and the sample that it is about."""

    kind: Kind
    sample_id: str
    message: Message


def steps_to(
    revision: int, issued: Sequence[Result], past: Sequence[Delivery], settings: ReportSection
) -> Iterator[Step]:
    """Those that have arrived are left out, so this can be asked again after any interruption."""

    def report(number: int) -> Issued:
        return Issued(issued[number], content_of(issued[number], settings))

    held: dict[str, int] = {}
    for delivery in past:
        # What may have arrived is corrected or withdrawn as if it had.
        may_have_arrived = delivery.outcome == "unknown" and delivery.revision < revision
        if delivery.kind == "result" and (delivery.outcome == "arrived" or may_have_arrived):
            held[delivery.sample_id] = delivery.revision
        elif delivery.kind == "withdrawal" and delivery.outcome == "arrived":
            held.pop(delivery.sample_id, None)

    document = issued[revision]
    sample_id = document["sample_id"] or ""
    earlier = held.pop(sample_id, None)
    for wrong_id, wrong in held.items():
        yield Step("withdrawal", wrong_id, withdrawal_message(report(wrong), document, settings.hl7))
    if earlier != revision:
        replacing = None if earlier is None else report(earlier)
        yield Step("result", sample_id, result_message(report(revision), replacing, settings.hl7))
