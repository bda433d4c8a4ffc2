"""Absolute counts, from a differential and a white-cell concentration measured elsewhere."""

from typing_extensions import TypedDict

from leukoscope.domain import figures
from leukoscope.domain.differential import Differential


class Absolute(TypedDict):
    """Concentrations, where a WBC was given."""

    given_wbc_10e9_per_l: float
    corrected_for_erythroblasts: bool
    wbc_10e9_per_l: float
    counts_10e9_per_l: dict[str, float]


def absolute_counts(
    tally: Differential, wbc_10e9_per_l: float | None, includes_erythroblasts: bool
) -> Absolute | None:
    """The `absolute` entry of a result, or None without a concentration or without cells."""
    if wbc_10e9_per_l is None or not tally["total"]:
        return None
    corrected = includes_erythroblasts and figures.needs_correction(tally)
    wbc = figures.wbc_10e9_per_l(tally, wbc_10e9_per_l, corrected)
    return {
        "given_wbc_10e9_per_l": wbc_10e9_per_l,
        "corrected_for_erythroblasts": corrected,
        "wbc_10e9_per_l": figures.rounded(wbc, 3),
        "counts_10e9_per_l": {
            label: figures.rounded(wbc * count / tally["total"], 3)
            for label, count in tally["counts"].items()
        },
    }
