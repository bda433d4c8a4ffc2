"""Ending a scan from outside."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

from leukoscope.errors import HardwareError
from leukoscope.hardware.protocols import Stage

_SIGNAL_NAMES = {signal.SIGINT: "Ctrl-C", signal.SIGTERM: "SIGTERM"}


class Cancel:
    """A request to end one scan, which also halts the move under way."""

    def __init__(self) -> None:
        self.reason: str | None = None
        self._stage: Stage | None = None

    def request(self, reason: str = "cancelled") -> None:
        """End the scan. Any thread may call this, before or during it; the first reason stands."""
        self.reason = self.reason or reason
        if stage := self._stage:
            # A stage that cannot be reached fails the scan's own next call, which reports it.
            with suppress(HardwareError):
                stage.stop()

    @contextmanager
    def halting(self, stage: Stage | None) -> Iterator[None]:
        """Within this block, a request stops the stage."""
        self._stage = stage
        try:
            yield
        finally:
            self._stage = None

    @contextmanager
    def on_signals(self) -> Iterator[None]:
        """Within this block, Ctrl-C and SIGTERM end the scan and not the program. Main thread only."""

        def handle(number: int, _frame: FrameType | None) -> None:
            self.reason = self.reason or f"stopped by {_SIGNAL_NAMES[signal.Signals(number)]}"
            # The interrupted code may hold the driver's lock, so the stop comes from another thread.
            threading.Thread(target=self.request).start()

        previous = {number: signal.signal(number, handle) for number in _SIGNAL_NAMES}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
