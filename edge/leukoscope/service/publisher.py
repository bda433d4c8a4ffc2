"""What a device says: availability, state, progress and results."""

import json
import threading
from collections.abc import Mapping
from typing import Any, Self

from leukoscope.results.document import Document, without_cells
from leukoscope.service.broker import Broker
from leukoscope.service.connection import Connection
from leukoscope.service.topics import checked_device_id, topic

ONLINE = "online"
OFFLINE = "offline"


class Publisher:
    """Speaks for one device. As a context manager it connects at once, or raises BrokerError."""

    def __init__(self, broker: Broker, device: str) -> None:
        self.device = checked_device_id(device)
        # A fixed client id makes the broker send a dead connection's will before we say "online" again.
        self.connection = Connection(
            broker, f"leukoscope-{device}", will=(topic(device, "availability"), OFFLINE)
        )
        self.connection.when_connected(self._greet)
        self._state: str | None = None
        self._state_lock = threading.Lock()

    def __enter__(self) -> Self:
        self.connection.open()
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def state(self, state: str, **details: Any) -> None:
        """Say what the device is doing. The message is retained, and repeated after a reconnection."""
        payload = self._encode("state", {"state": state, **details})
        with self._state_lock:
            if payload != self._state:
                self._state = payload
                self.connection.publish(topic(self.device, "state"), payload, retain=True)

    def progress(
        self, result_id: str, *, total: int, target: int, fields: int, seconds_left: float | None = None
    ) -> None:
        """Say how far a scan has come: `total` white cells of `target`, in so many fields."""
        progress = {
            "id": result_id,
            "total": total,
            "target": target,
            "percent": min(100, 100 * total // target),
            "fields": fields,
            "seconds_left": None if seconds_left is None else round(seconds_left),
        }
        self.connection.publish(topic(self.device, "progress"), self._encode("progress", progress))

    def result(self, document: Document) -> None:
        """Send a result without its cells. Return once the broker has it, or raise BrokerError."""
        payload = json.dumps({**without_cells(document), "device": self.device})
        self.connection.deliver(topic(self.device, "result"), payload)

    def reply(self, reply: Mapping[str, Any]) -> None:
        """Answer a command."""
        self.connection.publish(topic(self.device, "reply"), self._encode("reply", reply), qos=1)

    def _encode(self, kind: str, body: Mapping[str, Any]) -> str:
        return json.dumps({"schema": f"leukoscope.{kind}/1", "device": self.device, **body})

    def _greet(self) -> None:
        with self._state_lock:
            if self._state:
                self.connection.publish(topic(self.device, "state"), self._state, retain=True)
        self.connection.publish(topic(self.device, "availability"), ONLINE, retain=True)
