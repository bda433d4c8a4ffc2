"""The mechanics between the motors and the slide."""

import threading
from collections import deque

import numpy as np

from leukoscope.hardware.protocols import Clock, Position
from leukoscope.simulator.faults import Fault

_TRAIL_POINTS = 2000


class Carriage:
    """Follows the motors through their backlash. After a move in +, the slide is where the motors say."""

    def __init__(
        self, backlash: Position, faults: set[Fault], rng: np.random.Generator, clock: Clock
    ) -> None:
        self._clock = clock
        self._backlash = np.array(backlash)
        self._faults = faults
        self._lock = threading.Lock()
        self._counted = np.zeros(3)
        self._shafts = np.zeros(3)
        self._slide = self._backlash * rng.random(3)
        self._trail = deque([(clock.now_s(), *self._slide)], _TRAIL_POINTS)
        self.highest_z_um = 0.0

    def drive(self, motors: Position, at_s: float | None = None) -> None:
        """Say where the motors are now, or were. Call this at least at each reversal and at the end of each move."""
        at_s = self._clock.now_s() if at_s is None else at_s
        turning = [Fault.STALLED_MOTOR not in self._faults] * 2 + [Fault.STALLED_FOCUS not in self._faults]
        with self._lock:
            self._shafts += (np.array(motors) - self._counted) * turning
            self._counted = np.array(motors, float)
            self._slide = np.clip(self._slide, self._shafts, self._shafts + self._backlash)
            self._trail.append((at_s, *self._slide))
            self.highest_z_um = max(self.highest_z_um, motors.z_um)

    def lose_steps(self, x_um: float, y_um: float, z_um: float = 0.0) -> None:
        """Leave the slide this far behind where the motors believe it is."""
        with self._lock:
            self._shafts -= (x_um, y_um, z_um)
            self._slide -= (x_um, y_um, z_um)

    def position_at(self, at_s: float) -> Position:
        """Where the slide was a short while ago."""
        with self._lock:
            times_s, *axes = np.array(self._trail).T
        return Position(*(float(np.interp(at_s, times_s, axis)) for axis in axes))

    def position(self) -> Position:
        """Where the slide really is, from the motors' zero."""
        with self._lock:
            return Position(*self._slide.tolist())
