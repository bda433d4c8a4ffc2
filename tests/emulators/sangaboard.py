"""Sangaboard firmware 0.4 and 0.5, which are deaf while they move, and 1.0, which is not."""

from emulators.board import Board

BANNERS = {
    "0.3": "OpenFlexure Motor Board v0.3",
    "0.4": "OpenFlexure Motor Board v0.4",
    "0.5": "Sangaboard Firmware v0.5",
    "1.0": "Sangaboard Firmware v1.0.0-beta",
}


class SangaboardEmulator(Board):
    def __init__(self, firmware="1.0", um_per_step=(1.0, 1.0, 0.25), boot_s=0.0, **options):
        super().__init__(**options)
        self.firmware, self.um_per_step, self.boot_s = firmware, um_per_step, boot_s
        self.modern = firmware >= "1"
        self.counters = self.saved = [1200, -300, 77]
        self.shafts = [0, 0, 0]
        self.step_us, self.ramp_us, self.blocking = 2000, 300_000, True
        self.energised, self.led = True, 0.32
        self.move_durations_s = []
        self._pending, self._deaf_until_s = "", 0.0

    def opened(self):
        if self.boot_s:
            self._deaf_until_s = self.now_s() + self.boot_s

    def restart(self):
        with self.lock:
            self.moving, self.counters, self._pending = False, self.saved, ""
            self.say("\xff\x00" + BANNERS[self.firmware])

    def receive(self, character):
        if not self._deaf_until_s:
            self._pending += character

    def tick(self):
        if self._deaf_until_s and self.now_s() > self._deaf_until_s:
            self._deaf_until_s = 0.0
            self.restart()
        if self.moving:
            self._advance()
        while "\n" in self._pending and (self.modern or not self.moving):
            line, self._pending = self._pending.split("\n", 1)
            self.lines.append(line)
            self._obey(*line.split())

    def _advance(self):
        share = min((self.now_s() - self._started_s) / self.move_durations_s[-1], 1)
        done = [round(leg * share) for leg in self._legs]
        news = [now - before for now, before in zip(done, self._done, strict=True)]
        self.counters = [at + by for at, by in zip(self.counters, news, strict=True)]
        self.shafts = [at + by for at, by in zip(self.shafts, news, strict=True)]
        self._done = done
        self.moved_to([steps * size for steps, size in zip(self.shafts, self.um_per_step, strict=True)])
        if share == 1:
            self.moving = False
            if not self.modern:
                self.saved = self.counters
                self.say("done.")
            elif self.blocking:
                self.say("stopped")

    def _obey(self, word, *values):
        match word, self.modern:
            case "version", _:
                self.say(BANNERS[self.firmware])
            case "p?", _:
                self.say(" ".join(map(str, self.counters)))
            case "mr", _:
                self._legs, self._done = [int(value) for value in values], [0, 0, 0]
                self.move_durations_s.append((max(map(abs, self._legs)) * self.step_us + self.ramp_us) / 1e6)
                self._started_s, self.moving, self.energised = self.now_s(), True, True
                if self.modern and not self.blocking:
                    self.say("done.")
            case "dt", _:
                self.step_us = int(values[0])
                self.say("done.")
            case "ramp_time", _:
                self.ramp_us = int(values[0])
                self.say("done.")
            case "release", _:
                self.energised = False
                self.say("motors released" if self.firmware == "0.5" else "done")
            case "blocking_moves", True:
                self.blocking = values[0] == "true"
                self.say("done.")
            case "moving?", True:
                self.say("true" if self.moving else "false")
            case "stop", True:
                self.moving = False
                self.say("Move aborted")
            case "led_cc" | "led_cc?", True:
                self.led = float(values[0]) if values else self.led
                self.say(f"CC LED:{self.led}")
            case _:
                self.say(*["Unknown command"][: self.modern], "Type 'help' for a list of commands.")
