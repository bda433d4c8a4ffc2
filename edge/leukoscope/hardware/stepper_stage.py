"""What all motorised stages share: micrometres over whole steps, and moves in the background."""

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
from contextlib import suppress
from threading import Event
from typing import Protocol

from leukoscope.errors import HardwareError, LimitError, MoveCancelledError
from leukoscope.hardware.protocols import Position

BRAKING_S = 0.12
"""The longest that a driver may keep moving once it sees a cancel; the rest of 200 ms is for the link."""

Z_ENDSTOP_OPEN = "the Z endstop is open before homing; check its wire, or turn Z off it by hand"
"""No driver homes then: a cut wire reads the same, and the way off this endstop leads into the slide."""

_HALT_TIMEOUT_S = 1.0

Steps = tuple[int, int, int]


def whole_steps(values: Sequence[float]) -> Steps:
    """X, Y and Z, each rounded to the nearest step."""
    x, y, z = values
    return round(x), round(y), round(z)


def part_way(start: Steps, end: Steps, share: float) -> Steps:
    """A point on the straight line between two others."""
    return whole_steps([a + (b - a) * min(share, 1.0) for a, b in zip(start, end, strict=True)])


def step_rate(start: Steps, end: Steps, um_per_step: Sequence[float], um_per_s: float) -> float:
    """The steps a second, of the motor with the most to take, that give this speed along the line."""
    legs = [abs(b - a) for a, b in zip(start, end, strict=True)]
    length_um = math.hypot(*(leg * size for leg, size in zip(legs, um_per_step, strict=True)))
    return um_per_s * max(legs) / length_um if length_um else math.inf


class Motors(Protocol):
    """Three motors. The calls block; only `steps` is used while another is under way."""

    @property
    def um_per_step(self) -> tuple[float, float, float]:
        """The step along X, Y and Z."""

    @property
    def xy_um_per_s(self) -> float:
        """The top speed of the slower of X and Y."""

    @property
    def can_home(self) -> bool:
        """Whether there are endstops to home on."""

    @property
    def board_settings(self) -> Mapping[str, float]:
        """What the board itself stores that decides which way Z runs, and how far."""

    def steps(self) -> Steps:
        """Where the motors are. Z grows towards the slide."""

    def travel(self, target: Steps, cancel: Event, um_per_s: float) -> None:
        """Go straight there, no faster than this, or halt early once `cancel` is set. A LimitError moves nothing."""

    def home(self, cancel: Event) -> None:
        """Find the endstops and count from there, or halt early once `cancel` is set."""

    def release(self) -> None:
        """Switch the coils off until the next move."""

    def close(self) -> None:
        """Let go of the port or pins."""


class StepperStage:
    """A `Stage` and its `Homing`, over any motors.

    After a fault the position is unknown, so every call repeats that fault until homing succeeds.
    """

    def __init__(self, motors: Motors) -> None:
        self._motors = motors
        self._worker = futures.ThreadPoolExecutor(1, "stage")
        self._move: futures.Future[None] | None = None
        self._cancel = Event()
        self._fault: str | None = None
        self._closed = False
        self.homed = False

    def position(self) -> Position:
        self._refuse_after_fault()
        sizes = self._motors.um_per_step
        return Position(*(steps * size for steps, size in zip(self._motors.steps(), sizes, strict=True)))

    def begin_move(self, waypoints: Sequence[Position], um_per_s: float = math.inf) -> None:
        self._refuse_after_fault()
        targets = [self._to_steps(waypoint) for waypoint in waypoints]

        def follow(cancel: Event) -> None:
            for target in targets:
                if not cancel.is_set() and target != self._motors.steps():
                    self._motors.travel(target, cancel, um_per_s)

        self._start(follow)

    def home(self) -> None:
        """See `Homing`."""

        def find_home(cancel: Event) -> None:
            self.homed = False
            self._motors.home(cancel)
            if not cancel.is_set():
                self.homed, self._fault = True, None

        self._start(find_home)
        self.wait()

    def is_moving(self) -> bool:
        move = self._move
        return move is not None and not move.done()

    def wait(self) -> None:
        if move := self._move:
            try:
                futures.wait([move])
            except BaseException:
                # Ctrl-C or SIGTERM: nobody is waiting for the move any more.
                self.stop()
                raise
            self._move = None
            move.result()

    def stop(self) -> None:
        self._cancel.set()
        if move := self._move:
            futures.wait([move], _HALT_TIMEOUT_S)

    def release(self) -> None:
        self._refuse_unless_at_rest()
        if self._fault:
            # Worth a try, but a second failure must not take the place of the one that explains it.
            with suppress(HardwareError):
                self._motors.release()
        else:
            self._guarded(self._motors.release)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._cancel.set()
            self._worker.shutdown()
            self._motors.close()

    def _to_steps(self, position: Position) -> Steps:
        x, y, z = (um / size for um, size in zip(position, self._motors.um_per_step, strict=True))
        # Rounding Z to the nearest step could carry it past its limit.
        return round(x), round(y), math.floor(z + 1e-6)

    def _start(self, motion: Callable[[Event], None]) -> None:
        self._refuse_unless_at_rest()
        cancel = self._cancel = Event()

        def run() -> None:
            self._guarded(lambda: motion(cancel))
            if cancel.is_set():
                raise MoveCancelledError("the move was cancelled")

        self._move = self._worker.submit(run)

    def _guarded(self, action: Callable[[], None]) -> None:
        try:
            action()
        except LimitError:
            raise
        except Exception as error:
            self.homed = False
            self._fault = str(error) if isinstance(error, HardwareError) else f"the stage failed: {error!r}"
            raise HardwareError(self._fault) from error

    def _refuse_after_fault(self) -> None:
        if self._fault:
            raise HardwareError(self._fault)

    def _refuse_unless_at_rest(self) -> None:
        if self._closed:
            raise HardwareError("the stage is closed")
        if self.is_moving():
            raise HardwareError("the stage is still moving")
