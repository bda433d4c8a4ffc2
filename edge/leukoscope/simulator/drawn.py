"""Blood cells drawn from nothing, in the colours of a May-Grünwald–Giemsa stain.

Each function paints one class and returns the cell's outline. They are caricatures: good for testing a scan,
and no evidence of how well real cells are classified.
"""

from collections.abc import Callable

import numpy as np

from leukoscope.simulator.brush import UM_PER_PX, Brush, Colour, cover, rim
from leukoscope.simulator.sprite import Sprite
from leukoscope.vision.image import Floats, Image

NORMAL_BLOOD = {"neutrophil": 58.0, "lymphocyte": 30.0, "monocyte": 7.0, "eosinophil": 4.0, "basophil": 1.0}

_DARK_CHROMATIN = (156, 36, 74)
_PURPLE_GRANULES = (168, 80, 125)


def _cytoplasm(brush: Brush, body: Floats, colour: Colour, mottling: float, edge: float = 0.2) -> None:
    texture = mottling * (brush.mottle(0.2) + 0.6 * brush.mottle(0.7))
    brush.stain(body, colour, 1 + texture + edge * rim(body, 0.6))


def _nucleus(brush: Brush, shape: Floats, colour: Colour, clumping: float, grain_um: float = 0.25) -> None:
    shape = shape + 0.1 * brush.mottle(0.7)
    chromatin = clumping * (brush.mottle(grain_um) + 0.5 * brush.mottle(0.6))
    brush.stain(shape, colour, 0.96 + np.minimum(chromatin, 0.25) + 0.3 * rim(shape, 0.35))


def _neutrophil(brush: Brush) -> Floats:
    body = brush.blob(brush.between(6.0, 7.2), stretch=brush.between(1, 1.06))
    _cytoplasm(brush, body, (206, 172, 196), 0.13)
    brush.stain(brush.grains(body - 0.2, 0.15, brush.between(1.0, 1.7)), (182, 118, 158))
    lobes = int(brush.between(3, 5))
    widths = [
        brush.between(1.6, 2.1) if i % 2 == 0 else brush.between(0.3, 1.0) for i in range(2 * lobes - 1)
    ]
    span = lobes * brush.between(1.0, 1.15)
    _nucleus(brush, brush.arc(brush.between(3.0, 3.6), span, widths, at=-0.4), _DARK_CHROMATIN, 0.15)
    return body


def _eosinophil(brush: Brush) -> Floats:
    body = brush.blob(brush.between(6.2, 7.2), stretch=brush.between(1, 1.06))
    _cytoplasm(brush, body, (172, 124, 178), 0.12)
    brush.stain(brush.grains(body, 0.22, 0.1), (152, 88, 160))
    widths = [brush.between(2.2, 2.7), brush.between(0.4, 1.1), brush.between(2.2, 2.7)]
    _nucleus(brush, brush.arc(3.2, brush.between(2.0, 2.8), widths), (160, 44, 80), 0.15)
    return body


def _basophil(brush: Brush) -> Floats:
    body = brush.blob(brush.between(5.3, 6.5), wobble=0.03)
    _cytoplasm(brush, body, (196, 132, 170), 0.25)
    _nucleus(brush, brush.arc(2.0, brush.between(2, 3.5), [2.6, 2.0, 2.6]), (164, 54, 92), 0.15)
    brush.stain(brush.grains(body + 0.25, 0.25, brush.between(0.0, 0.4)), (148, 22, 62))
    return body


def _lymphocyte(brush: Brush) -> Floats:
    radius, margin = brush.between(3.9, 4.7), brush.between(0.5, 1.2)
    body = brush.blob(radius + margin, wobble=0.035)
    _cytoplasm(brush, body, (204, 146, 146), 0.12, edge=0.7)
    nucleus = brush.blob(radius, at=0.7 * margin, wobble=0.03)
    _nucleus(brush, np.minimum(nucleus, body - 0.1), (154, 36, 78), 0.11)
    return body


def _monocyte(brush: Brush) -> Floats:
    body = brush.blob(brush.between(7.2, 8.4), stretch=brush.between(1, 1.08), wobble=0.045)
    _cytoplasm(brush, body, (200, 140, 150), 0.17, edge=0.35)
    brush.stain(brush.grains(body - 0.6, 0.45, 2.1), (225, 205, 210))
    widths = [brush.between(2.9, 3.5), brush.between(2.6, 3.3), brush.between(2.9, 3.6)]
    nucleus = brush.arc(3.3, brush.between(2.3, 3.3), widths, at=-0.6)
    _nucleus(brush, np.minimum(nucleus, body - 0.4), (166, 58, 100), 0.16, grain_um=0.2)
    return body


