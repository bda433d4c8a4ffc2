"""Finding focus from nothing. Z only ever goes where `Mover` lets it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from leukoscope.scan.motion import Mover
from leukoscope.scan.shutter import Shot
from leukoscope.vision.sharpness import has_edges

# Steps are in depths of field.
_COARSE_STEP = 8.0
_SWEEP_STEP = 14.0
_FINE_STEP = 1.5
_FINE_REACH = 8.0
_FAINTEST_SMEAR = 0.3
_LEAST_RISE = 0.04
_LEAST_PEAK = 1.5


class Valley(NamedTuple):
    """A cost near its minimum: `floor + curvature × (z − z_um)²`."""

    z_um: float
    floor: float
    curvature: float


class Found(NamedTuple):
    """The valley of softness around focus, and the frame taken nearest to its bottom."""

    valley: Valley
    shot: Shot


def search_focus(mover: Mover, first: Shot, depth_um: float, range_um: float) -> Found | None:
    """Search around the height of the first frame. None if no peak of sharpness lies within reach."""
    range_um = max(range_um, _COARSE_STEP * depth_um)
    low = max(first.z_um - range_um, mover.reach.low.z_um)
    high = min(first.z_um + range_um, mover.reach.high.z_um)
    sharpnesses = {first.z_um: first.sharpness}

    def dullness(z_um: float) -> float:
        if z_um not in sharpnesses:
            sharpnesses[z_um] = mover.shoot_at(z_um).sharpness
        return 1 / max(sharpnesses[z_um], 1e-6)

    def sharpest_um() -> float:
        return max(sharpnesses, key=sharpnesses.__getitem__)

    coarse = _descend(dullness, first.z_um, _COARSE_STEP * depth_um, low, high)
    if sharpnesses[sharpest_um()] < _FAINTEST_SMEAR:
        # Far from focus the slope can be lost in noise, so look at the whole range before giving up.
        for z_um in np.linspace(low, high, math.ceil((high - low) / _SWEEP_STEP / depth_um) + 1).tolist():
            if dullness(z_um) < 1 / _FAINTEST_SMEAR:
                break
        else:
            return None
        coarse = _descend(dullness, sharpest_um(), _COARSE_STEP * depth_um, low, high)
    if max(sharpnesses.values()) < _LEAST_PEAK * min(sharpnesses.values()):
        return None  # Z makes no difference to the picture, and noise alone could make a valley of a blur
    found = _refine(mover, coarse.z_um if coarse else sharpest_um(), depth_um)
    return found if found and has_edges(found.shot.sharpness, sharpnesses[sharpest_um()]) else None


def _refine(mover: Mover, near_um: float, depth_um: float) -> Found | None:
    low = max(near_um - _FINE_REACH * depth_um, mover.reach.low.z_um)
    high = min(near_um + _FINE_REACH * depth_um, mover.reach.high.z_um)
    shots: dict[float, Shot] = {}

    def softness(z_um: float) -> float:
        if z_um not in shots:
            shots[z_um] = mover.shoot_at(z_um)
        return shots[z_um].softness

    # From below, since each step upwards is free of backlash.
    step_um = _FINE_STEP * depth_um
    valley = _descend(softness, max(near_um - step_um, low), step_um, low, high)
    if valley is None:
        return None
    return Found(valley, shots[min(shots, key=lambda z_um: abs(z_um - valley.z_um))])


def _descend(
    cost: Callable[[float], float], start: float, step: float, low: float, high: float
) -> Valley | None:
    """Walk downhill in whole steps. None if the walk ends at a bound, or on ground too flat to trust."""

    def height(steps: int) -> float:
        return min(max(start + steps * step, low), high)

    best = 0
    for direction in (1, -1):
        while cost(height(best)) > cost(height(best + direction)):
            best += direction
    heights = np.array([height(best + steps) for steps in (-1, 0, 1)])
    costs = [cost(z_um) for z_um in heights.tolist()]
    if np.diff(heights).min() < step / 20 or not (1 + _LEAST_RISE) * costs[1] < max(costs) < math.inf:
        return None
    curvature, slope, level = np.polyfit(heights - heights[1], costs, 2).tolist()
    shift = -slope / (2 * curvature)
    return Valley(float(heights[1]) + shift, level - curvature * shift**2, curvature)
