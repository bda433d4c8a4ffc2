"""Whether this microscope may image in motion, by comparing moving frames with a still one of the same field."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from leukoscope.config.rig import Config
from leukoscope.hardware.protocols import Position, TimedCamera
from leukoscope.scan.cancel import Cancel
from leukoscope.scan.focus_search import search_focus
from leukoscope.scan.frames import FrameGrabber, Shot
from leukoscope.scan.microscope import Microscope, Pace
from leukoscope.scan.motion import Mover
from leukoscope.scan.sweep import MOST_BLUR_UM, Sweeper
from leukoscope.vision.image import Floats
from leukoscope.vision.patch import resize
from leukoscope.vision.sharpness import texture

# Frames lose this share of their rows. Beyond it, the fields that a scan needs grow faster than it gains.
_MOST_STRETCH = 0.08
_FIRST_LAG_S = 0.03
_CHECK_S = 0.1  # a stopped stage also waits while its frame's focus is checked
_TRIALS = 3

_LEAST_DETAIL_SHARE = 0.65
_MOST_MISPLACED_UM = 4.0
_MOST_SCALE_ERROR = 0.015
_MOST_BENT_UM = 0.6

_STRIPS = 9
_STRIP_UM = 8.0
_SIDE_UM = 20.0
_MATCH_UM_PER_PX = 0.42
_LEAST_MATCH = 0.6


class NoPaceError(Exception):
    """Scans must stop at each field, for the reason given. The calibration is otherwise sound."""


class _Comparison(NamedTuple):
    ahead_um: float
    """How far past the still frame's place the moving one was taken."""
    stretch: float
    bent_um: float
    detail_share: float


def measure_pace(microscope: Microscope, config: Config, tell: Callable[[str], None]) -> Pace:
    """Raises NoPaceError unless moving frames are sharp, true to scale and in place, and save time."""
    camera, geometry = microscope.camera, microscope.geometry
    if microscope.stage is None or microscope.limits is None:
        raise NoPaceError("the stage is moved by hand")
    if config.stage.driver == "gpio":
        raise NoPaceError("steps that the Pi times itself are uneven while it analyses")
    if not isinstance(camera, TimedCamera):
        raise NoPaceError("the camera does not say when its frames were taken")
    height, width = camera.capture().shape[:2]
    if height > width:
        raise NoPaceError("the frame is higher than it is wide")
    height_um, (_, period_s) = height * geometry.um_per_px, camera.last_frame_s()
    top_speed = min(microscope.xy_um_per_s, MOST_BLUR_UM / camera.exposure_s)
    step_um = height_um - config.scan.overlap_um
    stopping_s = step_um / microscope.xy_um_per_s + geometry.settle_s + 1.5 * period_s + _CHECK_S
    if step_um / top_speed >= stopping_s:
        raise NoPaceError(
            f"an exposure of {1e6 * camera.exposure_s:.0f} µs allows no useful speed; more light would"
        )

    tell("Comparing frames taken in motion with a still one.")
    grabber = FrameGrabber(microscope, Cancel(), lambda _: None)
    probe = _Probe(Mover(grabber, microscope.stage, microscope.limits), grabber, step_um, config)
    # No sensor takes longer than a frame's period to read out.
    pace = probe.refined(Pace(min(top_speed, _MOST_STRETCH * height_um / period_s), _FIRST_LAG_S, 0.0))
    speed = min(top_speed, pace.um_per_s * _MOST_STRETCH / max(abs(pace.stretch), 1e-6))
    if step_um / speed >= stopping_s:
        raise NoPaceError("the sensor reads out too slowly for a useful speed")
    pace = probe.refined(Pace(speed, pace.lag_s, pace.stretch * speed / pace.um_per_s))
    trials = [comparison for _ in range(_TRIALS) for comparison in probe.there_and_back(pace)]
    microscope.stage.wait()
    _refuse_poor(trials)
    return replace(pace, detail_share=min(float(np.mean([trial.detail_share for trial in trials])), 1.0))


