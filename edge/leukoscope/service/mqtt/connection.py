"""One connection to a broker, kept up by paho's own thread."""

import logging
import queue
import socket
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from leukoscope.config.broker import Broker, BrokerError

log = logging.getLogger(__name__)

PATIENCE_S = 30.0
_KEEPALIVE_S = 30
_LONGEST_RETRY_S = 15


class NoAcknowledgementError(BrokerError):
    """The broker neither took a message nor refused it."""


class Message(NamedTuple):
    """What a subscription delivers."""

    topic: str
    payload: bytes
    retained: bool


class Connection:
    """Set up subscriptions and `when_connected` first, then `open` or `start`.

    Handlers run on the network thread, so they must be quick. One that raises is logged and does no harm.
    The session is always clean: a command sent to an absent device must not wait for it.
    """

    def __init__(self, broker: Broker, client_id: str = "", will: tuple[str, str] | None = None) -> None:
        self.broker = broker
        self.connected = threading.Event()
        """Set while the broker has accepted us and our subscriptions."""
        self._client_id = client_id
        self._will = will
        self._handlers: dict[str, Callable[[Message], None]] = {}
        self._greetings: list[Callable[[], None]] = []
        self._problem: str | None = None
        self._answered = threading.Event()
        self._one_delivery = threading.Lock()
        self._lifecycle = threading.RLock()
        self._closed = False
        self._problem_level = logging.WARNING
        self._acknowledgements: queue.SimpleQueue[tuple[int, ReasonCode] | None] | None = None
        self._client = self._new_client()

    def subscribe(self, topic_filter: str, handler: Callable[[Message], None]) -> None:
        """Hear these topics, on this connection and after every reconnection."""
        self._handlers[topic_filter] = handler

    def when_connected(self, greeting: Callable[[], None]) -> None:
        """Call this after every connection."""
        self._greetings.append(greeting)

    def start(self) -> None:
        """Connect in the background, and keep trying."""
        self._client.connect_async(self.broker.host, self.broker.port, _KEEPALIVE_S)
        self._client.loop_start()

    def open(self) -> None:
        """Connect now, or raise BrokerError."""
        self._problem_level = logging.DEBUG  # The caller will hear of it, and tell the user.
        self.start()
        self._answered.wait(PATIENCE_S)
        if not self.connected.is_set():
            problem = self._problem or "no answer"
            self.close()
            raise BrokerError(f"broker {self.broker}: {problem}")

    def publish(self, topic: str, payload: str | bytes, *, qos: int = 0, retain: bool = False) -> None:
        """Send without waiting. Offline, the message is dropped rather than hoarded in memory."""
        if self._client.is_connected():
            self._client.publish(topic, payload, qos, retain)

    def deliver(self, topic: str, payload: str | bytes, patience_s: float = PATIENCE_S) -> None:
        """Send at QoS 1 and return once the broker has taken the message, or raise BrokerError."""
        with self._one_delivery:
            # The acknowledgement may come before `publish` has told us the message's number.
            acknowledgements = self._acknowledgements = queue.SimpleQueue()
            try:
                number = self._client.publish(topic, payload, qos=1).mid
                deadline_s = time.monotonic() + patience_s
                while not self._closed:
                    answer = acknowledgements.get(timeout=max(0.0, deadline_s - time.monotonic()))
                    if answer and answer[0] == number:
                        if answer[1].is_failure:
                            raise BrokerError(f"broker {self.broker} refused {topic}: {answer[1]}")
                        return
            except queue.Empty:
                pass
            finally:
                self._acknowledgements = None
        raise NoAcknowledgementError(f"broker {self.broker} did not acknowledge {topic}")

    def restart(self) -> None:
        """Begin again with a new socket, thread and queue."""
        with self._lifecycle:
            if not self._closed:
                self._stop()
                self._client = self._new_client()
                self.start()

    def revive(self) -> None:
        """Restart if the network thread has died."""
        with self._lifecycle:
            # paho starts a thread only where it has none, which is its one public sign of a dead one.
            if not self._closed and self._client.loop_start() == MQTTErrorCode.MQTT_ERR_SUCCESS:
                log.warning("the MQTT thread had stopped; starting it again")
                self.restart()

    def close(self) -> None:
        """Disconnect. A clean goodbye skips the will, so its message is sent here."""
        with self._lifecycle:
            self._closed = True
            if waiting := self._acknowledgements:
                waiting.put(None)
            if self._will:
                self.publish(*self._will, retain=True)
            self._stop()

    def _stop(self) -> None:
        self.connected.clear()
        self._client.on_disconnect = None
        self._client.disconnect()
        # A link that takes no more bytes would hold up the goodbye until the keep-alive runs out.
        stopping = threading.Thread(target=self._client.loop_stop, daemon=True)
        stopping.start()
        stopping.join(2.0)

    def _new_client(self) -> paho.Client:
        protocol = paho.MQTTv5 if self.broker.version == "5" else paho.MQTTv311
        client = paho.Client(CallbackAPIVersion.VERSION2, self._client_id, protocol=protocol)
        client.reconnect_delay_set(1, _LONGEST_RETRY_S)
        if self.broker.tls:
            client.tls_set_context(self.broker.tls_context())
        if self.broker.username:
            client.username_pw_set(self.broker.username, self.broker.password)
        if self._will:
            client.will_set(*self._will, qos=1, retain=True)
        client.on_socket_open = _send_at_once
        client.on_connect = self._on_connect
        client.on_connect_fail = self._on_connect_fail
        client.on_subscribe = self._on_subscribe
        client.on_disconnect = self._on_disconnect
        client.on_message = self._on_message
        client.on_publish = self._on_publish
        return client

    def _on_connect(self, client: paho.Client, _: Any, flags: Any, reason: ReasonCode, extra: Any) -> None:
        if reason.is_failure:
            self._report(f"refused the connection: {reason}")
        elif not self._handlers:
            self._greet()
        elif self.broker.version == "5":
            # Without this option, a retained message that arrives while we listen looks like any other.
            options = SubscribeOptions(qos=1, retainAsPublished=True)
            client.subscribe([(topic_filter, options) for topic_filter in self._handlers])
        else:
            client.subscribe([(topic_filter, 1) for topic_filter in self._handlers])

    def _on_subscribe(self, client: Any, _: Any, number: int, reasons: list[ReasonCode], extra: Any) -> None:
        for topic_filter, reason in zip(self._handlers, reasons, strict=False):
            if reason.is_failure:
                log.warning("broker %s does not let us hear %s: %s", self.broker, topic_filter, reason)
        self._greet()

    def _greet(self) -> None:
        log.info("connected to broker %s", self.broker)
        self._problem = None
        for greeting in self._greetings:
            _guarded(greeting)
        self.connected.set()
        self._answered.set()

    def _on_connect_fail(self, client: Any, _: Any) -> None:
        # paho passes no cause, but calls this while it handles the exception.
        self._report(f"cannot connect: {sys.exception()}")

    def _on_disconnect(self, client: Any, _: Any, flags: Any, reason: ReasonCode, extra: Any) -> None:
        was_connected = self.connected.is_set()
        self.connected.clear()
        if was_connected:
            self._report("the connection was lost")
        elif not self._problem:
            self._report("it hung up; check that both sides agree on TLS and the MQTT version")

    def _report(self, problem: str) -> None:
        if problem != self._problem:
            log.log(self._problem_level, "broker %s: %s", self.broker, problem)
        self._problem = problem
        self._answered.set()

    def _on_message(self, client: Any, _: Any, message: paho.MQTTMessage) -> None:
        def handle() -> None:
            for topic_filter, handler in self._handlers.items():
                if paho.topic_matches_sub(topic_filter, message.topic):
                    handler(Message(message.topic, bytes(message.payload), message.retain))

        _guarded(handle)

    def _on_publish(self, client: Any, _: Any, number: int, reason: ReasonCode, extra: Any) -> None:
        if (waiting := self._acknowledgements) and client is self._client:
            waiting.put((number, reason))


def _send_at_once(client: Any, _: Any, opened: Any) -> None:
    opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _guarded(callback: Callable[[], None]) -> None:
    """An exception that reached paho would end its thread, and with it all delivery."""
    try:
        callback()
    except Exception:
        log.exception("an MQTT handler failed")
