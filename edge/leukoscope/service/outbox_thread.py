"""A thread that empties one outbox."""

import threading
from abc import ABC, abstractmethod
from typing import Self

from leukoscope.store.outbox import Outbox

_LAST_ROUND_S = 2.0


class OutboxThread(ABC):
    """Runs while its context is open."""

    def __init__(self, outbox: Outbox, name: str) -> None:
        self._outbox = outbox
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        # The result of a scan that the shutdown cut short gets a moment to leave.
        self._stopping.set()
        self._outbox.filled.set()
        self._thread.join(_LAST_ROUND_S)

    def is_alive(self) -> bool:
        """Whether the thread still runs."""
        return self._thread.is_alive()

    @abstractmethod
    def _run(self) -> None:
        """Send until `_stopping` is set."""
