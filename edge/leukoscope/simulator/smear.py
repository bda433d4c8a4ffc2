"""A virtual blood film: a thick end at low X, a monolayer around X = 0, and a feathered edge at high X."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from leukoscope.domain.classes import is_white_cell
from leukoscope.errors import InputError
from leukoscope.simulator.drawn import DrawnCells
from leukoscope.simulator.optics import Mount
from leukoscope.simulator.sprite import CellSource, Sprite
from leukoscope.vision.image import Floats

MONOLAYER = (0.4, 1.5)
"""The least and the most layers of red cells that count as monolayer: they cover 20% and 65% of a field."""

_PROFILE_X_UM = (-5500, -2600, 2600, 4400)
_PROFILE_LAYERS = (4.0, 1.3, 0.4, 0.0)
_TILE_UM = 500.0


@dataclass(frozen=True)
class TrueCell:
    """A nucleated cell as the simulator knows it."""

    x_um: float
    y_um: float
    label: str
    key: int
    """Its key in the smear's source of cells."""


class Smear:
    """A seeded film. `mix` gives each class's share, in any unit; `thickness` makes the film uniform."""

    def __init__(
        self,
        seed: int = 0,
        white_cells_per_mm2: float = 15.0,
        mix: Mapping[str, float] | None = None,
        cells: CellSource | None = None,
        thickness: float | None = None,
        mount: Mount = "mounted",
    ) -> None:
        self.seed, self.mount = seed, mount
        self.source = cells or DrawnCells()
        self._uniform = thickness
        self._mix = dict(mix or self.source.mix)
        if lacking := sorted(set(self._mix) - self.source.labels):
            raise InputError(f"the smear has no cells of class {', '.join(lacking)} to draw on")
        white_share = sum(share for label, share in self._mix.items() if is_white_cell(label))
        if not white_share:
            raise InputError("the smear needs at least one class of white cell")
        self._per_tile = white_cells_per_mm2 * (_TILE_UM / 1000) ** 2 * sum(self._mix.values()) / white_share
        self._tiles: dict[tuple[int, int], list[TrueCell]] = {}
        self._sprite = lru_cache(maxsize=128)(self.source.sprite)

    def thickness(self, x_um: Floats, y_um: Floats) -> Floats:
        """Layers of red cells. The zones bow like a tongue, and their borders wander."""
        if self._uniform is not None:
            return np.full(np.shape(x_um), self._uniform)
        along = x_um + y_um**2 / 30_000 + 120 * np.sin(y_um / 330 + self.seed)
        layers: Floats = np.interp(along, _PROFILE_X_UM, _PROFILE_LAYERS)
        return layers

    def layers_at(self, x_um: float, y_um: float) -> float:
        """The thickness at one place."""
        return float(self.thickness(np.array(x_um), np.array(y_um)))

    def cells_within(self, low: Floats, high: Floats) -> list[TrueCell]:
        """The nucleated cells whose centres lie in a box."""
        columns, rows = (
            range(math.floor(low[axis] / _TILE_UM), math.floor(high[axis] / _TILE_UM) + 1) for axis in (0, 1)
        )
        return [
            cell
            for column in columns
            for row in rows
            for cell in self._tile(column, row)
            if low[0] <= cell.x_um <= high[0] and low[1] <= cell.y_um <= high[1]
        ]

    def sprite(self, cell: TrueCell) -> Sprite:
        """A cell's picture."""
        return self._sprite(cell.label, cell.key)

    def _tile(self, column: int, row: int) -> list[TrueCell]:
        if (column, row) not in self._tiles:
            self._tiles[column, row] = self._sow(column, row)
        return self._tiles[column, row]

    def _sow(self, column: int, row: int) -> list[TrueCell]:
        rng = np.random.default_rng([self.seed, column % 2**32, row % 2**32])
        corner = _TILE_UM * np.array([column, row])
        layers = self.layers_at(*(corner + _TILE_UM / 2))
        # White cells are evenly spread over the monolayer, and follow the red cells outside it.
        wanted = rng.poisson(self._per_tile * layers / float(np.clip(layers, *MONOLAYER)))
        spacing = self.source.spacing_um
        shares = np.array(list(self._mix.values())) / sum(self._mix.values())
        cells: list[TrueCell] = []
        for x, y in (corner + rng.uniform(spacing / 2, _TILE_UM - spacing / 2, (20 * wanted, 2))).tolist():
            if len(cells) == wanted:
                break
            if all(math.hypot(x - other.x_um, y - other.y_um) >= spacing for other in cells):
                label = str(rng.choice(list(self._mix), p=shares))
                cells.append(TrueCell(x, y, label, self.source.pick(label, rng)))
        return cells
