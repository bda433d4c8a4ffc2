"""Empties the outbox into the broker."""

import logging
from collections.abc import Callable

from leukoscope.errors import LeukoscopeError
from leukoscope.service.mqtt.connection import NoAcknowledgementError
from leukoscope.service.mqtt.publisher import Publisher
from leukoscope.service.outbox_thread import OutboxThread
from leukoscope.store.outbox import Outbox

log = logging.getLogger(__name__)

_RETRY_S = 5.0


def send_waiting(outbox: Outbox, publisher: Publisher) -> None:
    """Empty the outbox, or raise BrokerError and leave the rest in it."""
    while queued := outbox.first():
        publisher.result(queued.document)
        outbox.remove(queued.number)


class Sender(OutboxThread):
    """One result is in flight at a time, so they arrive in order. Each stays on disk until acknowledged."""

    def __init__(self, outbox: Outbox, publisher: Publisher, sent: Callable[[], None] = lambda: None) -> None:
        self._sent = sent
        super().__init__(outbox, "sender")
        self._publisher = publisher
        self._complaint: str | None = None

    def _run(self) -> None:
        while True:
            self._outbox.filled.clear()
            last_round = self._stopping.is_set()
            emptied = self._publisher.connection.connected.wait(0 if last_round else 1.0) and self._send_all()
            if last_round:
                return
            if emptied:
                self._sent()
                self._outbox.filled.wait()

    def _send_all(self) -> bool:
        try:
            send_waiting(self._outbox, self._publisher)
            self._complaint = None
        except LeukoscopeError as error:
            if str(error) != self._complaint:
                log.warning("%s; the result stays in the outbox", error)
            self._complaint = str(error)
            if isinstance(error, NoAcknowledgementError):
                # paho still holds its copy. A fresh start drops that, and whatever had stuck.
                self._publisher.connection.restart()
            else:
                self._stopping.wait(_RETRY_S)
            return False
        return True
