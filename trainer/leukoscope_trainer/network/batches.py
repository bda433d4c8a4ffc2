"""Which cells the network sees, and how each is disguised."""

import numpy as np

from leukoscope.vision.image import Floats, Image
from leukoscope_trainer.data.augment import augment
from leukoscope_trainer.data.cells import MADE, Cells
from leukoscope_trainer.data.stains import restainings_by_site


class Batches:
    """Augmented crops of a training set."""

    def __init__(self, cells: Cells, seed: int) -> None:
        self._cells = cells
        self._restainings = restainings_by_site(cells, np.random.default_rng(seed))
        self._restainings[MADE] = [each for maps in self._restainings.values() for each in maps]
        self._neighbours = {
            site: () if site == MADE else cells.where(cells.sites == site).patches
            for site in self._restainings
        }
        # A class that one site has plenty of must not be learnt from that site alone; nor from one slide.
        self._shares = _crowding(cells.sites, cells.labels) ** -0.35
        crowding_of_slide = _crowding(cells.sites, cells.labels, cells.groups)
        self._shares /= np.where(cells.groups == MADE, 1, np.maximum(crowding_of_slide / 100, 1) ** 0.5)

    def epoch(self, difficulty: Floats, rng: np.random.Generator) -> Floats:
        """As many indices as there are cells. Those that the network often gets wrong come up to thrice as often."""
        weights = np.clip(difficulty, 0.12, 0.36) * self._shares
        ends = np.cumsum(weights) / weights.sum() * len(weights)
        return rng.permutation(np.searchsorted(ends[:-1], np.arange(len(weights)) + rng.random()))

    def crops(self, chosen: Floats, rng: np.random.Generator) -> Image:
        """One random view of each chosen cell."""
        cells = self._cells
        return np.stack(
            [
                augment(
                    cells.patches[index],
                    rng,
                    cells.surroundings,
                    self._neighbours[site],
                    self._restainings[site],
                )
                for index, site in zip(chosen, cells.sites[chosen], strict=True)
            ]
        )


def _crowding(*keys: Floats) -> Floats:
    """For each cell, how many share all its keys."""
    _, kind, counts = np.unique(np.column_stack(keys), axis=0, return_inverse=True, return_counts=True)
    crowding: Floats = counts[kind.ravel()].astype(float)
    return crowding
