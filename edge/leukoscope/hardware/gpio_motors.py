"""Stepper motors timed from Python on the Pi's header: step/dir drivers, or 28BYJ-48s on ULN2003 boards."""

import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Event
from typing import Any

from leukoscope.config.stages import GpioAxis, GpioStageSettings
from leukoscope.errors import HardwareError
from leukoscope.hardware.gpio_pins import PinFactory, claiming_pins
from leukoscope.hardware.protocols import Clock
from leukoscope.hardware.ramp import Ramp
from leukoscope.hardware.stepper_stage import (
    BRAKING_S,
    Z_ENDSTOP_OPEN,
    Steps,
    part_way,
    step_rate,
    whole_steps,
)

_HALF_STEPS = ("1000", "1100", "0100", "0110", "0010", "0011", "0001", "1001")
_WAKE_S = 0.005
_TOUCH_SPEED_SHARE = 0.2
_NAMES = "XYZ"
_MOST_CATCHING_UP = 0.25
"""Of one period."""
_PACE_MEMORY = 0.95
_THREAD_TURN_S = 0.0001


def _next_step_s(due_s: float, stepped_s: float, period_s: float) -> float:
    """When to step next, after a step that was due at one time and taken at another.

    Every sleep overshoots a little, so periods count from when a step was due. A pause is never made up:
    that would be a burst, in which a motor loses steps.
    """
    late_s = stepped_s - due_s
    made_up_s = min(late_s, _MOST_CATCHING_UP * period_s) if late_s < period_s else 0.0
    return stepped_s + period_s - made_up_s


@contextmanager
def _short_thread_turns() -> Iterator[None]:
    """Python lets the thread that analyses a field run for 5 ms at a stretch, which is several steps."""
    usual_s = sys.getswitchinterval()
    sys.setswitchinterval(_THREAD_TURN_S)
    try:
        yield
    finally:
        sys.setswitchinterval(usual_s)


class _StepDirMotor:
    def __init__(self, step: Any, direction: Any) -> None:
        self._step, self._direction = step, direction
        self._forward: bool | None = None

    def step(self, forward: bool) -> None:
        # One gpiozero call outlasts the 2 µs that the slowest driver needs, so nothing waits here.
        if forward != self._forward:
            self._direction.value = self._forward = forward
        self._step.on()
        self._step.off()

    def energise(self, on: bool) -> None:
        """The drivers share one enable pin, which is not this motor's to switch."""


class _CoilMotor:
    def __init__(self, coils: list[Any]) -> None:
        self._coils = coils
        self._phase = 0

    def step(self, forward: bool) -> None:
        self._phase = (self._phase + (1 if forward else -1)) % len(_HALF_STEPS)
        self.energise(True)

    def energise(self, on: bool) -> None:
        for coil, level in zip(self._coils, _HALF_STEPS[self._phase], strict=True):
            coil.value = on and level == "1"


