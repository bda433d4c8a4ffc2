"""Finding focus from nothing. Z only ever goes where `Mover` lets it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from leukoscope.scan.focus_curve import FocusCurve, peak_um
from leukoscope.scan.frames import Shot
from leukoscope.scan.motion import Mover
from leukoscope.vision.image import Floats
from leukoscope.vision.sharpness import Texture, has_edges

# Steps are in depths of field.
_COARSE_STEP = 8.0
_SWEEP_STEP = 14.0
_FINE_STEP = 0.5
# These are in fine steps. A dry smear has a lesser peak of detail, up to three depths of field short of the true one.
_CLEARANCE = 6
_RUN = 8
_FINE_REACH = 32

_FAINTEST_SMEAR = 0.3
_LEAST_PEAK = 1.5
_FALLEN_SHARE = 0.9


class Found(NamedTuple):
    """A frame from the height at which its middle is sharpest, and what the sweep taught."""

    shot: Shot
    curve: FocusCurve


def search_focus(mover: Mover, first: Shot, depth_um: float, range_um: float) -> Found | None:
    """Search around the height of the first frame. It ends in focus, or gives None if no peak lies within reach."""
    range_um = max(range_um, _COARSE_STEP * depth_um)
    low = max(first.z_um - range_um, mover.reach.low.z_um)
    high = min(first.z_um + range_um, mover.reach.high.z_um)
    contrasts = {first.z_um: first.contrast}

    def dullness(z_um: float) -> float:
        if z_um not in contrasts:
            contrasts[z_um] = mover.shoot_at(z_um).contrast
        return 1 / max(contrasts[z_um], 1e-6)

    # Both ways are tried, since a dry smear's contrast has a dip just short of focus.
    around = np.clip(first.z_um + _COARSE_STEP * depth_um * np.array([0, 1, -1]), low, high).tolist()
    near_um = _descend(dullness, min(around, key=dullness), _COARSE_STEP * depth_um, low, high)
    if max(contrasts.values()) < _FAINTEST_SMEAR:
        # Far from focus the slope can be lost in noise, so look at the whole range before giving up.
        for z_um in np.linspace(low, high, math.ceil((high - low) / _SWEEP_STEP / depth_um) + 1).tolist():
            if dullness(z_um) < 1 / _FAINTEST_SMEAR:
                break
        else:
            return None
        near_um = _descend(dullness, z_um, _COARSE_STEP * depth_um, low, high)
    if max(contrasts.values()) < _LEAST_PEAK * min(contrasts.values()):
        return None  # Z makes no difference to the picture, and noise alone could make a peak of a blur
    # A peak at the very end of the range must still be seen from both sides.
    room_um = _COARSE_STEP * depth_um
    low, high = max(low - room_um, mover.reach.low.z_um), min(high + room_um, mover.reach.high.z_um)
    found = _sweep(mover, near_um, depth_um, low, high)
    return found if found and has_edges(found.shot.contrast, max(contrasts.values())) else None


def _sweep(mover: Mover, near_um: float, depth_um: float, low: float, high: float) -> Found | None:
    """Take frames in fine steps until the sharpest stands clear on both sides."""
    step_um = _FINE_STEP * depth_um
    lowest = max(math.ceil((low - near_um) / step_um), -_FINE_REACH)
    highest = min(math.floor((high - near_um) / step_um), _FINE_REACH)
    sharpnesses: dict[int, float] = {}
    textures: dict[float, Texture] = {}
    below = above = np.empty(0, bool)
    # Runs go upwards, which is free of backlash.
    run = range(max(-_RUN, lowest), min(0, highest) + 1)
    while run:
        for step in run:
            shot = mover.shoot_at(near_um + step * step_um)
            sharpnesses[step], textures[shot.z_um] = shot.sharpness, shot.texture
        bottom, top = min(sharpnesses), max(sharpnesses)
        values = np.array([sharpnesses[step] for step in range(bottom, top + 1)])
        peak = int(values.argmax())
        fallen = values < _FALLEN_SHARE * values[peak]
        below, above = fallen[:peak], fallen[peak + 1 :]
        run = _next_run(bottom, top, below, above, range(lowest, highest + 1))
    if not (below.any() and above.any()):
        return None
    sweep = dict(sorted(textures.items()))
    best = mover.shoot_at(peak_um(np.array(list(sweep)), values))
    if min(len(below), len(above)) < _CLEARANCE and not best.crispness:
        return None  # a limit of Z cut the sweep short, and this is only the lesser peak
    return Found(best, FocusCurve(sweep, best.z_um, depth_um))


def _next_run(bottom: int, top: int, below: Floats, above: Floats, reach: range) -> range:
    """The steps to take next, given which of those on each side of the sharpest are clearly less sharp."""
    up = range(top + 1, min(top + 2, reach.stop))
    down = range(max(bottom - (_CLEARANCE - len(below) if below.any() else _RUN), reach.start), bottom)
    if up and len(above) < _CLEARANCE:
        return up
    return down or (range(0) if above.any() else up)


def _descend(cost: Callable[[float], float], start: float, step: float, low: float, high: float) -> float:
    """Walk downhill in whole steps, and return where the cost is likely to be least."""

    def height(steps: int) -> float:
        return min(max(start + steps * step, low), high)

    best = 0
    for direction in (1, -1):
        while cost(height(best)) > cost(height(best + direction)):
            best += direction
    heights = np.array([height(best + steps) for steps in (-1, 0, 1)])
    costs = [cost(z_um) for z_um in heights.tolist()]
    if np.diff(heights).min() < step / 20 or max(costs) == costs[1]:
        return float(heights[1])
    curvature, slope, _ = np.polyfit(heights - heights[1], costs, 2).tolist()
    return float(heights[1] - slope / (2 * curvature))
