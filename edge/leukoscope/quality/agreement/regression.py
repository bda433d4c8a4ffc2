"""Passing–Bablok regression, which allows error in both methods and is not swayed by an outlier."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np

_FEWEST_LEVELS = 3


@dataclass(frozen=True)
class Regression:
    """Device = intercept + slope × manual. The intervals need more samples than the line does."""

    slope: float
    intercept: float
    slope_interval95: tuple[float, float] | None
    intercept_interval95: tuple[float, float] | None
    correlation: float
    """Pearson's r."""


def regression(manual: Sequence[float], device: Sequence[float]) -> Regression | None:
    """None where the samples are too few or too alike, or the two methods do not rise together."""
    x, y = np.array(manual), np.array(device)
    if len(set(manual)) < _FEWEST_LEVELS or not np.ptp(y):
        return None
    slopes = _slopes(x, y)
    # The shift past the slopes under -1 makes the line the same whichever method lies along x.
    shifted = slopes[2 * np.count_nonzero(slopes < -1) :]
    correlation = float(np.corrcoef(x, y)[0, 1])
    if correlation <= 0 or not len(shifted) or not 0 <= (slope := float(np.median(shifted))) < np.inf:
        return None

    def intercept(slope: float) -> float:
        return float(np.median(y - slope * x))

    span = 1.96 * sqrt(len(x) * (len(x) - 1) * (2 * len(x) + 5) / 18)
    rank, shift = round((len(slopes) - span) / 2), np.count_nonzero(slopes < -1)
    if rank <= shift or np.isinf(high := float(slopes[len(slopes) - rank + shift])):
        return Regression(slope, intercept(slope), None, None, correlation)
    low = float(slopes[rank - 1 + shift])
    return Regression(slope, intercept(slope), (low, high), (intercept(high), intercept(low)), correlation)


def _slopes(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Between every two samples, sorted. Equal samples have none, and the method leaves out those of -1."""
    first, second = np.triu_indices(len(x), 1)
    across, up = x[second] - x[first], y[second] - y[first]
    kept = np.abs(across + up) > 1e-9
    # Counts tie often. An upright pair takes one sign, or the order of the rows would move the line.
    return np.sort(np.divide(up, across, out=np.full(len(up), np.inf), where=across != 0)[kept])
