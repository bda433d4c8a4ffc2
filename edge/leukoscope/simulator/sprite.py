"""One cell's picture, ready to be laid on a slide."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from leukoscope.vision.image import Floats, Image


@dataclass(frozen=True)
class Sprite:
    """A square picture as seen in focus, with the cell in its centre and bare glass at `WHITE`."""

    image: Image
    opacity: Floats
    um_per_px: float
    clear_um: float
    """The slide's own red cells keep their centres this far away."""


class CellSource(Protocol):
    """Where a smear's nucleated cells come from."""

    @property
    def labels(self) -> frozenset[str]:
        """The classes on offer."""

    @property
    def mix(self) -> Mapping[str, float]:
        """Each class's share, in any unit, of a smear that asks for no other."""

    @property
    def spacing_um(self) -> float:
        """The least distance between two cells' centres."""

    def pick(self, label: str, rng: np.random.Generator) -> int:
        """Choose a cell of this class, and return the key to it."""

    def sprite(self, label: str, key: int) -> Sprite:
        """The picture of a chosen cell; always the same for one key."""
