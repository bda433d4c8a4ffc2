"""A stage whose moves take the time that a rig's would."""

import math
import threading
from collections import deque
from collections.abc import Sequence

from leukoscope.errors import HardwareError, MoveCancelledError
from leukoscope.hardware.protocols import Clock, Position
from leukoscope.simulator.carriage import Carriage
from leukoscope.simulator.faults import Fault
from leukoscope.simulator.rigs import Rig

_POLL_S = 0.02
_FAILURES = {
    Fault.UNPLUGGED: "the simulated stage does not answer: its cable is unplugged",
    Fault.BOARD_RESET: "the simulated stage's board was reset, so its position is lost",
    Fault.ENDSTOP: "the simulated stage ran into an endstop",
}


def leg_seconds(rig: Rig, start: Position, end: Position) -> float:
    """The time from rest to rest. The axes run together, and the slowest sets the pace."""
    xy_um = max(abs(end.x_um - start.x_um), abs(end.y_um - start.y_um))
    if xy_um > rig.xy_um_per_s**2 / rig.xy_um_per_s2:
        xy_s = xy_um / rig.xy_um_per_s + rig.xy_um_per_s / rig.xy_um_per_s2
    else:
        xy_s = 2 * math.sqrt(xy_um / rig.xy_um_per_s2)
    return max(xy_s, abs(end.z_um - start.z_um) / rig.z_um_per_s)


class VirtualStage:
    """Comes to rest at every waypoint. It has no thread: each call first catches up with the clock."""

    def __init__(self, rig: Rig, carriage: Carriage, clock: Clock, faults: set[Fault]) -> None:
        self._rig, self._carriage, self._clock, self._faults = rig, carriage, clock, faults
        self._lock = threading.RLock()
        self._position = Position(0.0, 0.0, 0.0)
        self._position_s = -math.inf
        self._arrivals: deque[tuple[float, Position]] = deque()
        self._failure: HardwareError | None = None
        self.holding = False
        """Whether the coils are powered."""

    def position(self) -> Position:
        """The motors' count now."""
        with self._lock:
            self._catch_up()
            return self._position

    def begin_move(self, waypoints: Sequence[Position]) -> None:
        """Lay out the move's timetable."""
        with self._lock:
            if self.is_moving():
                raise HardwareError("the stage is still moving")
            self._failure, self.holding = None, True
            self._position_s = arrival_s = self._clock.now_s()
            for start, end in zip([self._position, *waypoints], waypoints, strict=False):
                arrival_s += leg_seconds(self._rig, start, end)
                self._arrivals.append((arrival_s, end))

    def is_moving(self) -> bool:
        """Whether a waypoint is still ahead."""
        with self._lock:
            self._catch_up()
            return bool(self._arrivals)

    def is_shaking(self) -> bool:
        """Whether the slide is moving, or has yet to settle."""
        with self._lock:
            return self.is_moving() or self._clock.now_s() + 1e-9 < self._position_s + self._rig.settle_s

    def wait(self) -> None:
        """Let time pass until the stage is at rest."""
        while True:
            with self._lock:
                if not self.is_moving():
                    failure, self._failure = self._failure, None
                    break
                left_s = self._arrivals[-1][0] - self._clock.now_s()
            self._clock.sleep(min(max(left_s, 1e-9), _POLL_S))
        if failure:
            raise failure

    def stop(self) -> None:
        """Halt on the spot."""
        with self._lock:
            if self.is_moving():
                self._halt(MoveCancelledError("the move was cancelled"))

    def release(self) -> None:
        """Unpower the coils."""
        self.holding = False

    def close(self) -> None:
        """Stop and release."""
        self.stop()
        self.release()

    def _halt(self, failure: HardwareError) -> None:
        self._arrivals.clear()
        self._failure = failure

    def _catch_up(self) -> None:
        for fault, message in _FAILURES.items():
            if self._arrivals and fault in self._faults:
                self._halt(HardwareError(message))
        now_s = self._clock.now_s()
        while self._arrivals and self._arrivals[0][0] <= now_s:
            self._position_s, self._position = self._arrivals.popleft()
            self._carriage.drive(self._position)
        if self._arrivals:
            arrival_s, goal = self._arrivals[0]
            share = (now_s - self._position_s) / (arrival_s - self._position_s)
            self._position = Position(
                *(a + share * (b - a) for a, b in zip(self._position, goal, strict=True))
            )
            self._position_s = now_s
            self._carriage.drive(self._position)
