"""Whether one model's answers are worse than another's on the same cells."""

import math
from collections import Counter

import numpy as np
from numpy.typing import NDArray

_SIGNIFICANCE = 0.05
_LEAST_FALL = 0.02
_FEWEST_TO_LOSE = 5
_LEAST_KEPT_SHARE = 0.65


def is_worse(right: NDArray[np.bool_], right_before: NDArray[np.bool_]) -> bool:
    """Whether accuracy fell by over two points, and by more than chance explains (a one-sided sign test)."""
    lost, gained = int((right_before & ~right).sum()), int((right & ~right_before).sum())
    chance = sum(math.comb(lost + gained, count) for count in range(gained + 1)) / (1 << lost + gained)
    return lost - gained > _LEAST_FALL * len(right) and chance < _SIGNIFICANCE


def lost_classes(truth: NDArray[np.str_], before: NDArray[np.str_], after: NDArray[np.str_]) -> list[str]:
    """A few words on each class whose recall fell by over a third."""
    lost = []
    for label in np.unique(truth).tolist():
        known, kept = ((answers[truth == label] == label) for answers in (before, after))
        if known.sum() >= _FEWEST_TO_LOSE and kept.sum() < _LEAST_KEPT_SHARE * known.sum():
            ((instead, _),) = Counter(after[truth == label][~kept].tolist()).most_common(1)
            lost.append(
                f"{label} falls from {known.mean():.0%} right to {kept.mean():.0%}, mostly to {instead}"
            )
    return lost
