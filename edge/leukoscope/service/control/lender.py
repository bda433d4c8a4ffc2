"""Keeps the instrument open, lends it to one user at a time, and notices when a user hangs."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from leukoscope.errors import HardwareError, LeukoscopeError, LimitError, MoveCancelledError
from leukoscope.hardware.safe_stage import NotReadyError
from leukoscope.instrument.assembly import Instrument

log = logging.getLogger(__name__)

_REOPEN_EVERY_S = 30.0
_REST_AFTER_S = 60.0


class InstrumentLender:
    """After a fault the instrument is closed and opened again. Opening never moves anything."""

    def __init__(self, opener: Callable[[], Instrument], stall_s: float, changed: Callable[[], None]) -> None:
        self.problem: str | None = None
        """Why there is no instrument."""
        self._instrument: Instrument | None = None
        self._opener = opener
        self._stall_s = stall_s
        self._changed = changed
        self._lock = threading.Lock()
        self._beat_s = time.monotonic()
        self._resting = False
        self._reopen_at_s = 0.0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep, name="lender", daemon=True)

    def open(self) -> None:
        """Try the instrument once, and from then on look after it in the background."""
        self._tend()
        self._thread.start()

    def close(self) -> None:
        """Release the hardware, unless a hung user still holds it."""
        self._closing.set()
        if self._lock.acquire(timeout=5):
            self._drop("the service has stopped")
            self._lock.release()

    def peek(self) -> Instrument:
        """The instrument, only for reading what it already knows; HardwareError if it is out of order."""
        if instrument := self._instrument:
            return instrument
        raise HardwareError(self.problem)

    @contextmanager
    def lend(self, patience_s: float = -1) -> Iterator[Instrument]:
        """Sole use of the instrument, or TimeoutError. A long user must call `beat` as it works."""
        if not self._lock.acquire(timeout=patience_s):
            raise TimeoutError
        try:
            self.beat()
            self._resting = False
            yield self.peek()
        except (LimitError, MoveCancelledError, NotReadyError):
            raise
        except HardwareError as error:
            if self._instrument:
                log.error("%s", error)
                self._drop(str(error))
                self._changed()
            raise
        finally:
            self.beat()
            self._lock.release()

    def beat(self) -> None:
        """A sign of life."""
        self._beat_s = time.monotonic()

    def is_healthy(self) -> bool:
        """False once a user has hung. Faulty hardware that says so is no reason to restart the service."""
        hung = self._lock.locked() and time.monotonic() - self._beat_s > self._stall_s
        return self._thread.is_alive() and not hung

    def _keep(self) -> None:
        while not self._closing.wait(1.0):
            self._tend()

    def _tend(self) -> None:
        with self._lock:
            now_s = time.monotonic()
            reopen = self._instrument is None and now_s >= self._reopen_at_s
            rest = not self._resting and now_s - self._beat_s > _REST_AFTER_S
            if self._closing.is_set() or not (reopen or rest):
                return
            self.beat()
            try:
                if reopen:
                    self._reopen_at_s = now_s + _REOPEN_EVERY_S
                    self._instrument, self.problem = self._opener(), None
                if self._instrument:
                    self._instrument.rest()
            except (LeukoscopeError, OSError, ImportError) as error:
                if str(error) != self.problem:
                    log.error("%s", error)
                self._drop(str(error))
            self._resting = True
        self._changed()

    def _drop(self, problem: str) -> None:
        instrument, self.problem, self._instrument = self._instrument, problem, None
        if instrument:
            with suppress(HardwareError, OSError):
                instrument.close()
