"""Two classical tests' arithmetic, without SciPy."""

from math import lgamma

import numpy as np


def fisher_p(seen: int, total: int, other_seen: int, other_total: int) -> float:
    """Fisher's exact two-sided probability of two counts as unlike as these, were both of one blood."""

    def log_ways(hits: int, cells: int) -> float:
        return -lgamma(hits + 1) - lgamma(cells - hits + 1)

    both = seen + other_seen
    splits = range(max(0, both - other_total), min(both, total) + 1)
    logs = np.array([log_ways(hits, total) + log_ways(both - hits, other_total) for hits in splits])
    chances = np.exp(logs - logs.max())
    observed = chances[splits.index(seen)]
    return float(chances[chances <= observed * (1 + 1e-9)].sum() / chances.sum())


def student_t95(degrees: int) -> float:
    """The multiple of a standard error that spans a two-sided 95% interval."""
    # With t = √degrees · tan(angle), the density is a power of the cosine over a finite range.
    edges = np.linspace(0, np.pi / 2, 20_001)
    mass = np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (degrees - 1))
    return float(np.sqrt(degrees) * np.tan(np.interp(0.95 * mass[-1], mass, edges[1:])))