def _immature_granulocyte(brush: Brush) -> Floats:
    body = brush.blob(brush.between(7.0, 8.4), stretch=brush.between(1, 1.06))
    _cytoplasm(brush, body, (204, 158, 182), 0.15)
    brush.stain(brush.grains(body - 0.1, 0.17, brush.between(0.5, 1.2)), _PURPLE_GRANULES)
    nucleus = brush.arc(3.4, brush.between(0.7, 1.4), [3.3, brush.between(3.3, 4.0), 3.3], at=-0.8)
    _nucleus(brush, np.minimum(nucleus, body - 0.4), (162, 44, 88), 0.15, grain_um=0.2)
    return body


def _blast(brush: Brush) -> Floats:
    radius = brush.between(7.0, 8.4)
    body = brush.blob(radius, stretch=brush.between(1, 1.1), wobble=0.04)
    _cytoplasm(brush, body, (198, 128, 134), 0.07, edge=0.9)
    nucleus = np.minimum(brush.blob(radius - 1.2, at=0.7, wobble=0.04), body - 0.25)
    _nucleus(brush, nucleus, (168, 66, 118), 0.06, grain_um=0.16)
    for _ in range(2):
        place = complex(brush.between(-2.5, 3.5), brush.between(-3, 3))
        brush.stain(brush.blob(brush.between(0.7, 1.2), at=place), (182, 96, 128), edge_um=0.9)
    return body


def _smudge(brush: Brush) -> Floats:
    body = brush.blob(brush.between(5.2, 6.8), stretch=brush.between(1.05, 1.25), wobble=0.16)
    body = body + 0.25 * brush.mottle(0.5)
    strength = 0.95 + 0.1 * brush.mottle(0.2) + 0.13 * brush.mottle(1.2)
    brush.stain(body, (174, 82, 138), strength, edge_um=0.6)
    return body


def _erythroblast(brush: Brush) -> Floats:
    body = brush.blob(brush.between(4.3, 5.3), wobble=0.04)
    _cytoplasm(brush, body, (198, 146, 158), 0.04, edge=0)
    nucleus = brush.blob(brush.between(2.6, 3.2), at=brush.between(0, 1.2))
    _nucleus(brush, nucleus, (147, 26, 58), 0.1)
    return body


def _platelet(brush: Brush) -> Floats:
    body = brush.blob(brush.between(1.0, 1.9), wobble=0.08)
    _cytoplasm(brush, body, (208, 160, 172), 0.15)
    brush.stain(brush.grains(body - 0.35, 0.18, -0.2), (178, 76, 124))
    return body


_PAINTERS: dict[str, Callable[[Brush], Floats]] = {
    "neutrophil": _neutrophil,
    "lymphocyte": _lymphocyte,
    "monocyte": _monocyte,
    "eosinophil": _eosinophil,
    "basophil": _basophil,
    "immature_granulocyte": _immature_granulocyte,
    "blast": _blast,
    "smudge": _smudge,
    "erythroblast": _erythroblast,
    "platelet": _platelet,
}
SMALL_CELL_UM = 10.0


def draw_red_cell(rng: np.random.Generator) -> Image:
    """A red cell with its pale centre, on a square of bare glass."""
    brush = Brush(SMALL_CELL_UM, rng)
    body = brush.blob(float(np.clip(rng.normal(3.7, 0.2), 3.2, 4.1)), stretch=brush.between(1, 1.07))
    centre = brush.blob(brush.between(0.9, 1.7), at=brush.between(0, 0.4), stretch=brush.between(0.85, 1.2))
    pallor = brush.between(0.45, 0.85) / (1 + np.exp(-centre / 0.35))
    strength = brush.between(0.88, 1.15) * (1 - pallor - 0.25 * rim(body, 0.4) + 0.02 * brush.mottle(0.4))
    brush.stain(body, (192, 160, 194), strength)
    return brush.picture()


def draw_platelet(rng: np.random.Generator) -> Image:
    """A platelet, on a square as large as a red cell's."""
    brush = Brush(SMALL_CELL_UM, rng)
    _platelet(brush)
    return brush.picture()


class DrawnCells:
    """A source of cells that needs no images."""

    labels = frozenset(_PAINTERS)
    mix = NORMAL_BLOOD
    spacing_um = 16.0

    def pick(self, label: str, rng: np.random.Generator) -> int:
        """The key is the seed of the drawing."""
        return int(rng.integers(2**62))

    def sprite(self, label: str, key: int) -> Sprite:
        """Draw the cell."""
        brush = Brush(24.0, np.random.default_rng(key))
        body = _PAINTERS[label](brush)
        radius_um = UM_PER_PX * float(np.sqrt((body > 0).sum() / np.pi))
        return Sprite(brush.picture(), cover(body + 0.3), UM_PER_PX, clear_um=radius_um + 2.8)
