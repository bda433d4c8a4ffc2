"""Exact binomial confidence limits, without SciPy."""

from functools import lru_cache

import numpy as np

_TAIL = 0.025


@lru_cache(maxsize=4096)
def interval95_percent(seen: int, total: int) -> tuple[float, float]:
    """Clopper–Pearson limits for a share of `seen` in `total`. They cover sampling only."""
    return 100 * _lower_limit(seen, total), 100 * (1 - _lower_limit(total - seen, total))


def printed_interval95(seen: int, total: int) -> tuple[float, float]:
    """The same, to one decimal."""
    low, high = interval95_percent(seen, total)
    return round(low, 1), round(high, 1)


def _lower_limit(seen: int, total: int) -> float:
    """The share at which `seen` or more would turn up with probability `_TAIL`."""
    if seen == 0:
        return 0.0
    log_factorial = np.concatenate([[0.0], np.cumsum(np.log(np.arange(1, total + 1)))])
    hits = np.arange(seen, total + 1)
    log_ways = log_factorial[total] - log_factorial[hits] - log_factorial[total - hits]
    low, high = 0.0, seen / total
    for _ in range(30):
        share = (low + high) / 2
        tail = np.exp(log_ways + hits * np.log(share) + (total - hits) * np.log1p(-share)).sum()
        low, high = (share, high) if tail < _TAIL else (low, share)
    return low
