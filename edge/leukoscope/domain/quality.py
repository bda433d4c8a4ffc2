"""The rules of quality control: when a model counts as verified at a site, and when cell location does."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from typing_extensions import TypedDict

from leukoscope.domain.cell import Cell
from leukoscope.domain.classes import (
    NO_INTACT_CELL,
    NOT_COUNTED,
    REACTIVE_LYMPHOCYTE,
    UNIDENTIFIED,
    cell_class,
    counted_as,
    urgency,
)
from leukoscope.domain.interval import interval95_percent

WINDOW_SLIDES = 40
FEWEST_SLIDES = 20
FEWEST_CELLS_OF_A_SLIDE = 50
FEWEST_CELLS_OF_A_CLASS = 20
AGREEMENT_PERCENT = 95
CLASS_PERCENT = 80
# On normal films every call of an abnormal class is false, however rare. So false calls count against a class only
# once they are common enough to shift its share or to raise its flag, which one blast does.
FALSE_CALLS_PERCENT = 2
FALSE_BLASTS_PERCENT = 0.5
MOST_UNIDENTIFIED_PERCENT = 10
# Forty good slides would hide a new bad batch of stain for days.
LATEST_SLIDES = 3
LATEST_PERCENT = 90
# Any laboratory meets enough of these, and eosinophils are the first to go on a strange stain.
MUST_BE_SHOWN = ("neutrophil", "lymphocyte", "monocyte", "eosinophil")

LOCATED_PERCENT = 97
FEWEST_CELLS_OF_A_CHECK = 100
CHECK_LASTS = timedelta(hours=24)

Calls = Counter[tuple[str, str]]
"""Cells, by what the model called them and what the reviewer signed them as. One that it missed is its artefact."""

Origin = Literal["microscope", "simulator", "saved_pictures"]
"""Where a slide's pictures came from. A model's record on one says nothing of another."""

CheckState = Literal["passed", "failed", "overdue"]
CHECK_WARNINGS = {
    "overdue": "The daily check of cell location is overdue.",
    "failed": "The daily check of cell location failed, so cells may be missed.",
}


class QualityState(TypedDict):
    """How far the device can be trusted now."""

    verified_at_site: bool
    """Whether the model in use has agreed well enough with this device's reviewers."""
    location_check: CheckState
    """Where the daily check of cell location stands."""


class Share(NamedTuple):
    """Some cells out of more."""

    part: int
    whole: int

    @property
    def percent(self) -> float | None:
        """None where there are no cells."""
        return 100 * self.part / self.whole if self.whole else None

    def is_under(self, percent: float) -> bool:
        """False where there are no cells."""
        return 100 * self.part < percent * self.whole

    @property
    def is_poor(self) -> bool:
        """Under the limit for a class, on enough cells or beyond what chance explains."""
        return self.is_under(CLASS_PERCENT) and (
            self.whole >= FEWEST_CELLS_OF_A_CLASS or interval95_percent(*self)[1] < CLASS_PERCENT
        )


class ClassRecord(NamedTuple):
    """One class, model against reviewers."""

    label: str
    recognised: Share
    """Of the cells signed as this class, those that the model called so."""
    upheld: Share
    """Of the cells that the model called this class, those signed so."""
    false_calls_percent: float
    """Of all the cells that the model took for intact."""

    @property
    def cells_wanted(self) -> int:
        """How many more must be signed before it can be judged good."""
        return max(0, FEWEST_CELLS_OF_A_CLASS - self.recognised.whole)

    @property
    def standing(self) -> Literal["good", "poor", "too_few"]:
        """Too few cells show nothing good, though they may show something poor."""
        allowed = FALSE_BLASTS_PERCENT if self.label == "blast" else FALSE_CALLS_PERCENT
        if self.recognised.is_poor or (self.upheld.is_poor and self.false_calls_percent > allowed):
            return "poor"
        return "too_few" if self.cells_wanted else "good"


def calls_of(cells: Mapping[int, Cell], labels: Mapping[int, str]) -> Calls:
    """From a slide's cells as the model called them, and the labels that people gave. Another scan's are left out."""
    return Calls(
        (cell.label, counted_as(labels.get(key, cell.label)))
        for key, cell in cells.items()
        if not cell.from_scan
    )


def located(calls: Calls) -> Share:
    """The nucleated cells that the device counted by itself, among all that a person found to be there."""
    real = [(called, cells) for (called, signed), cells in calls.items() if signed not in NOT_COUNTED]
    return Share(
        sum(cells for called, cells in real if called not in NOT_COUNTED), sum(cells for _, cells in real)
    )


def pooled(slides: Iterable[Calls]) -> Calls:
    """The cells of all these slides."""
    return sum(slides, Calls())


