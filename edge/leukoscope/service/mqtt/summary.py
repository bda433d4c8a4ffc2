"""The part of a device's state that comes from its store: its workload and its quality control."""

import logging
import threading
from typing import Self

from leukoscope.errors import LeukoscopeError
from leukoscope.service.control.controller import Controller, Status
from leukoscope.service.mqtt.messages import Summary
from leukoscope.store.quality import quality_state
from leukoscope.store.workload import workload

log = logging.getLogger(__name__)

# For what nothing announces: an edit, the LIS's answer, a daily check that falls due.
_LOOK_S = 30.0


class StoreSummary:
    """Read in a thread of its own, because the state is told at every field of a scan."""

    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self.latest = self._read()
        self._stale = threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="summary", daemon=True)

    def __enter__(self) -> Self:
        self._controller.watch(self._on_status)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping = True
        self._stale.set()
        self._thread.join(2.0)

    def refresh(self) -> None:
        """Have the store read again soon."""
        self._stale.set()

    def _on_status(self, status: Status) -> None:
        if not status.scan_id:
            self.refresh()

    def _run(self) -> None:
        while True:
            self._stale.wait(_LOOK_S)
            self._stale.clear()
            if self._stopping:
                return
            if (summary := self._read()) != self.latest:
                self.latest = summary
                self._controller.announce()

    def _read(self) -> Summary:
        """Empty if the store cannot be read: old figures would pass for new."""
        store, model = self._controller.store, self._controller.status().model
        try:
            return {
                "workload": workload(store),
                "quality": quality_state(
                    store.database, model["id"] if model else None, self._controller.config.simulated
                ),
            }
        except LeukoscopeError as error:
            log.debug("no summary: %s", error)
            return {}
