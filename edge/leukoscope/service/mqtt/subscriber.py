"""Listening to devices from another program."""

import json
import queue
import time
from collections.abc import Iterator
from typing import Any, Self, cast

from leukoscope.config.broker import Broker, BrokerError
from leukoscope.domain.result import Result
from leukoscope.service.mqtt.connection import PATIENCE_S, Connection, Message
from leukoscope.service.mqtt.topics import topic


def json_object(payload: bytes) -> dict[str, Any]:
    """The object in a payload. Anyone may publish anything, so all else reads as an empty one."""
    try:
        value = json.loads(payload)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


class Subscriber:
    """A queue of the messages on some topics. As a context manager it is listening once entered."""

    def __init__(self, broker: Broker, *topic_filters: str) -> None:
        self.connection = Connection(broker)
        self._messages: queue.SimpleQueue[Message] = queue.SimpleQueue()
        for topic_filter in topic_filters:
            self.connection.subscribe(topic_filter, self._messages.put)

    def __enter__(self) -> Self:
        self.connection.open()
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def messages(self, seconds: float) -> Iterator[Message]:
        """Yield messages as they come, for that long."""
        deadline_s = time.monotonic() + seconds
        while (left_s := deadline_s - time.monotonic()) > 0:
            try:
                yield self._messages.get(timeout=left_s)
            except queue.Empty:
                return


class ResultSubscriber(Subscriber):
    """Hears one device's results."""

    def __init__(self, broker: Broker, device: str) -> None:
        super().__init__(broker, topic(device, "result"))

    def result(self, result_id: str) -> Result:
        """Wait for the result with this id, or raise BrokerError."""
        for message in self.messages(PATIENCE_S):
            document = json_object(message.payload)
            if document.get("id") == result_id:
                return cast(Result, document)
        raise BrokerError(f"broker {self.connection.broker} did not pass the result on")
