"""A result's figures as exact fractions of its counts, so that each is rounded once, where it is shown."""

import math
from fractions import Fraction

from leukoscope.domain.differential import Differential

_CORRECT_FROM_PER_100 = 5


def rounded(exact: Fraction, digits: int) -> float:
    """Halves go up, as by hand; `round` would make 6.25 into 6.2."""
    return float(math.floor(exact * 10**digits + Fraction(1, 2)) / 10**digits)


def as_typed(number: float) -> Fraction:
    """The decimal that a person gave, which the nearest binary number is not."""
    return Fraction(str(number))


def per_100_wbc(tally: Differential, label: str) -> Fraction | None:
    """A class's share, whether it lies inside the white-cell total or outside; None with no white cell."""
    if not (total := tally["total"]):
        return None
    inside = {**tally["counts"], **tally.get("subtypes", {})}
    # Two decimals are enough to give back the count of a class outside the total.
    cells = inside[label] if label in inside else round((tally["per_100_wbc"][label] or 0) * total / 100)
    return Fraction(100 * cells, total)


def needs_correction(tally: Differential) -> bool:
    """Whether there are so many erythroblasts that a concentration which includes them is corrected."""
    return (per_100_wbc(tally, "erythroblast") or 0) >= _CORRECT_FROM_PER_100


def wbc_10e9_per_l(tally: Differential, given: float, corrected: bool) -> Fraction:
    """The concentration that the shares are taken of."""
    erythroblasts = corrected and per_100_wbc(tally, "erythroblast")
    return as_typed(given) * 100 / (100 + (erythroblasts or 0))