class GpioMotors:
    """`Motors` on GPIO pins. Each endstop sits at the low end of its axis, normally closed to ground."""

    def __init__(self, settings: GpioStageSettings, factory: PinFactory, clock: Clock) -> None:
        self._settings, self._clock = settings, clock
        self.um_per_step = (settings.x.um_per_step, settings.y.um_per_step, settings.z.um_per_step)
        self.can_home = settings.z.endstop_pin is not None
        self.board_settings: dict[str, float] = {}
        self._speed = min(settings.steps_per_s, settings.steps_per_s2 * BRAKING_S)
        self._planned_s = self._taken_s = 0.0
        self._steps: Steps = (0, 0, 0)
        self._energised = False
        with claiming_pins() as gpiozero, ExitStack() as pins:

            def output(pin: int | None, active_high: bool = True) -> Any:
                return pins.enter_context(
                    gpiozero.OutputDevice(pin, active_high=active_high, pin_factory=factory)
                )

            def motor(axis: GpioAxis) -> _StepDirMotor | _CoilMotor:
                if axis.coil_pins:
                    return _CoilMotor([output(pin) for pin in axis.coil_pins])
                return _StepDirMotor(output(axis.step_pin), output(axis.dir_pin))

            self._enable = output(settings.enable_pin, active_high=False) if settings.enable_pin else None
            self._motors = [motor(axis) for axis in settings.axes]
            self._endstops = [
                pins.enter_context(gpiozero.InputDevice(axis.endstop_pin, pull_up=True, pin_factory=factory))
                for axis in settings.axes
                if axis.endstop_pin
            ]
            self._pins = pins.pop_all()

    @property
    def xy_um_per_s(self) -> float:
        """As recent moves achieved it, which on a busy host is less than was asked."""
        pace = self._planned_s / self._taken_s if self._taken_s > self._planned_s else 1.0
        return pace * self._speed * min(self.um_per_step[:2])

    def steps(self) -> Steps:
        return self._steps

    def travel(self, target: Steps, cancel: Event, um_per_s: float) -> None:
        speed = min(self._speed, step_rate(self._steps, target, self.um_per_step, um_per_s))
        if (axis := self._run(target, speed, cancel)) is not None:
            raise HardwareError(
                f"the {_NAMES[axis]} endstop tripped, or its wire is cut; the position is lost"
            )

    def home(self, cancel: Event) -> None:
        if self._tripped(2):
            raise HardwareError(Z_ENDSTOP_OPEN)
        for axis in (2, 0, 1):
            self._home_axis(axis, cancel)
        self._steps = (0, 0, 0)

    def release(self) -> None:
        self._energise(False)

    def close(self) -> None:
        self.release()
        self._pins.close()

    def _home_axis(self, axis: int, cancel: Event) -> None:
        """Find the endstop at speed, then again slowly, which repeats better."""
        pull_off_um = self._settings.pull_off_um
        search_um = 1.1 * (self._settings.axes[axis].travel_um or 0)
        for reach_um, speed in (
            (search_um, self._speed),
            (2 * pull_off_um, self._speed * _TOUCH_SPEED_SHARE),
        ):
            if self._run(self._offset(axis, -reach_um), speed, cancel) is None and not cancel.is_set():
                raise HardwareError(f"homing found no {_NAMES[axis]} endstop within {reach_um:.0f} µm")
            self._run(self._offset(axis, pull_off_um), self._speed, cancel)
            if self._tripped(axis) and not cancel.is_set():
                raise HardwareError(f"the {_NAMES[axis]} endstop stays open; check the switch and its wire")

    def _offset(self, axis: int, distance_um: float) -> Steps:
        steps: list[float] = list(self._steps)
        steps[axis] += distance_um / self.um_per_step[axis]
        return whole_steps(steps)

    @_short_thread_turns()
    def _run(self, target: Steps, speed: float, cancel: Event) -> int | None:
        """Step towards the target. Returns the axis whose endstop was in the way, if one was."""
        start = self._steps
        length = max(abs(b - a) for a, b in zip(start, target, strict=True))
        ramp = Ramp(length, speed, self._settings.steps_per_s2)
        self._energise(True)
        started_s = stepped_s = due_s = self._clock.now_s()
        done, give_up_s = 0, math.inf
        while done < ramp.length and stepped_s < give_up_s:
            if cancel.is_set() and give_up_s == math.inf:
                braking = int(ramp.speed_at(done) ** 2 / (2 * ramp.acceleration))
                ramp = Ramp(min(length, done + braking), speed, ramp.acceleration)
                # A busy host steps more slowly than planned, and can then stop in fewer steps.
                give_up_s = self._clock.now_s() + BRAKING_S
                continue
            period_s = 1 / ramp.speed_at(done + 0.5)
            due_s = _next_step_s(due_s, stepped_s, period_s)
            done += 1
            there = part_way(start, target, done / length)
            self._clock.sleep(due_s - self._clock.now_s())
            if (blocked := self._step_to(there)) is not None:
                return blocked
            # Read after the pulse, since the thread may also be held up just before it.
            stepped_s = self._clock.now_s()
        self._planned_s = _PACE_MEMORY * self._planned_s + ramp.duration_s
        self._taken_s = _PACE_MEMORY * self._taken_s + stepped_s - started_s
        return None

    def _step_to(self, there: Steps) -> int | None:
        turns = [(axis, there[axis] > here) for axis, here in enumerate(self._steps) if there[axis] != here]
        for axis, forward in turns:
            if not forward and self._tripped(axis):
                return axis
        for axis, forward in turns:
            self._motors[axis].step(forward != self._settings.axes[axis].invert)
        self._steps = there
        return None

    def _tripped(self, axis: int) -> bool:
        return self.can_home and not self._endstops[axis].is_active

    def _energise(self, on: bool) -> None:
        if on != self._energised:
            self._energised = on
            if self._enable:
                self._enable.value = on
            for motor in self._motors:
                motor.energise(on)
            self._clock.sleep(_WAKE_S)
