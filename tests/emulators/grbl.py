"""GRBL 1.1: its lock, queue, hold, reset, sleep, homing, soft limits and reports.

What it does with open switches follows `limits_go_home`, and when it holds its motors `st_go_idle`.
"""

import math
import re

from emulators.board import Board

SETTINGS = {
    1: 25,
    3: 0,
    10: 1,
    13: 0,
    20: 0,
    22: 1,
    23: 0,
    24: 25.0,
    25: 500.0,
    27: 0.1,
    100: 1600.0,
    101: 1600.0,
    102: 8000.0,
    110: 120.0,
    111: 120.0,
    112: 30.0,
    120: 20.0,
    121: 20.0,
    122: 20.0,
    130: 20.0,
    131: 20.0,
    132: 2.0,
}
WORK_OFFSET_MM = (-5.0, 2.5, -1.0)


class GrblEmulator(Board):
    """`home_um` is where homing ends. µm grow away from the endstops, as the rig's do."""

    def __init__(
        self, settings=(), home_um=(-400, -300, -200), version="1.1h", resets_on_open=True, **options
    ):
        super().__init__(**options)
        self.settings = SETTINGS | dict(settings)
        self.home_um, self.version, self.resets_on_open = home_um, version, resets_on_open
        self.homing_s, self.homing_alarm = 0.05, None
        self.open_switches = ""
        self.steps = [0, 0, 0]
        self.braking_times_s = []
        self._lost_steps = [0, 0, 0]
        self._pending, self._owes_ok, self._reports, self._stuck = "", False, 0, False
        self.state = "Alarm" if self.settings[22] else "Idle"

    @property
    def energised(self):
        return self.moving or (self.settings[1] == 255 and self.state != "Sleep")

    def opened(self):
        if self.resets_on_open:
            self.restart()

    def restart(self):
        """A power cycle: the motors stay where they are, and the count starts again."""
        with self.lock:
            self._renumber([0, 0, 0])
            self.state = "Alarm" if self.settings[22] else "Idle"
            self._boot()

    def hit_endstop(self):
        with self.lock:
            self.state, self.moving, self._stuck, self._owes_ok = "Alarm", False, True, False
            self.say("ALARM:1", "[MSG:Reset to continue]")

    def receive(self, character):
        if character == "\x18":
            if self.moving:
                self.say("ALARM:6" if self.state == "Home" else "ALARM:3")
            self.state = "Alarm" if self.moving or self.state in {"Alarm", "Sleep"} else "Idle"
            self._boot()
        elif self._stuck or (self.state == "Home" and character in "?!"):
            pass
        elif character == "?":
            self._report()
        elif character == "!":
            if self.state == "Run":
                self.braking_times_s.append(self._speed / self._acceleration)
            self.state = {"Run": "Hold:1", "Idle": "Hold:0"}.get(self.state, self.state)
        else:
            self._pending += character

    def tick(self):
        if self.state == "Home":
            self._finish_homing()
        elif self.moving:
            self._advance()
        if self._owes_ok and self.state == "Idle":
            self._owes_ok = False
            self.say("ok")
        while "\n" in self._pending and not self._owes_ok and self.state in {"Idle", "Run", "Alarm"}:
            line, self._pending = self._pending.split("\n", 1)
            self.lines.append(line)
            self._obey(line)

    def _boot(self):
        self.moving, self._pending, self._owes_ok, self._reports, self._stuck = False, "", False, 0, False
        self.say("", f"Grbl {self.version} ['$' for help]")
        if self.state == "Alarm":
            self.say("[MSG:'$H'|'$X' to unlock]")

    def _obey(self, line):
        if len(line) >= 80:
            self.say("error:11")
        elif line == "$$":
            self.say(*(f"${number}={value}" for number, value in self.settings.items()), "ok")
        elif line == "$X":
            self.state = "Idle"
            self.say("[MSG:Caution: Unlocked]", "ok")
        elif line == "$SLP":
            self.state = "Sleep"
            self.say("ok", "[MSG:Sleeping]")
        elif line == "$H" and self.settings[22]:
            self.state, self.moving, self._ticked_s = "Home", True, self.now_s()
        elif line.startswith("$"):
            self.say("error:5" if line == "$H" else "error:3")
        elif self.state == "Alarm":
            self.say("error:9")
        elif re.fullmatch(r"G4 ?P[\d.]+", line):
            self._owes_ok = True
        else:
            self._plan(re.findall(r"([A-Z])(-?[\d.]+)", line))

    def _plan(self, words):
        codes = {value for letter, value in words if letter == "G"}
        values = {letter: float(value) for letter, value in words}
        if not values.get("F"):
            self.say("error:22")
            return
        offset = (0, 0, 0) if "53" in codes else WORK_OFFSET_MM
        target_mm = [values[axis] + offset[i] for i, axis in enumerate("XYZ")]
        if self.settings[20] and not all(-self.settings[130 + i] <= target_mm[i] <= 0 for i in range(3)):
            self.state, self._stuck = "Alarm", True
            self.say("ALARM:2", "[MSG:Reset to continue]")
            return
        self._start = self.steps
        self._end = [round(mm * self.settings[100 + i]) for i, mm in enumerate(target_mm)]
        legs = {i: abs(self._end[i] - self._start[i]) / self.settings[100 + i] for i in range(3)}
        if length := math.hypot(*legs.values()):
            most = [
                min(self.settings[n + i] * length / leg for i, leg in legs.items() if leg) for n in (110, 120)
            ]
            self._feed, self._acceleration = min(values["F"], most[0]) / 60, most[1]
            self._length, self._done, self._speed, self._ticked_s = length, 0.0, 0.0, self.now_s()
            self.state, self.moving = "Run", True
        self.say("ok")

    def _advance(self, tick_s=0.002):
        while self.moving and self._ticked_s + tick_s <= self.now_s():
            self._ticked_s += tick_s
            change = self._acceleration * tick_s * (1 if self.state == "Run" else -1)
            can_stop_from = math.sqrt(2 * self._acceleration * (self._length - self._done))
            self._speed = max(min(self._speed + change, self._feed, can_stop_from), 0)
            self._done = min(self._done + self._speed * tick_s, self._length)
            if self._done == self._length or not self._speed:
                self.state, self.moving = "Idle" if self.state == "Run" else "Hold:0", False
        share = self._done / self._length
        self.steps = [round(a + (b - a) * share) for a, b in zip(self._start, self._end, strict=True)]
        self._tell_place()

    def _finish_homing(self):
        if self.now_s() - self._ticked_s < self.homing_s:
            return
        self.moving = False
        if self.open_switches:
            # The search ends at once, and the pull-off follows. Z has the first cycle to itself.
            for i in [2] if "Z" in self.open_switches else [0, 1]:
                self.steps[i] += round(1000 * self.settings[27] / self._um_per_step(i))
            self._tell_place()
        if alarm := 8 if self.open_switches else self.homing_alarm:
            self.state = "Alarm"
            self.say(f"ALARM:{alarm}")
            self._boot()
            return
        self.steps = [
            round(um / self._um_per_step(i)) - self._lost_steps[i] for i, um in enumerate(self.home_um)
        ]
        pull_off = self.settings[27]
        home_mm = [pull_off - self.settings[130 + i] if self._homes_low(i) else -pull_off for i in range(3)]
        self._renumber([round(mm * self.settings[100 + i]) for i, mm in enumerate(home_mm)])
        self._tell_place()
        self.state = "Idle"
        self.say("ok")

    def _homes_low(self, axis):
        return self.settings[23] >> axis & 1

    def _um_per_step(self, axis):
        return (1000 if self._homes_low(axis) else -1000) / self.settings[100 + axis]

    def _renumber(self, steps):
        self._lost_steps = [self._lost_steps[i] + self.steps[i] - steps[i] for i in range(3)]
        self.steps = steps

    def _tell_place(self):
        ways = [-1 if int(self.settings[3]) >> i & 1 else 1 for i in range(3)]
        self.moved_to(
            [ways[i] * (self.steps[i] + self._lost_steps[i]) * self._um_per_step(i) for i in range(3)]
        )

    def _report(self):
        def text(point_mm):
            return ",".join(f"{mm / 25.4:.4f}" if self.settings[13] else f"{mm:.3f}" for mm in point_mm)

        machine = [steps / self.settings[100 + i] for i, steps in enumerate(self.steps)]
        work = [mm - offset for mm, offset in zip(machine, WORK_OFFSET_MM, strict=True)]
        place = f"MPos:{text(machine)}" if self.settings[10] & 1 else f"WPos:{text(work)}"
        offset = "" if self._reports % 10 else f"|WCO:{text(WORK_OFFSET_MM)}"
        self._reports += 1
        inputs = f"|Pn:{self.open_switches}" if self.open_switches else ""
        self.say(f"<{self.state}|{place}|FS:0,0{inputs}{offset}>")
