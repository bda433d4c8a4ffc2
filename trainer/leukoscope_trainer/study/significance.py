"""Whether two recipes' scores on the same folds differ by more than chance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats


class Outcome(NamedTuple):
    """A two-sided test. Where every fold differs by the same amount it is undefined, and both values are None."""

    t: float | None
    p: float | None


def corrected_t_test(differences: Sequence[float], tested_per_trained: float) -> Outcome:
    """Nadeau and Bengio's resampled t-test, which allows for the overlap of the folds' training cells."""
    runs = len(differences)
    variance = (1 / runs + tested_per_trained) * np.var(differences, ddof=1)
    return _student(differences, float(np.mean(differences)), float(variance), runs - 1)


def five_by_two_test(differences: Sequence[float]) -> Outcome:
    """Dietterich's paired t-test. The ten differences come as the two halves of each repeat in turn."""
    variances = np.reshape(differences, (5, 2)).var(axis=1, ddof=1)
    return _student(differences, differences[0], float(variances.mean()), 5)


def _student(differences: Sequence[float], estimate: float, variance: float, freedom: int) -> Outcome:
    if not any(differences):
        return Outcome(0.0, 1.0)
    if variance < 1e-20:
        return Outcome(None, None)
    t = float(estimate / np.sqrt(variance))
    return Outcome(t, float(2 * stats.t.sf(abs(t), freedom)))
