"""A stage on a board that runs GRBL 1.1.

Each axis counts away from the end that it homes to ($23), so Z grows towards the slide on a machine whose Z
homes away from it. Step sizes, speeds and accelerations are read from the board.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event

from leukoscope.config.stages import GrblSettings
from leukoscope.errors import HardwareError, LimitError
from leukoscope.hardware.grbl_replies import (
    Point,
    Status,
    parse_banner,
    parse_fault,
    parse_setting,
    parse_status,
)
from leukoscope.hardware.ramp import Ramp
from leukoscope.hardware.serial_link import SerialLink
from leukoscope.hardware.stepper_stage import BRAKING_S, Z_ENDSTOP_OPEN, Steps, part_way, whole_steps

_STATUS, _HOLD, _RESET = b"?", b"!", b"\x18"
_STATUS_EVERY_S = 0.2
_LISTEN_S = 0.01
_QUIET_S = 0.05
_MM_PER_INCH = 25.4

_IDLE_DELAY, _REVERSED_MOTORS, _INCHES, _SOFT_LIMITS = 1, 3, 13, 20
_HOMING, _HOMING_SIDES, _HOMING_FEED, _HOMING_SEEK, _PULL_OFF = 22, 23, 24, 25, 27
_STEPS_PER_MM, _MAX_RATE, _ACCELERATION, _TRAVEL = 100, 110, 120, 130
_HOLD_FOR_EVER = 255


class Grbl:
    """`Motors` on a GRBL board."""

    def __init__(self, settings: GrblSettings) -> None:
        self._timeout_s = settings.timeout_s
        self._link = SerialLink(settings.port, settings.timeout_s)
        self._work_offset: Point | None = None
        self._home: Steps = (0, 0, 0)
        self._estimate: Callable[[], Steps] | None = None
        self._asleep = self._homed = False
        with self._link.closing_on_failure():
            self._greet()
            self._board = self._read_settings()
            self.can_home = bool(self._board[_HOMING])
            x, y, z = (1000 / steps for steps in self._each_axis(_STEPS_PER_MM))
            self.um_per_step = (x, y, z)
            self.xy_um_per_s = 1000 * min(
                min(self._each_axis(_MAX_RATE)[:2]) / 60, min(self._each_axis(_ACCELERATION)[:2]) * BRAKING_S
            )
            self.board_settings = {
                f"${number}": self._board[number]
                for number in (_REVERSED_MOTORS, _HOMING, _HOMING_SIDES, _STEPS_PER_MM + 2)
            }
            self._steps = self._read_steps()
            self._locked = self._status().state == "Alarm"

    def steps(self) -> Steps:
        estimate = self._estimate
        return estimate() if estimate else self._steps

    def travel(self, target: Steps, cancel: Event, um_per_s: float) -> None:
        self._hear_pending()
        self._refuse_beyond_board_limits(target)
        self._unlock()
        start, ramp = self._steps, self._ramp_to(target, um_per_s)
        x, y, z = self._to_mm(target)
        with self._halting_on_failure():
            self._command(f"G21G90G94G53G1X{x:.4f}Y{y:.4f}Z{z:.4f}F{ramp.speed * 60:.1f}")
            started_s = time.monotonic()
            self._estimate = lambda: part_way(
                start, target, ramp.covered(time.monotonic() - started_s) / ramp.length
            )
            # `ok` only means queued. A dwell is answered once motion ends; any P above 0 would cost 50 ms.
            self._link.send(b"G4P0\n")
            if self._await_ok(1.5 * ramp.duration_s, cancel, heartbeat=True):
                self._confirm_arrival(target)
            else:
                self._abort()

    def home(self, cancel: Event) -> None:
        self._reset()
        self._homed = False
        # GRBL takes an open switch for one that it has just reached, and backs off it.
        if "Z" in self._status().open_inputs:
            raise HardwareError(Z_ENDSTOP_OPEN)
        with self._halting_on_failure():
            self._link.send(b"$H\n")
            # While it homes, GRBL heeds nothing but a reset.
            if self._await_ok(self._longest_homing_s(), cancel):
                self._home = (0, 0, 0)
                self._home, self._steps = self._read_steps(), (0, 0, 0)
                self._homed, self._locked = True, False
            else:
                self._reset()

    def release(self) -> None:
        """With $1 below 255 the board releases its motors by itself. At 255 it holds them, in an alarm too."""
        if self._board[_IDLE_DELAY] != _HOLD_FOR_EVER:
            return
        self._asleep = False
        try:
            self._asleep = self._status().state == "Sleep"
        finally:
            if not self._asleep:
                # After an endstop's alarm the board hears nothing but a reset. At rest, that loses no step.
                self._reset()
                self._command("$SLP")
                self._asleep = self._locked = True

    def close(self) -> None:
        self._link.close()

    def _longest_homing_s(self) -> float:
        """GRBL searches one and a half times each axis's travel, then backs off and touches again."""
        return 60 * sum(
            1.5 * travel_mm / min(rate, self._board[_HOMING_SEEK])
            + 7 * self._board[_PULL_OFF] / min(rate, self._board[_HOMING_FEED])
            for travel_mm, rate in zip(self._each_axis(_TRAVEL), self._each_axis(_MAX_RATE), strict=True)
        )

    def _unlock(self) -> None:
        """The board starts, and wakes, locked. What may move before homing is for the soft limits to say."""
        if self._asleep:
            self._reset()
        if self._locked:
            self._command("$X")
            self._locked = False

    def _refuse_beyond_board_limits(self, target: Steps) -> None:
        """Until it has homed, the board takes the place where it started for the end of its travel."""
        if self._board[_SOFT_LIMITS] and not self._homed and max(self._to_mm(target)) > 0:
            raise LimitError("until it has homed, the GRBL board's soft limits allow only the opposite move")

    def _greet(self) -> None:
        # Opening the port restarts most boards. Others must be asked to.
        version = self._await_banner()
        if version is None:
            self._link.send(_RESET)
            version = self._await_banner()
        if version is None:
            raise self._failure("sent no greeting; check its power, and that it runs GRBL 1.1 at 115200 baud")
        if not version.startswith("1.1"):
            raise self._failure(f"runs version {version}; flash GRBL 1.1")

    def _await_banner(self) -> str | None:
        deadline_s = time.monotonic() + 1.5 * self._timeout_s
        while (left_s := deadline_s - time.monotonic()) > 0:
            if version := parse_banner(self._link.read_line(left_s) or ""):
                return version
        return None

    def _reset(self) -> None:
        while self._link.read_line(0) is not None:
            pass
        self._link.send(_RESET)
        self._asleep = False
        if self._await_banner() is None:
            raise self._silent()
        # A board whose homing failed resets itself as well, and greets twice.
        deadline_s = time.monotonic() + self._timeout_s
        while self._link.read_line(_QUIET_S) is not None and time.monotonic() < deadline_s:
            pass

    def _read_settings(self) -> dict[int, float]:
        self._link.send(b"$$\n")
        board = {}
        for line in self._replies():
            if line == "ok":
                break
            if setting := parse_setting(line):
                board[setting[0]] = setting[1]
        rates = [
            first + axis for first in (_STEPS_PER_MM, _MAX_RATE, _ACCELERATION, _TRAVEL) for axis in range(3)
        ]
        rates += [_HOMING_FEED, _HOMING_SEEK]
        choices = [_IDLE_DELAY, _REVERSED_MOTORS, _INCHES, _SOFT_LIMITS, _HOMING, _HOMING_SIDES, _PULL_OFF]
        for number in choices + rates:
            if number not in board or (number in rates and board[number] <= 0):
                raise self._failure(f"has no usable setting ${number}")
        return board

    def _each_axis(self, first_setting: int) -> list[float]:
        return [self._board[first_setting + axis] for axis in range(3)]

    def _signed_steps_per_mm(self) -> list[float]:
        homes_low = int(self._board[_HOMING_SIDES])
        scales = self._each_axis(_STEPS_PER_MM)
        return [scale if homes_low >> axis & 1 else -scale for axis, scale in enumerate(scales)]

    def _to_mm(self, steps: Steps) -> list[float]:
        scales = self._signed_steps_per_mm()
        return [(step + home) / scale for step, home, scale in zip(steps, self._home, scales, strict=True)]

    def _ramp_to(self, target: Steps, um_per_s: float) -> Ramp:
        """The move in millimetres, as GRBL will plan it, at a speed from which it can stop in time."""
        legs = [abs(b - a) for a, b in zip(self._to_mm(self._steps), self._to_mm(target), strict=True)]
        length = math.hypot(*legs)

        def along_path(setting: int) -> float:
            return min(
                most * length / leg for most, leg in zip(self._each_axis(setting), legs, strict=True) if leg
            )

        acceleration = along_path(_ACCELERATION)
        speed = min(along_path(_MAX_RATE) / 60, acceleration * BRAKING_S, um_per_s / 1000)
        return Ramp(length, speed, acceleration)

    def _confirm_arrival(self, target: Steps) -> None:
        # A report's last digit is often coarser than a step.
        resolution_um = 2.54 if self._board[_INCHES] else 1.0
        for reported, wanted, size_um in zip(self._read_steps(), target, self.um_per_step, strict=True):
            if abs(reported - wanted) * size_um > resolution_um + size_um:
                raise self._failure("did not arrive where it was sent, so its position is lost")
        self._steps = target

    def _abort(self) -> None:
        """Halt and empty the queue. A reset keeps the position only once the hold is complete."""
        self._link.send(_HOLD)
        deadline_s = time.monotonic() + BRAKING_S + self._timeout_s
        while True:
            time.sleep(BRAKING_S)
            if self._status().state == "Hold:0":
                break
            if time.monotonic() > deadline_s:
                raise self._failure("did not come to rest")
        self._reset()
        self._steps = self._read_steps()

    @contextmanager
    def _halting_on_failure(self) -> Iterator[None]:
        try:
            yield
        except HardwareError:
            with suppress(HardwareError):
                self._reset()
            raise
        finally:
            self._estimate = None

    def _command(self, line: str) -> None:
        self._link.send(f"{line}\n".encode())
        next(reply for reply in self._replies() if reply == "ok")

    def _await_ok(self, expected_s: float, cancel: Event, *, heartbeat: bool = False) -> bool:
        """False if cancelled first. With `heartbeat`, a board that falls silent is noticed on the way."""
        started_s = asked_s = time.monotonic()
        unanswered = 0
        while not cancel.is_set():
            now_s = time.monotonic()
            if heartbeat and now_s - asked_s > _STATUS_EVERY_S:
                self._link.send(_STATUS)
                asked_s, unanswered = now_s, unanswered + 1
            line = self._hear(_LISTEN_S)
            if line == "ok":
                return True
            if line:
                unanswered = 0
            elif (unanswered - 1) * _STATUS_EVERY_S >= self._timeout_s:
                raise self._silent()
            elif now_s - started_s > expected_s + 2 * self._timeout_s:
                raise self._failure("did not finish its move in time; check its hold and door inputs")
        return False

    def _status(self) -> Status:
        self._hear_pending()
        self._link.send(_STATUS)
        return next(status for line in self._replies() if (status := parse_status(line)))

    def _read_steps(self) -> Steps:
        # The first report after a reset carries the work offset, so a board that reports WPos has sent one.
        status = self._status()
        if status.machine:
            point = list(status.machine)
        elif status.work and self._work_offset:
            point = [work + offset for work, offset in zip(status.work, self._work_offset, strict=True)]
        else:
            raise self._failure("reports no machine position; set $10=1")
        mm_per_unit = _MM_PER_INCH if self._board[_INCHES] else 1.0
        axes = zip(point, self._signed_steps_per_mm(), self._home, strict=True)
        return whole_steps([value * mm_per_unit * scale - home for value, scale, home in axes])

    def _replies(self) -> Iterator[str]:
        """Lines as they come, until the board has had its time to answer."""
        deadline_s = time.monotonic() + self._timeout_s
        while (left_s := deadline_s - time.monotonic()) > 0 and (line := self._hear(left_s)):
            yield line
        raise self._silent()

    def _hear_pending(self) -> None:
        while self._hear(0):
            pass

    def _hear(self, timeout_s: float) -> str | None:
        line = self._link.read_line(timeout_s)
        if line and (fault := parse_fault(line)):
            raise self._failure(fault)
        if line and (status := parse_status(line)):
            self._work_offset = status.work_offset or self._work_offset
        return line

    def _silent(self) -> HardwareError:
        return self._failure("stopped answering; check the cable and its power")

    def _failure(self, problem: str) -> HardwareError:
        return HardwareError(f"the GRBL board on {self._link.port} {problem}")
