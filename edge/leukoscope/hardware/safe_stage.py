"""Soft limits, between any stage and everything that moves it."""

import math
from collections.abc import Sequence

from leukoscope.errors import HardwareError, LimitError
from leukoscope.hardware.protocols import Limits, Position, Stage


class NotReadyError(HardwareError):
    """The stage is sound, but must first be homed, loaded or confirmed."""


class SafeStage:
    """A stage that refuses to leave its limits, and to move at all while it has none.

    Legs are straight and the limits are a box, so checking the waypoints checks the whole path. A stage
    that stands outside its limits may stay there or come closer.
    """

    def __init__(self, stage: Stage, limits: Limits | None) -> None:
        self._stage = stage
        self._limits = limits

    @property
    def limits(self) -> Limits:
        """The box in force."""
        if self._limits is None:
            raise NotReadyError("the stage does not know where it is; home it first")
        return self._limits

    @limits.setter
    def limits(self, limits: Limits) -> None:
        self._limits = limits

    def forget_limits(self) -> None:
        """Refuse every move until limits are set again."""
        self._limits = None

    def begin_move(self, waypoints: Sequence[Position], um_per_s: float = math.inf) -> None:
        """Start the move if every waypoint is allowed; otherwise raise LimitError and stay."""
        limits = self.limits
        previous = self._stage.position()
        for waypoint in waypoints:
            for axis, start, end, low, high in zip("XYZ", previous, waypoint, *limits, strict=True):
                if not math.isfinite(end) or not min(low, start) <= end <= max(high, start):
                    raise LimitError(
                        f"{axis} = {end:.1f} µm is outside the soft limits, {low:.1f} to {high:.1f} µm"
                    )
            previous = waypoint
        self._stage.begin_move(waypoints, um_per_s)

    def position(self) -> Position:
        return self._stage.position()

    def is_moving(self) -> bool:
        return self._stage.is_moving()

    def wait(self) -> None:
        self._stage.wait()

    def stop(self) -> None:
        self._stage.stop()

    def release(self) -> None:
        self._stage.release()

    def close(self) -> None:
        self._stage.close()