def _refuse_poor(trials: list[_Comparison]) -> None:
    misplaced_um, scale_error, bent_um, _ = np.abs(trials).max(axis=0)
    if (detail_share := min(trial.detail_share for trial in trials)) < _LEAST_DETAIL_SHARE:
        raise NoPaceError(f"moving frames keep only {detail_share:.0%} of the fine detail; the stage shakes")
    if max(trial.detail_share for trial in trials) > 1 / _LEAST_DETAIL_SHARE:
        raise NoPaceError(
            "the still frame was softer than the moving ones, so proves nothing; raise stage.settle_s"
        )
    if bent_um > _MOST_BENT_UM or scale_error > _MOST_SCALE_ERROR:
        raise NoPaceError("moving frames are distorted; the stage shakes, or its speed is uneven")
    if misplaced_um > _MOST_MISPLACED_UM:
        raise NoPaceError(f"moving frames lie up to {misplaced_um:.0f} µm out of place; the timing varies")


class _Probe:
    """Sweeps through the field in view from a field away, with the moves that a scan makes."""

    def __init__(self, mover: Mover, grabber: FrameGrabber, step_um: float, config: Config) -> None:
        self._mover, self._grabber = mover, grabber
        self._step = np.append(step_um * grabber.microscope.geometry.turn[:, 1], 0)
        self._still, depth_um = mover.shoot_at(mover.target.z_um), config.scan.depth_of_field_um
        if not self._still.crispness:
            found = search_focus(mover, self._still, depth_um, depth_um)
            if found is None or not found.shot.crispness:
                raise NoPaceError("no sharp field was found to compare moving frames with")
            self._still = found.shot
        self._place, self._depth_um = mover.target, depth_um

    def refined(self, pace: Pace) -> Pace:
        """The pace, less the errors of lag and stretch that it shows."""
        down, up = self.there_and_back(pace)
        return replace(
            pace,
            lag_s=pace.lag_s - (down.ahead_um + up.ahead_um) / 2 / pace.um_per_s,
            stretch=pace.stretch + (down.stretch + up.stretch) / 2,
        )

    def there_and_back(self, pace: Pace) -> list[_Comparison]:
        """One moving frame in each direction."""
        sweeper, comparisons = Sweeper(self._mover, self._grabber, pace, self._depth_um), []
        for sense in (1, -1):
            self._mover.begin(Position(*(self._place - 0.7 * sense * self._step).tolist()))
            if not sweeper.begin(self._place, downwards=sense > 0):
                self._mover.wait()
                raise NoPaceError("the field in view is too near the stage's limits to try")
            shot, _ = sweeper.shoot()
            self._mover.wait()
            comparisons.append(_compare(self._still, shot, sense))
        return comparisons


def _compare(still: Shot, moving: Shot, sense: int) -> _Comparison:
    """Find strips of the moving frame in the still one. Their places should lie on a line."""
    zoom = min(still.um_per_px / _MATCH_UM_PER_PX, 1.0)
    width, height = (round(side * zoom) for side in still.size_px)
    px_um = still.size_um[1] / height
    whole, moved = (resize(cv2.extractChannel(shot.kept, 1), width, height) for shot in (still, moving))
    rows, side = round(_STRIP_UM / px_um), round(_SIDE_UM / px_um)
    found = []
    for top in np.linspace(0.1 * height, 0.9 * height - rows, _STRIPS).astype(int).tolist():
        scores = cv2.matchTemplate(whole, moved[top : top + rows, side:-side], cv2.TM_CCOEFF_NORMED)
        _, best, _, (column, row) = cv2.minMaxLoc(scores)
        if best >= _LEAST_MATCH and 0 < row < len(scores) - 1:
            found.append((top + (rows - height) / 2, column - side, row - top))
    if len(found) <= _STRIPS / 2:
        raise NoPaceError("moving frames could not be matched with a still one; the stage shakes, or is late")
    places: Floats = px_um * np.array(found)
    (shear, stretch), (_, down_um) = line = np.polyfit(places[:, 0], places[:, 1:], 1)
    bent_um = np.abs(places[:, 1:] - np.vander(places[:, 0], 2) @ line).max() + abs(shear) * _STRIP_UM
    seen, usual = (
        texture(shot.kept[len(shot.kept) // 10 : -len(shot.kept) // 10], shot.um_per_px)
        for shot in (moving, still)
    )
    return _Comparison(
        sense * float(down_um),
        sense * float(stretch),
        float(bent_um),
        float(seen.detail.mean() / usual.detail.mean()),
    )
