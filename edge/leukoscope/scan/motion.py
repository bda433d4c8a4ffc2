"""Moving so that backlash does not matter, and never beyond the limits."""

import math

import numpy as np

from leukoscope.errors import LimitError
from leukoscope.hardware.protocols import Limits, Position, Stage
from leukoscope.scan.frames import FrameGrabber, Shot
from leukoscope.vision.image import Floats

_BACKLASH_MARGIN = 1.1
_IN_PLUS = np.ones(3)


def run_up_um(backlash: Position) -> Floats:
    """How far each axis must travel in + to be sure that it has taken up its slack."""
    run_up: Floats = _BACKLASH_MARGIN * np.array(backlash)
    return run_up


def approach(start: Position, target: Position, backlash: Position, limits: Limits) -> list[Position]:
    """Waypoints that reach the target in + on every axis, from a start that was reached so too."""
    travel = np.array(target) - start
    run_up = np.where(travel < 0, run_up_um(backlash), 0)
    if not run_up.any():
        return [target]
    # X and Y save the end of their way for the last leg, so that another axis's run-up costs little time.
    saved = np.clip(travel, 0, run_up.max()) * (1, 1, 0)
    return [Position(*np.maximum(target - run_up - saved, limits.low).tolist()), target]


class Mover:
    """Takes the stage to a place and a frame there. Other work fits between `begin` and `shoot`."""

    def __init__(self, grabber: FrameGrabber, stage: Stage, limits: Limits) -> None:
        self._grabber, self._stage, self._limits = grabber, stage, limits
        self._clock, self._geometry = grabber.microscope.clock, grabber.microscope.geometry
        self.target = stage.position()
        if (np.array(self.target) < limits.low).any() or (np.array(self.target) > limits.high).any():
            raise LimitError("the stage stands outside its limits; load the slide again")
        low = np.minimum(limits.low + run_up_um(self._geometry.backlash), limits.high)
        self.reach = Limits(Position(*low.tolist()), limits.high)
        """Where targets may lie: the limits, less room for a run-up."""
        self.stands = self.target
        """Where the last move ends. A sweep goes on past its target."""
        self._slack_taken_up = False
        self._rest_s: float | None = None

    def begin(self, target: Position, signs: Floats = _IN_PLUS) -> None:
        """Set off for the target, or for the nearest place within reach, to arrive in these directions."""
        # Until the first move, any axis may have slack: treat each as if it came from beyond.
        start = signs * self.stands if self._slack_taken_up else np.full(3, np.inf)
        self.target = self.stands = Position(*np.clip(target, *self.reach).tolist())
        self._slack_taken_up = True
        low, high = np.sort(signs * np.array(self._limits), axis=0)
        mirrored = approach(
            Position(*start),
            Position(*signs * self.target),
            self._geometry.backlash,
            Limits(Position(*low), Position(*high)),
        )
        self._start([signs * waypoint for waypoint in mirrored], signs, math.inf)

    def glide(self, through: Position, end: Position, signs: Floats, um_per_s: float) -> None:
        """Go on in the directions of the last move, at a steady speed. Both places must be within reach."""
        self.target, self.stands = through, end
        self._start([np.array(end)], signs, um_per_s)

    def wait(self) -> None:
        """Block until at rest, and raise if the last move failed."""
        self._stage.wait()

    def _start(self, places: list[Floats], signs: Floats, um_per_s: float) -> None:
        # A slide that arrives in minus trails the motors by the backlash.
        slack = np.where(signs < 0, self._geometry.backlash, 0)
        self.wait()
        self._rest_s = None
        self._grabber.check_cancel()
        self._stage.begin_move([Position(*(place - slack).tolist()) for place in places], um_per_s)
        # A request that came just before the move began found nothing to stop.
        self._grabber.check_cancel()

    def notice_rest(self) -> None:
        """Call this between pieces of other work, so that they also overlap the settling."""
        if self._rest_s is None and not self._stage.is_moving():
            self._rest_s = self._clock.now_s()

    def shoot(self) -> Shot:
        """Wait for the stage to arrive and settle, and take a frame."""
        self._stage.wait()
        now_s = self._clock.now_s()
        at_rest_s = 0.0 if self._rest_s is None else now_s - self._rest_s
        self._clock.sleep(max(self._geometry.settle_s - at_rest_s, 0.0))
        return self._grabber.take(self.target.z_um)

    def shoot_at(self, z_um: float) -> Shot:
        """A frame of the same field from another height."""
        self.begin(self.target._replace(z_um=z_um))
        return self.shoot()
