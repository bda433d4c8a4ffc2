"""Puts the service together."""

import logging
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import NoReturn

from leukoscope.config.rig import Config
from leukoscope.config.service import MqttSection
from leukoscope.instrument.assembly import Instrument, open_instrument
from leukoscope.service import systemd
from leukoscope.service.control.button import start_button
from leukoscope.service.control.controller import Controller
from leukoscope.service.deploy.updates import Updates
from leukoscope.service.lis.sender import LisSender
from leukoscope.service.mqtt.command_handler import CommandHandler
from leukoscope.service.mqtt.connection import Connection
from leukoscope.service.mqtt.home_assistant import announce_to_home_assistant
from leukoscope.service.mqtt.publisher import Publisher
from leukoscope.service.mqtt.sender import Sender
from leukoscope.service.mqtt.summary import StoreSummary
from leukoscope.service.web.server import serve_page
from leukoscope.store.outbox import MQTT
from leukoscope.store.recording import open_store

log = logging.getLogger(__name__)


@dataclass
class Service:
    """A running device."""

    controller: Controller
    health_checks: list[Callable[[], bool]]
    connections: list[Connection] = field(default_factory=list)
    page_address: str | None = None

    def supervise(self) -> NoReturn:
        """Tell systemd that we are ready, then feed its watchdog while all is well."""
        systemd.notify("READY=1")
        log.info("ready")
        while True:
            time.sleep(systemd.feeding_interval_s())
            self.check_health()

    def check_health(self) -> None:
        """Feed the watchdog, or else stop the stage and leave systemd to restart us."""
        for connection in self.connections:
            connection.revive()
        if all(is_healthy() for is_healthy in self.health_checks):
            status = self.controller.status()
            systemd.notify(f"WATCHDOG=1\nSTATUS={' '.join((status.problem or status.state).split())}")
        else:
            log.error("the service has hung, so the watchdog is not being fed")
            self.controller.cancel("the service hung")


@contextmanager
def running_service(
    config: Config, opener: Callable[[Config], Instrument] = open_instrument
) -> Iterator[Service]:
    """Start every part. None waits for a broker, and none moves the stage."""
    with ExitStack() as parts:
        store = parts.enter_context(open_store(config))
        # These stop after the controller: MQTT reports the scan that a shutdown cuts short, and the page
        # would otherwise wait for a move to end.
        listeners = parts.enter_context(ExitStack())
        controller = parts.enter_context(Controller(config, store, opener))
        service = Service(controller, [controller.is_healthy])
        if config.mqtt:
            _join_broker(service, config.mqtt, listeners)
        if config.lis:
            sender = listeners.enter_context(LisSender(store, config.lis, config.report))
            service.health_checks.append(sender.is_alive)
        if config.service.button_pin is not None:
            parts.enter_context(start_button(config.service.button_pin, controller))
        if config.web.enabled:
            service.page_address = listeners.enter_context(serve_page(controller))
        yield service


def serve_until_stopped(starting: AbstractContextManager[Service]) -> None:
    """Run a service, logging to standard error, until Ctrl-C or SIGTERM. Main thread only."""
    logging.basicConfig(format="%(levelname)s %(message)s")
    logging.getLogger("leukoscope").setLevel(logging.INFO)
    # Raising from the handler is safe anywhere, whereas setting an event there can deadlock.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), starting as service:
        service.supervise()


def _join_broker(service: Service, mqtt: MqttSection, parts: ExitStack) -> None:
    controller, broker = service.controller, mqtt.broker()
    publisher = Publisher(broker, mqtt.device)
    summary = parts.enter_context(StoreSummary(controller))
    CommandHandler(controller, publisher, summary)
    if mqtt.home_assistant:
        announce_to_home_assistant(publisher.connection, mqtt.device)
    service.connections.append(publisher.connection)
    if keys := controller.config.deploy.trusted_keys:
        updates = Updates(broker, mqtt.device, keys, controller.models, controller.store, controller.announce)
        service.connections.append(updates.connection)
    for connection in service.connections:
        connection.start()
        parts.callback(connection.close)
    sender = parts.enter_context(Sender(controller.store.outbox(MQTT), publisher, summary.refresh))
    service.health_checks.append(sender.is_alive)
