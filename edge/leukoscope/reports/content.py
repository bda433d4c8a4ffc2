"""A result held against the laboratory's ranges: what every form of report says, and the store keeps."""

from fractions import Fraction
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from leukoscope.config.report import Range, ReportSection
from leukoscope.domain.classes import UNIDENTIFIED
from leukoscope.domain.figures import as_typed, per_100_wbc, rounded, wbc_10e9_per_l
from leukoscope.domain.flags import MEANINGS
from leukoscope.domain.interval import printed_interval95
from leukoscope.domain.result import Result
from leukoscope.reports.text import title


class Measure(NamedTuple):
    """A value beside its reference range."""

    value: float
    range: tuple[int | float, int | float] | None
    """Whole numbers stay whole through storing, so that a reprint is the same to the letter."""
    mark: Literal["L", "H"] | None


class Line(NamedTuple):
    """One class. A class outside the white-cell total has its share per 100 white cells, and no more."""

    label: str
    title: str
    percent: Measure | None
    cells: int | None = None
    interval95: Range | None = None
    absolute: Measure | None = None


class Concentration(NamedTuple):
    """The WBC in 10⁹/L, as measured elsewhere and, if that was called for, less its erythroblasts."""

    given: float
    corrected: float | None


class Content(BaseModel):
    """All that a report takes from the rig file or works out. It is stored when a result is issued."""

    model_config = ConfigDict(frozen=True)

    laboratory: str | None
    order_code: str
    ranges_name: str
    wbc: Concentration | None
    lines: list[Line]
    """The white cells with the unidentified last, then the classes outside the total, rounded as printed."""
    flags: dict[str, str]
    """What each raised flag means."""


def content_of(document: Result, settings: ReportSection) -> Content:
    """As it was issued, if the document carries that under `report`; otherwise by these settings."""
    if issued := document.get("report"):
        return Content.model_validate(issued)
    wbc = concentration = None
    if absolute := document.get("absolute"):
        given, corrected = absolute["given_wbc_10e9_per_l"], absolute["corrected_for_erythroblasts"]
        wbc = wbc_10e9_per_l(document, given, corrected)
        concentration = Concentration(given, rounded(wbc, 2) if corrected else None)
    white_cells = sorted(document["counts"], key=lambda label: label == UNIDENTIFIED)
    return Content(
        laboratory=settings.laboratory,
        order_code=settings.order_code,
        ranges_name=settings.ranges_name,
        wbc=concentration,
        lines=[_line(document, label, wbc, settings) for label in (*white_cells, *document["per_100_wbc"])],
        flags={flag: MEANINGS[flag] for flag in document["flags"]},
    )


def _line(document: Result, label: str, wbc: Fraction | None, settings: ReportSection) -> Line:
    total, cells, share = document["total"], document["counts"].get(label), per_100_wbc(document, label)
    interval = None if cells is None else printed_interval95(cells, total)
    if share is None:
        return Line(label, title(label), None, cells, interval)

    def measure(whole: Fraction, ranges: dict[str, Range], digits: int) -> Measure:
        exact, one_cell, limits = whole * share / 100, whole / total, ranges.get(label)
        value = rounded(exact, digits)
        if not limits or value > limits[1]:
            return Measure(value, limits, limits and "H")
        # Low only if it would still be low were every unidentified cell of this class.
        at_most = rounded(exact + one_cell * document["counts"][UNIDENTIFIED], digits)
        # A limit worth less than one cell is beyond the count: seeing none is then what health looks like.
        resolved = one_cell <= as_typed(limits[0])
        return Measure(value, limits, "L" if resolved and at_most < limits[0] else None)

    absolute = measure(wbc, settings.absolute_10e9_per_l, 2) if wbc and cells is not None else None
    return Line(label, title(label), measure(Fraction(100), settings.percent, 1), cells, interval, absolute)


def is_signed(document: Result) -> bool:
    """Whether a reviewer has signed exactly this."""
    return bool(document["review"] == "signed")


def cautions(document: Result) -> list[str]:
    """What a reader must know before any figure, the review apart."""
    said = {
        f"Superseded by revision {document.get('superseded_by')}.": document.get("superseded_by"),
        "Simulated: made on the virtual microscope.": document.get("simulated"),
        f"{title(document['status'])}: {document['reason']}.": document["status"] != "complete",
        "The clock was not synchronised, so times may be wrong.": document.get("clock_synchronised") is False,
    }
    return [sentence for sentence, applies in said.items() if applies]
