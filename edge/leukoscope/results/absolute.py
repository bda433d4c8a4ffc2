"""Absolute counts, from a differential and a white-cell concentration measured elsewhere."""

from leukoscope.results.document import Document

_CORRECT_FROM_PER_100 = 5


def absolute_counts(
    tally: Document, wbc_10e9_per_l: float | None, includes_erythroblasts: bool
) -> Document | None:
    """The `absolute` entry of a result, or None without a concentration or without cells."""
    if wbc_10e9_per_l is None or not tally["total"]:
        return None
    erythroblasts = tally["per_100_wbc"]["erythroblast"]
    corrected = includes_erythroblasts and erythroblasts >= _CORRECT_FROM_PER_100
    wbc = wbc_10e9_per_l * 100 / (100 + erythroblasts) if corrected else wbc_10e9_per_l
    return {
        "given_wbc_10e9_per_l": wbc_10e9_per_l,
        "corrected_for_erythroblasts": corrected,
        "wbc_10e9_per_l": round(wbc, 3),
        "counts_10e9_per_l": {
            label: round(wbc * count / tally["total"], 3) for label, count in tally["counts"].items()
        },
    }
