"""One piece of work on the instrument, which another thread can cancel."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Literal

from leukoscope.errors import MoveCancelledError
from leukoscope.instrument.assembly import Instrument
from leukoscope.scan.cancel import Cancel

Activity = Literal["moving", "scanning"]

_STOP_AGAIN_S = 0.02


class Job:
    """The controller calls `run` while it holds the instrument, and `conclude` afterwards."""

    def __init__(self, activity: Activity, action: Callable[[Instrument], object]) -> None:
        self.activity: Activity = activity
        self.done: Future[None] = Future()
        self._action = action
        self._cancel = Cancel()
        self._cancelled_or_over = threading.Event()
        self.over = threading.Event()
        """Set once the work has ended and only its outcome is left to record."""

    def cancel(self, reason: str) -> None:
        """Stop the stage, and keep it stopped until the work has ended."""
        self._cancel.request(reason)
        self._cancelled_or_over.set()

    def run(self, instrument: Instrument) -> None:
        """Do the work."""
        brake = threading.Thread(target=self._hold_still, name="brake", daemon=True)
        brake.start()
        try:
            with self._cancel.halting(instrument.stage):
                if self._cancel.reason:
                    raise MoveCancelledError(self._cancel.reason)
                self._action(instrument)
        finally:
            self.over.set()
            self._cancelled_or_over.set()
            brake.join()

    def conclude(self, failure: Exception | None) -> None:
        """Record the outcome. A move has none."""

    def _hold_still(self) -> None:
        # One stop is not enough: it may fall between two moves of a sequence.
        self._cancelled_or_over.wait()
        while not self.over.wait(_STOP_AGAIN_S):
            self._cancel.request()
