"""The OpenFlexure motor board, firmware 0.4, 0.5 and 1.x, and the LED that it can drive."""

import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from threading import Event
from typing import TypeVar

from leukoscope.config.stages import SangaboardSettings
from leukoscope.errors import HardwareError
from leukoscope.hardware.serial_link import SerialLink
from leukoscope.hardware.stepper_stage import BRAKING_S, Steps, part_way, step_rate, whole_steps

_POLL_S = 0.02
_VERSION_TRIES = 6

Reply = TypeVar("Reply")


def parse_version(line: str) -> tuple[int, int] | None:
    """The major and minor version, if the line states them. Noise from a restart may come first."""
    match = re.search(r"(?:Sangaboard Firmware|OpenFlexure Motor Board) v(\d{1,3})\.(\d{1,3})", line)
    return (int(match[1]), int(match[2])) if match else None


def parse_position(line: str) -> Steps | None:
    """The three step counters, if the line holds exactly those."""
    match = re.fullmatch(r"(-?\d{1,10}) (-?\d{1,10}) (-?\d{1,10})", line, re.ASCII)
    return (int(match[1]), int(match[2]), int(match[3])) if match else None


class Sangaboard:
    """`Motors` on a Sangaboard. It has no endstops, and its saved counters mean nothing after a power cut."""

    can_home = False

    def __init__(self, settings: SangaboardSettings) -> None:
        self.um_per_step = settings.um_per_step
        self.xy_um_per_s = settings.steps_per_s * min(self.um_per_step[:2])
        self.board_settings: dict[str, float] = {}
        self._settings = settings
        self._one_query = threading.Lock()
        self._link = SerialLink(settings.port, settings.timeout_s)
        self._estimate: Callable[[], Steps] | None = None
        self._steps_per_s = 0.0
        with self._link.closing_on_failure():
            self._can_stop = self._greet() >= (1, 0)
            # The board remembers all three, so another program may have left them otherwise.
            self._set_rate(settings.steps_per_s)
            self.query("ramp_time 0", "done")
            if self._can_stop:
                self.query("blocking_moves false", "done")
            self._steps = self._read_steps()

    def steps(self) -> Steps:
        estimate = self._estimate
        return estimate() if estimate else self._steps

    def travel(self, target: Steps, cancel: Event, um_per_s: float) -> None:
        if self._read_steps() != self._steps:
            raise self._failure("was reset or moved by another program, so its position is lost")
        asked = step_rate(self._steps, target, self.um_per_step, um_per_s)
        self._set_rate(min(asked, self._settings.steps_per_s))
        if self._can_stop:
            self._travel_polling(target, cancel)
        else:
            self._travel_in_hops(target, cancel)

    def home(self, cancel: Event) -> None:
        raise self._failure("has no endstops to home on")

    def release(self) -> None:
        self.query("release", "done", "motors released")

    def close(self) -> None:
        self._link.close()

    def query(self, command: str, *expected: str) -> str:
        """Send a command and return its reply, which must begin with one of `expected` if any is given."""
        with self._one_query:
            while (stray := self._link.read_line(0)) is not None:
                self._refuse_restart(stray)
            self._link.send(f"{command}\n".encode())
            reply = self._link.read_line(self._settings.timeout_s)
        if reply is None:
            raise self._failure(f"did not answer `{command}`; check the cable and its power")
        self._refuse_restart(reply)
        if expected and not reply.startswith(expected):
            raise self._failure(f"answered {reply!r} to `{command}`")
        return reply

    def _set_rate(self, steps_per_s: float) -> None:
        if steps_per_s != self._steps_per_s:
            self.query(f"dt {round(1e6 / steps_per_s)}", "done")
            self._steps_per_s = steps_per_s

    def _greet(self) -> tuple[int, int]:
        # A board on USB restarts when the port opens, and hears nothing for about two seconds.
        for _ in range(_VERSION_TRIES):
            self._link.send(b"version\n")
            if version := self._skip_until(parse_version, self._settings.timeout_s / 3):
                break
        else:
            raise self._failure(
                "did not answer `version`; check its power and firmware. A v0.5 board needs the header "
                "UART switched on and the serial console off"
            )
        if not (0, 4) <= version < (2, 0):
            raise self._failure("has firmware {}.{}; flash 0.4, 0.5 or 1.x".format(*version))
        # Replies come in order, so this one follows any further answers to `version`.
        self._link.send(b"p?\n")
        self._skip_until(parse_position, self._settings.timeout_s)
        return version

    def _skip_until(self, parse: Callable[[str], Reply | None], timeout_s: float) -> Reply | None:
        deadline_s = time.monotonic() + timeout_s
        while (left_s := deadline_s - time.monotonic()) > 0:
            if reply := parse(self._link.read_line(left_s) or ""):
                return reply
        return None

    def _travel_polling(self, target: Steps, cancel: Event) -> None:
        travel_s = self._longest_leg(target) / self._steps_per_s
        deadline_s = time.monotonic() + 1.5 * travel_s + self._settings.timeout_s
        try:
            self._send_move(target)
            while True:
                late = time.monotonic() > deadline_s
                if cancel.wait(_POLL_S) or self.query("moving?", "true", "false") == "false":
                    break
                if late:
                    raise self._failure("did not finish its move in time")
                self._steps = self._read_steps()
        except HardwareError:
            with suppress(HardwareError):
                self._link.send(b"stop\n")
            raise
        if cancel.is_set():
            self.query("stop", "Move aborted")
            self._steps = self._read_steps()
        else:
            self._confirm_arrival(target)

    def _travel_in_hops(self, target: Steps, cancel: Event) -> None:
        """Firmware 0.x is deaf while it moves, so no single move may outlast the time allowed to stop."""
        start, length = self._steps, self._longest_leg(target)
        hop = max(int(BRAKING_S * self._steps_per_s), 1)
        for done in range(0, length, hop):
            if cancel.is_set():
                return
            self._hop(part_way(start, target, (done + hop) / length))

    def _hop(self, target: Steps) -> None:
        start, started_s = self._steps, time.monotonic()
        hop_s = max(self._longest_leg(target), 1) / self._steps_per_s
        self._estimate = lambda: part_way(start, target, (time.monotonic() - started_s) / hop_s)
        try:
            self._send_move(target)
            self._confirm_arrival(target)
        finally:
            self._estimate = None

    def _longest_leg(self, target: Steps) -> int:
        return max(abs(end - start) for start, end in zip(self._steps, target, strict=True))

    def _send_move(self, target: Steps) -> None:
        legs = whole_steps([end - start for start, end in zip(self._steps, target, strict=True)])
        self.query("mr {} {} {}".format(*self._oriented(legs)), "done")

    def _confirm_arrival(self, target: Steps) -> None:
        self._steps = self._read_steps()
        if self._steps != target:
            raise self._failure("did not arrive where it was sent; it was reset, or met an endstop")

    def _read_steps(self) -> Steps:
        reply = self.query("p?")
        if (steps := parse_position(reply)) is None:
            raise self._failure(f"answered {reply!r} to `p?`")
        return self._oriented(steps)

    def _oriented(self, steps: Steps) -> Steps:
        x, y, z = steps
        return x, y, -z if self._settings.invert_z else z

    def _refuse_restart(self, line: str) -> None:
        if parse_version(line):
            raise self._failure("was reset, so its position is lost; check its power supply")

    def _failure(self, problem: str) -> HardwareError:
        return HardwareError(f"the Sangaboard on {self._link.port} {problem}")


class SangaboardLight:
    """An LED on the constant-current output of a v0.5 board: 0 to 100 mA in 32 steps."""

    def __init__(self, board: Sangaboard) -> None:
        self._board = board
        if not board.query("led_cc?").startswith("CC LED:"):
            raise HardwareError('this Sangaboard has no LED output; set light.driver to "external" or "gpio"')

    def set_brightness(self, fraction: float) -> None:
        self._board.query(f"led_cc {fraction:.3f}")

    def close(self) -> None:
        # A board that cannot be reached has already been reported.
        with suppress(HardwareError):
            self.set_brightness(0)
