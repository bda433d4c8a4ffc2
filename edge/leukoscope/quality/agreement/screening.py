"""Whether the device catches the films that are abnormal by eye, and leaves the normal ones alone."""

from collections.abc import Mapping
from dataclasses import dataclass

from leukoscope.config.report import Range
from leukoscope.domain.cell import Cell
from leukoscope.domain.classes import UNIDENTIFIED, is_white_cell
from leukoscope.domain.flags import flags_for
from leukoscope.domain.interval import interval95_percent
from leukoscope.quality.agreement.compare import Samples, paired_counts
from leukoscope.quality.agreement.manual import Counts

_ABNORMAL_CELL_FLAGS = {"blasts", "immature_granulocytes", "plasma_cells", "reactive_lymphocytes"}


@dataclass(frozen=True)
class Rate:
    """Films that the device judged as the eye did."""

    agreed: int
    films: int
    percent: float | None
    interval95: tuple[float, float] | None
    disagreed: list[str]
    """The other films' samples."""


@dataclass(frozen=True)
class Screening:
    """For one meaning of abnormal."""

    sensitivity: Rate
    specificity: Rate


@dataclass(frozen=True)
class MissedBlasts:
    """A sample with blasts by eye, and a scan of it with none."""

    sample: str
    manual_blasts: int
    manual_cells: int
    device_cells: int
    device_unidentified: int
    """The blasts may lie among these, but no flag said so."""


def screening(manual: Samples, device: Samples, ranges: Mapping[str, Range]) -> dict[str, Screening]:
    """By abnormal cells, by shares outside the reference ranges, and by either."""

    def out_of_range(count: Counts) -> bool:
        shares = {label: 100 * count[label] / count.total() for label in ranges if is_white_cell(label)}
        # As in a report, a share is low only if the unidentified cells could not make it up.
        doubt = 100 * count[UNIDENTIFIED] / count.total()
        return any(
            share + doubt < ranges[label][0] or share > ranges[label][1] for label, share in shares.items()
        )

    pairs = paired_counts(manual, device)
    meanings = {
        "abnormal_cells": _has_abnormal_cells,
        "out_of_range": out_of_range,
        "either": lambda count: _has_abnormal_cells(count) or out_of_range(count),
    }
    findings = {}
    for name, is_abnormal in meanings.items():
        verdicts = {sample: tuple(map(is_abnormal, counts)) for sample, counts in pairs.items()}
        findings[name] = Screening(_rate(verdicts, by_eye=True), _rate(verdicts, by_eye=False))
    return findings


def missed_blasts(manual: Samples, device: Samples) -> list[MissedBlasts]:
    """Any scan counts, not only the last: each could have been the one reported."""
    missed = []
    for sample, (by_eye, _) in paired_counts(manual, device).items():
        if by_eye["blast"] and (blind := [scan for scan in device[sample] if not scan["blast"]]):
            scan = blind[-1]
            missed.append(
                MissedBlasts(sample, by_eye["blast"], by_eye.total(), scan.total(), scan[UNIDENTIFIED])
            )
    return missed


def _has_abnormal_cells(count: Counts) -> bool:
    """By the very rules that flag a result."""
    cells = [Cell(0, 0, 0, label, label, 1, label) for label in count.elements()]
    return not _ABNORMAL_CELL_FLAGS.isdisjoint(flags_for(cells))


def _rate(verdicts: Mapping[str, tuple[bool, ...]], by_eye: bool) -> Rate:
    films = {sample: scanned for sample, (seen, scanned) in verdicts.items() if seen == by_eye}
    disagreed = [sample for sample, scanned in films.items() if scanned != by_eye]
    agreed = len(films) - len(disagreed)
    if not films:
        return Rate(0, 0, None, None, [])
    return Rate(
        agreed, len(films), 100 * agreed / len(films), interval95_percent(agreed, len(films)), disagreed
    )
