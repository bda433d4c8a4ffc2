"""Where the red cells lie: an endless carpet that never repeats, and takes no memory."""

from collections.abc import Callable
from functools import cache

import cv2
import numpy as np

from leukoscope.simulator.brush import UM_PER_PX
from leukoscope.simulator.drawn import draw_platelet, draw_red_cell
from leukoscope.vision.image import Floats, Image

Thickness = Callable[[Floats, Floats], Floats]
"""Layers of red cells at each x and y. In one full layer they just touch."""

_TILE_UM = 400
_SPACING_UM = 7.2
_LAYERS = 4
_RED_SHAPES = 61
_PLATELET_SHAPES = 3


@cache
def _tile() -> Floats:
    """Places at least `_SPACING_UM` apart, also across the joins when the tile is repeated."""
    px_per_um = 2
    side = _TILE_UM * px_per_um
    reach = round(_SPACING_UM * px_per_um)
    taken = np.zeros((side, side), np.uint8)
    places = []
    for x, y in np.random.default_rng(0).integers(side, size=(60_000, 2)).tolist():
        if not taken[y, x]:
            places.append((x, y))
            for across in (-side, 0, side):
                for down in (-side, 0, side):
                    cv2.circle(taken, (x + across, y + down), reach, 1, cv2.FILLED)
    places_um: Floats = np.array(places) / px_per_um
    return places_um


@cache
def _drawings() -> tuple[Image, ...]:
    rng = np.random.default_rng(0)
    painters = [draw_red_cell] * _RED_SHAPES + [draw_platelet] * _PLATELET_SHAPES
    return tuple(draw(rng) for draw in painters)


@cache
def small_cell_pictures(um_per_px: float) -> tuple[Image, ...]:
    """The red cells and platelets that `scatter` refers to: squares of one size, at this scale."""
    zoom = UM_PER_PX / um_per_px
    method = cv2.INTER_AREA if zoom < 0.7 else cv2.INTER_CUBIC
    return tuple(cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=method) for image in _drawings())


def scatter(seed: int, low: Floats, high: Floats, thickness: Thickness) -> tuple[Floats, Floats]:
    """The places (n × 2, in µm) and picture numbers of the red cells and platelets in a box."""
    places, pictures = [np.empty((0, 2))], [np.empty(0, int)]
    corners = np.array([low, high, (low[0], high[1]), (high[0], low[1])])
    deepest = float(thickness(corners[:, 0], corners[:, 1]).max())
    for layer in range(min(_LAYERS, int(deepest + 1.2))):
        origin = np.array([53.0, 97.0]) * layer
        first, last = (low - origin - 12) // _TILE_UM, (high - origin + 12) // _TILE_UM
        for column in range(int(first[0]), int(last[0]) + 1):
            for row in range(int(first[1]), int(last[1]) + 1):
                rng = np.random.default_rng([seed, layer, column % 2**32, row % 2**32])
                luck, picture = rng.random(len(_tile())), rng.integers(len(_drawings()), size=len(_tile()))
                points = _tile() + origin + _TILE_UM * np.array([column, row])
                near = np.flatnonzero(((points > low - 12) & (points < high + 12)).all(axis=1))
                kept = near[luck[near] < thickness(points[near, 0], points[near, 1]) - layer]
                places.append(points[kept])
                pictures.append(picture[kept])
    return _bend(np.concatenate(places), seed), np.concatenate(pictures)


def _bend(places: Floats, seed: int) -> Floats:
    """Warp the carpet gently, or registration would mistake one repeat of the tile for another."""
    across = places[:, ::-1]
    bent: Floats = (
        places
        + np.sin(across / 17)
        + 4 * np.sin(across / 43 + seed)
        + 7 * np.sin(across / 101 + places / 173 + 2 * seed)
    )
    return bent
