"""Instrument time that passes without waiting."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

PI_5_CPU_FACTOR = 5.0
"""Our estimate of how much slower one Raspberry Pi 5 core is than a desktop's."""


class VirtualClock:
    """Advances by sleeps, and by the process's own CPU time × `cpu_factor`.

    A virtual move ends at a set time, so work done meanwhile is free only as far as it really overlaps.
    With a factor of zero, runs repeat exactly.
    """

    def __init__(self, cpu_factor: float = 0.0) -> None:
        self._factor = cpu_factor
        self._lock = threading.RLock()
        self._now_s = 0.0
        self._pauses = 0
        self._charged_until_s = time.process_time()

    def now_s(self) -> float:
        """Instrument seconds since the clock was made."""
        with self._lock:
            cpu_s = time.process_time()
            if not self._pauses:
                self._now_s += self._factor * (cpu_s - self._charged_until_s)
            self._charged_until_s = cpu_s
            return self._now_s

    def sleep(self, seconds: float) -> None:
        """Jump ahead."""
        with self._lock:
            self._now_s += max(seconds, 0.0)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Charge nothing for the CPU time of this block: it is the simulator's, not the product's."""
        # The lock is not held meanwhile: a thread that stops the stage reads the clock under the stage's lock.
        self._add_pauses(1)
        try:
            yield
        finally:
            self._add_pauses(-1)

    def _add_pauses(self, count: int) -> None:
        with self._lock:
            self.now_s()
            self._pauses += count
