"""A stage whose moves take the time that a rig's would."""

import math
import threading
from collections import deque
from collections.abc import Sequence

from leukoscope.errors import HardwareError, MoveCancelledError
from leukoscope.hardware.protocols import Clock, Position
from leukoscope.hardware.ramp import Ramp
from leukoscope.simulator.carriage import Carriage
from leukoscope.simulator.faults import Fault
from leukoscope.simulator.rigs import Rig

_POLL_S = 0.02
_RAMP_PIECES = 12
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


def _timetable(rig: Rig, start: Position, end: Position, um_per_s: float) -> list[tuple[float, Position]]:
    """When one leg passes each point, from its start. A frame may be taken on a paced leg, so its ramps are drawn."""
    least_s, length_um = leg_seconds(rig, start, end), math.dist(start, end)
    if math.isinf(um_per_s) or not length_um:
        return [(least_s, end)]
    ramp = Ramp(length_um, um_per_s, min(rig.xy_um_per_s2, 1e9))
    ramp_s, slower = ramp.speed_at(length_um / 2) / ramp.acceleration, max(least_s / ramp.duration_s, 1)
    rising_s = [ramp_s * piece / _RAMP_PIECES for piece in range(1, _RAMP_PIECES + 1)]
    times_s = [*rising_s, *(ramp.duration_s - at_s for at_s in reversed(rising_s))]
    on_the_way = [(slower * at_s, _part_way(start, end, ramp.covered(at_s) / length_um)) for at_s in times_s]
    return [*on_the_way, (slower * ramp.duration_s, end)]


def _part_way(start: Position, end: Position, share: float) -> Position:
    return Position(*(a + share * (b - a) for a, b in zip(start, end, strict=True)))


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

    def begin_move(self, waypoints: Sequence[Position], um_per_s: float = math.inf) -> None:
        """Lay out the move's timetable."""
        with self._lock:
            if self.is_moving():
                raise HardwareError("the stage is still moving")
            self._failure, self.holding = None, True
            self._position_s = arrival_s = self._clock.now_s()
            self._carriage.drive(self._position, arrival_s)
            for start, end in zip([self._position, *waypoints], waypoints, strict=False):
                for after_s, place in _timetable(self._rig, start, end, um_per_s):
                    self._arrivals.append((arrival_s + after_s, place))
                arrival_s = self._arrivals[-1][0]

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
            self._carriage.drive(self._position, self._position_s)
        if self._arrivals:
            arrival_s, goal = self._arrivals[0]
            share = (now_s - self._position_s) / (arrival_s - self._position_s)
            self._position, self._position_s = _part_way(self._position, goal, share), now_s
            self._carriage.drive(self._position, now_s)
