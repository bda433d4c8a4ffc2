"""What a device says: availability, state, progress and results."""

import json
import threading
import time
from typing import Self, Unpack, cast

from leukoscope.config.broker import Broker, checked_device_id
from leukoscope.domain.progress import Progress
from leukoscope.domain.result import Result, without_cells
from leukoscope.service.mqtt.connection import Connection
from leukoscope.service.mqtt.messages import (
    Answer,
    Availability,
    Challenge,
    Circumstances,
    Doing,
    ProgressMessage,
    Reply,
    ReplyStatus,
    State,
)
from leukoscope.service.mqtt.topics import topic

ONLINE: Availability = "online"
OFFLINE: Availability = "offline"


def encode(device: str, kind: str, body: State | ProgressMessage | Reply | Challenge) -> str:
    """A message that names its format and its sender."""
    return json.dumps({"schema": f"leukoscope.{kind}/1", "device": device, **body})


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
        self._progress_news: object = None

    def __enter__(self) -> Self:
        self.connection.open()
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def state(self, state: Doing, **details: Unpack[Circumstances]) -> None:
        """Say what the device is doing. The message is retained, and repeated after a reconnection."""
        payload = encode(self.device, "state", {"state": state, **details})
        with self._state_lock:
            if payload != self._state:
                self._state = payload
                self.connection.publish(topic(self.device, "state"), payload, retain=True)

    def progress(self, result_id: str, progress: Progress, sample_id: str | None = None) -> None:
        """Say how far a scan has come. Call it as often as you like: mere repeats go once a second."""
        news = (result_id, progress.phase, progress.cells, int(time.monotonic()))
        if news != self._progress_news:
            self._progress_news = news
            percent = min(100, 100 * progress.cells // progress.target)
            message = {
                "result_id": result_id,
                "sample_id": sample_id,
                "percent": percent,
                **progress._asdict(),
            }
            payload = encode(self.device, "progress", cast(ProgressMessage, message))
            self.connection.publish(topic(self.device, "progress"), payload)

    def result(self, document: Result) -> None:
        """Send a result without its cells. Return once the broker has it, or raise BrokerError."""
        payload = json.dumps({**without_cells(document), "device": self.device})
        self.connection.deliver(topic(self.device, "result"), payload)

    def reply(self, command_id: str | None, status: ReplyStatus, **details: Unpack[Answer]) -> None:
        """Answer a command."""
        payload = encode(self.device, "reply", {"id": command_id, "status": status, **details})
        self.connection.publish(topic(self.device, "reply"), payload, qos=1)

    def _greet(self) -> None:
        with self._state_lock:
            if self._state:
                self.connection.publish(topic(self.device, "state"), self._state, retain=True)
        self.connection.publish(topic(self.device, "availability"), ONLINE, retain=True)