def agreement(calls: Calls) -> Share:
    """The model's calls that reviewers upheld. Smudge against artefact changes no white cell, and is left out."""
    judged = {
        (called, signed): cells
        for (called, signed), cells in _as_the_model_can_tell(calls).items()
        if called != UNIDENTIFIED and not (called in NO_INTACT_CELL and signed in NO_INTACT_CELL)
    }
    return Share(sum(cells for pair, cells in judged.items() if pair[0] == pair[1]), sum(judged.values()))


def unidentified(calls: Calls) -> Share:
    """The cells on which the model gave no opinion, among all that it took for intact."""
    intact = [(called, cells) for (called, _), cells in calls.items() if called not in NO_INTACT_CELL]
    return Share(
        sum(cells for called, cells in intact if called == UNIDENTIFIED), sum(cells for _, cells in intact)
    )


def class_records(calls: Calls) -> list[ClassRecord]:
    """Each class of intact cell that was called or signed, commonest first. Unidentified is not recognised."""
    calls = _as_the_model_can_tell(calls)
    by_model, by_reviewer = Counter[str](), Counter[str]()
    for (called, signed), cells in calls.items():
        by_model[called] += cells
        by_reviewer[signed] += cells
    intact = unidentified(calls).whole or 1
    # No model is held to a rare class that it was never taught.
    taught = {label for label in by_reviewer if cell_class(label).role != "rare_white_cell"}
    labels = {*by_model, *taught, *MUST_BE_SHOWN, "basophil", "blast"} - {*NO_INTACT_CELL, UNIDENTIFIED}
    return [
        ClassRecord(
            label,
            Share(calls[label, label], by_reviewer[label]),
            Share(calls[label, label], by_model[label]),
            100 * (by_model[label] - calls[label, label]) / intact,
        )
        for label in sorted(labels, key=urgency, reverse=True)
    ]


def _as_the_model_can_tell(calls: Calls) -> Calls:
    """A reactive lymphocyte is rightly called a lymphocyte."""
    folded = Calls()
    for (called, signed), cells in calls.items():
        folded[called, called if (called, signed) == ("lymphocyte", REACTIVE_LYMPHOCYTE) else signed] += cells
    return folded


def _hid_blasts(calls: Calls) -> bool:
    return any(signed == "blast" for _, signed in calls) and not any(called == "blast" for called, _ in calls)


@dataclass(frozen=True)
class Verification:
    """One model's record over its last signed slides."""

    slides: int
    """Those with enough cells to count as one. The cells of the others are judged too."""
    agreement: Share
    latest_agreement: Share
    unidentified: Share
    classes: list[ClassRecord]
    slides_with_hidden_blasts: int
    """Those signed with blasts, on which the model called none and so raised no flag."""

    @classmethod
    def of(cls, slides: Sequence[Calls]) -> "Verification":
        """From slides in the order scanned."""
        slides = slides[-WINDOW_SLIDES:]
        calls = pooled(slides)
        return cls(
            sum(unidentified(slide).whole >= FEWEST_CELLS_OF_A_SLIDE for slide in slides),
            agreement(calls),
            agreement(pooled(slides[-LATEST_SLIDES:])),
            unidentified(calls),
            class_records(calls),
            sum(map(_hid_blasts, slides)),
        )

    @property
    def criteria(self) -> dict[str, bool]:
        """Whether each is met."""
        standings = {record.label: record.standing for record in self.classes}
        return {
            "slides": self.slides >= FEWEST_SLIDES,
            "common_classes": not any(
                record.cells_wanted for record in self.classes if record.label in MUST_BE_SHOWN
            ),
            "agreement": not self.agreement.is_under(AGREEMENT_PERCENT),
            "latest_agreement": not self.latest_agreement.is_under(LATEST_PERCENT),
            "classes": "poor" not in standings.values(),
            "unidentified": (self.unidentified.percent or 0) <= MOST_UNIDENTIFIED_PERCENT,
            "blasts": not self.slides_with_hidden_blasts,
        }

    @property
    def verified(self) -> bool:
        """Whether all are."""
        return all(self.criteria.values())


class LogEntry(NamedTuple):
    """A line of the quality log: a check of cell location or, with no scan, a change of stain."""

    at_utc: str
    """When the film was scanned, since that is the moment that a check vouches for."""
    person: str
    stain_lot: str
    note: str
    sequence: int
    """The control film's; for a change of stain, that of the last scan before it."""
    scan_id: str | None = None
    located: int = 0
    missed: int = 0
    passed: bool = False


def check_state(log: Sequence[LogEntry], now_utc: str, lasts: timedelta = CHECK_LASTS) -> CheckState:
    """From the log, newest first. A failure stands until a check passes, and a change of stain ends a pass."""
    check = next((entry for entry in log if entry.scan_id), None)
    if check and not check.passed:
        return "failed"
    if not check or check is not log[0]:
        return "overdue"
    # A pass that is dated in the future shows a wrong clock.
    age = datetime.fromisoformat(now_utc) - datetime.fromisoformat(check.at_utc)
    return "passed" if timedelta(0) <= age <= lasts else "overdue"
