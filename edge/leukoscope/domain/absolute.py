"""Absolute counts, from a differential and a white-cell concentration measured elsewhere."""

from leukoscope.domain import figures
from leukoscope.domain.result import Document


def absolute_counts(
    tally: Document, wbc_10e9_per_l: float | None, includes_erythroblasts: bool
) -> Document | None:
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
