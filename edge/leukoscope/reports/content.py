"""A result held against the laboratory's ranges: what every form of report says, and the store keeps."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from leukoscope.config.report import Range, RangeSet, ReportSection
from leukoscope.domain.classes import UNIDENTIFIED, cell_class
from leukoscope.domain.figures import as_typed, per_100_wbc, rounded, wbc_10e9_per_l
from leukoscope.domain.flags import MEANINGS
from leukoscope.domain.interval import printed_interval95
from leukoscope.domain.limits import WBC
from leukoscope.domain.morphology import FINDINGS, GRADE_WORDS
from leukoscope.domain.result import Result
from leukoscope.reports.text import UNVERIFIED, is_unverified, notes, title

Mark = Literal["L", "H", "LL", "HH"]
_PLATELET_ESTIMATE_LOINC = "49497-1"


class Measure(NamedTuple):
    """A value beside its reference range."""

    value: float
    range: tuple[int | float, int | float] | None
    """Whole numbers stay whole through storing, so that a reprint is the same to the letter."""
    mark: Mark | None


class Line(NamedTuple):
    """One class. A class outside the white-cell total has its share per 100 white cells, and no more."""

    label: str
    title: str
    percent: Measure | None
    cells: int | None = None
    interval95: Range | None = None
    absolute: Measure | None = None
    part_of: str | None = None
    """For a subtype, the class whose line includes it."""


class FilmLine(NamedTuple):
    """A grade, which has only its text, or a form of the platelet estimate."""

    name: str
    title: str
    group: str
    text: str
    measure: Measure | None = None
    ucum: str = ""
    loinc: str | None = None


class Concentration(NamedTuple):
    """The WBC in 10⁹/L, as measured elsewhere and, if that was called for, less its erythroblasts."""

    given: float
    corrected: float | None
    mark: Mark | None = None
    """Of the corrected value, if there is one."""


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
    film: list[FilmLine] = []
    notes: list[str] = []
    """Critical values in words, and how the count was made where that is unusual."""


def content_of(document: Result, settings: ReportSection) -> Content:
    """As it was issued, if the document carries that under `report`; otherwise by these settings."""
    if issued := document.get("report"):
        return Content.model_validate(issued)
    wbc = concentration = None
    if absolute := document.get("absolute"):
        given, corrected = absolute["given_wbc_10e9_per_l"], absolute["corrected_for_erythroblasts"]
        wbc = wbc_10e9_per_l(document, given, corrected)
        concentration = Concentration(given, rounded(wbc, 2) if corrected else None, _critical(document, WBC))
    white_cells = sorted(document["counts"], key=lambda label: label == UNIDENTIFIED)
    subtypes = document.get("subtypes", {})
    labels = [
        label
        for parent in (*white_cells, *document["per_100_wbc"])
        for label in (parent, *(each for each in subtypes if cell_class(each).parent == parent))
    ]
    ranges = settings.range_set(document.get("ranges"))
    return Content(
        laboratory=settings.laboratory,
        order_code=settings.order_code,
        ranges_name=document.get("ranges", settings.ranges_name),
        wbc=concentration,
        lines=[_line(document, label, wbc, ranges) for label in labels],
        flags={flag: MEANINGS[flag] for flag in document["flags"]},
        film=list(_film_lines(document)),
        notes=notes(document),
    )


def _critical(document: Result, name: str, unit: str = "10*9/L") -> Mark | None:
    past = (each for each in document.get("critical", []) if (each["name"], each["unit"]) == (name, unit))
    return next((each["mark"] for each in past), None)


def _film_lines(document: Result) -> Iterator[FilmLine]:
    for name, grade in document.get("morphology", {}).items():
        yield FilmLine(name, FINDINGS[name].title, FINDINGS[name].group, GRADE_WORDS[grade])
    if not (estimate := document.get("platelet_estimate")):
        return
    at_least = "at least " if estimate["lower_bound"] else ""
    ratio, per_litre = estimate["per_1000_red_cells"], estimate["platelets_10e9_per_l"]
    yield FilmLine(
        "platelets_per_1000_red_cells", "Platelets per 1,000 red cells", "platelets", f"{at_least}{ratio:.1f}",
        Measure(ratio, None, None), "/1000{RBCs}",
    )  # fmt: skip
    if per_litre is not None:
        text = f"{at_least}{per_litre:.0f} ×10⁹/L, from red cells of {estimate['rbc_10e12_per_l']:g} ×10¹²/L"
        yield FilmLine(
            "platelet_estimate", "Platelet estimate", "platelets", text,
            Measure(per_litre, None, _critical(document, "platelet")), "10*9/L", _PLATELET_ESTIMATE_LOINC,
        )  # fmt: skip


def _line(document: Result, label: str, wbc: Fraction | None, settings: RangeSet) -> Line:
    total, share = document["total"], per_100_wbc(document, label)
    cells = document.get("subtypes", {}).get(label) or document["counts"].get(label)
    interval = None if cells is None else printed_interval95(cells, total)
    if share is None:
        return Line(label, title(label), None, cells, interval)

    def measure(whole: Fraction, ranges: dict[str, Range], digits: int, unit: str) -> Measure:
        exact, one_cell, limits = whole * share / 100, whole / total, ranges.get(label)
        value = rounded(exact, digits)
        if critical := _critical(document, label, unit):
            return Measure(value, limits, critical)
        if not limits or value > limits[1]:
            return Measure(value, limits, limits and "H")
        # Low only if it would still be low were every unidentified cell of this class.
        at_most = rounded(exact + one_cell * document["counts"][UNIDENTIFIED], digits)
        # A limit worth less than one cell is beyond the count: seeing none is then what health looks like.
        resolved = one_cell <= as_typed(limits[0])
        return Measure(value, limits, "L" if resolved and at_most < limits[0] else None)

    absolute = measure(wbc, settings.absolute_10e9_per_l, 2, "10*9/L") if wbc and cells is not None else None
    percent = measure(Fraction(100), settings.percent, 1, "%")
    return Line(label, title(label), percent, cells, interval, absolute, cell_class(label).parent)


def is_signed(document: Result) -> bool:
    """Whether a reviewer has signed exactly this."""
    return bool(document["review"] == "signed")


def is_correction(document: Result) -> bool:
    """Whether a signed result replaces one that said something else. A countersignature changes nothing."""
    return (document.get("revision") or 0) - ("countersigned_by" in document) > 1


def cautions(document: Result) -> list[str]:
    """What a reader must know before any figure, the review apart."""
    said = {
        f"Superseded by revision {document.get('superseded_by')}.": document.get("superseded_by"),
        f"Changed since revision {document.get('changed_since_revision')} was signed.": document.get(
            "changed_since_revision"
        ),
        "Referred for a second opinion.": document.get("referral"),
        "Quality control: not a patient's result.": document.get("quality_control"),
        UNVERIFIED: is_unverified(document),
        "The daily check had failed, so cells may have been missed.": document.get("location_check")
        == "failed",
        "Simulated: made on the virtual microscope.": document.get("simulated"),
        f"{title(document['status'])}: {document['reason']}.": document["status"] != "complete",
        "The clock was not synchronised, so times may be wrong.": document.get("clock_synchronised") is False,
    }
    return [sentence for sentence, applies in said.items() if applies]
