"""What every form of report says: a line for each class, and how far the result can be trusted."""

from typing import Literal, NamedTuple

from leukoscope.classes import UNIDENTIFIED
from leukoscope.config.report import Range, ReportSection
from leukoscope.results.document import Document
from leukoscope.results.interval import interval95_percent
from leukoscope.review.labels import title


class Measure(NamedTuple):
    """A value beside its reference range."""

    value: float
    range: Range | None
    mark: Literal["L", "H"] | None


class Line(NamedTuple):
    """One class. A class outside the white-cell total has its share per 100 white cells, and no more."""

    label: str
    title: str
    percent: Measure | None
    cells: int | None = None
    interval95: Range | None = None
    absolute: Measure | None = None


def lines_of(document: Document, settings: ReportSection) -> list[Line]:
    """The white cells with the unidentified last, then the classes outside the total, rounded as printed."""
    counts, total, absolute = document["counts"], document["total"], document.get("absolute")
    # From the counts, since rounding the document's rounded shares again would make 5.446 into 5.5.
    shares = {label: 100 * count / total if total else None for label, count in counts.items()}
    lines = []
    for label in sorted(counts, key=lambda label: label == UNIDENTIFIED):
        percent = _measure(shares, label, settings.percent, 1)
        low, high = (round(limit, 1) for limit in interval95_percent(counts[label], total))
        per_litre = absolute and _measure(
            absolute["counts_10e9_per_l"], label, settings.absolute_10e9_per_l, 2
        )
        lines.append(Line(label, title(label), percent, counts[label], (low, high), per_litre))
    outside = document["per_100_wbc"]
    return lines + [
        Line(label, title(label), _measure(outside, label, settings.percent, 1)) for label in outside
    ]


def is_signed(document: Document) -> bool:
    """Whether a reviewer has signed exactly this."""
    return bool(document["review"] == "signed")


def cautions(document: Document) -> list[str]:
    """What a reader must know before any figure, the review apart."""
    said = {
        f"Superseded by revision {document.get('superseded_by')}.": document.get("superseded_by"),
        "Simulated: made on the virtual microscope.": document.get("simulated"),
        f"{title(document['status'])}: {document['reason']}.": document["status"] != "complete",
        "The clock was not synchronised, so times may be wrong.": document.get("clock_synchronised") is False,
    }
    return [sentence for sentence, applies in said.items() if applies]


def _measure(
    values: dict[str, float | None], label: str, ranges: dict[str, Range], digits: int
) -> Measure | None:
    if (exact := values[label]) is None:
        return None
    value, limits = round(exact, digits), ranges.get(label)
    if limits and value > limits[1]:
        return Measure(value, limits, "H")
    # Low only if it would still be low were every unidentified cell of this class.
    if limits and round(exact + (values.get(UNIDENTIFIED) or 0), digits) < limits[0]:
        return Measure(value, limits, "L")
    return Measure(value, limits, None)
