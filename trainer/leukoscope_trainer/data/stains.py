"""Maps between the stains of real microscopes, with which a cell of one can be shown as another's."""

import numpy as np

from leukoscope.vision.image import Floats
from leukoscope.vision.patch import centre_crop
from leukoscope.vision.stain import Restaining, palette
from leukoscope_trainer.data.cells import MADE, Cells

_POWERS = (0.6, 0.7, 0.85, 1.0, 1.2, 1.4, 1.7)
_MAPS_PER_SITE = 300
_CELLS_PER_PALETTE = 150
_LOOSE_RIDGE = 1.5e-3


def fit_restaining(shades: Floats, wanted: Floats, ridge: float) -> Restaining:
    """The map that takes one list of optical densities nearest to another."""

    def with_power(power: float) -> Restaining:
        raised = shades**power
        # Two dyes leave one direction of colour almost unseen; the ridge lets that one pass unchanged.
        keep = ridge * len(raised) * np.eye(3)
        mix = np.linalg.solve(raised.T @ raised + keep, raised.T @ wanted + keep)
        return Restaining(power, tuple(mix.ravel().round(4).tolist()))

    return min(map(with_power, _POWERS), key=lambda fit: ((fit.densities(shades) - wanted) ** 2).sum())


def restainings_by_site(cells: Cells, rng: np.random.Generator) -> dict[str, list[Restaining]]:
    """For each site, maps to the others' stains. Like is matched with like, so that a class keeps its own colours."""
    real = cells.where(cells.groups != MADE)
    palettes = {}
    for site, label in sorted(set(zip(real.sites.tolist(), real.labels.tolist(), strict=True))):
        members = rng.permutation(np.flatnonzero((real.sites == site) & (real.labels == label)))
        palettes[site, label] = np.array(
            [palette(centre_crop(real.patches[index])) for index in members[:_CELLS_PER_PALETTE]]
        )

    def draw(own: Floats, other: Floats) -> Restaining:
        # Halfway to one cell's palette gives the spread between slides without that cell's accidents.
        wanted = (other.mean(axis=0) + other[rng.integers(len(other))]) / 2
        return fit_restaining(own.mean(axis=0), wanted, _LOOSE_RIDGE)

    maps = {}
    for site in np.unique(real.sites).tolist():
        pairs = [
            (palettes[site, label], theirs)
            for (other, label), theirs in palettes.items()
            if other != site and (site, label) in palettes
        ]
        maps[site] = [draw(*pairs[rng.integers(len(pairs))]) for _ in range(_MAPS_PER_SITE if pairs else 0)]
    return maps
