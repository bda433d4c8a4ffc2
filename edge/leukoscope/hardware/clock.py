"""Real time."""

import time


class SystemClock:
    """The monotonic clock, which a Pi's late time synchronisation does not move."""

    def now_s(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(max(seconds, 0.0))
