"""What every form of report says: a line for each class, and how far the result can be trusted."""

from typing import Literal, NamedTuple

from leukoscope.classes import UNIDENTIFIED
from leukoscope.reports.settings import Range, ReportSection
from leukoscope.results.document import Document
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
    """The white cells with the unidentified last, then the classes outside the total."""
    counts, absolute = document["counts"], document.get("absolute")
    lines = []
    for label in sorted(counts, key=lambda label: label == UNIDENTIFIED):
        percent = _measure(document["percent"], label, settings.percent)
        low, high = document["interval95"][label]
        per_litre = absolute and _measure(absolute["counts_10e9_per_l"], label, settings.absolute_10e9_per_l)
        lines.append(Line(label, title(label), percent, counts[label], (low, high), per_litre))
    outside = document["per_100_wbc"]
    return lines + [
        Line(label, title(label), _measure(outside, label, settings.percent)) for label in outside
    ]


def is_signed(document: Document) -> bool:
    """Whether a reviewer has signed exactly this."""
    return bool(document["review"] == "signed")


def cautions(document: Document) -> list[str]:
    """What a reader must know before any figure, the review apart."""
    said = {
        f"Superseded by revision {document.get('superseded_by')}.": document.get("superseded_by"),
        "Simulated: made on the virtual microscope.": is_simulated(document),
        f"{title(document['status'])}: {document['reason']}.": document["status"] != "complete",
        "The clock was not synchronised, so times may be wrong.": document.get("clock_synchronised") is False,
    }
    return [sentence for sentence, applies in said.items() if applies]


def is_simulated(document: Document) -> bool:
    """Whether the virtual microscope made it, under `serve` or in the demo."""
    return bool(document.get("simulated") or "simulation" in document)


def _measure(values: dict[str, float | None], label: str, ranges: dict[str, Range]) -> Measure | None:
    value, limits = values[label], ranges.get(label)
    if value is None:
        return None
    if limits and value > limits[1]:
        return Measure(value, limits, "H")
    # Low only if it would still be low were every unidentified cell of this class.
    if limits and value + (values.get(UNIDENTIFIED) or 0) < limits[0]:
        return Measure(value, limits, "L")
    return Measure(value, limits, None)
