"""A broker inside this process, so that the demo needs none installed."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from amqtt.broker import Broker as Amqtt

from leukoscope.config.broker import Broker

_LOOPBACK = "127.0.0.1"


def free_port() -> int:
    """A port on loopback that nothing listens on."""
    with socket.socket() as probe:
        probe.bind((_LOOPBACK, 0))
        return int(probe.getsockname()[1])


@contextmanager
def embedded_broker() -> Iterator[Broker]:
    """Run a broker on a free loopback port. It keeps nothing on disk and asks for no password."""
    # amqtt reports ordinary goodbyes as warnings.
    logging.getLogger("amqtt").setLevel(logging.ERROR)
    address = Broker(_LOOPBACK, free_port())

    async def start() -> Amqtt:
        broker = Amqtt(
            {
                "listeners": {"default": {"type": "tcp", "bind": str(address)}},
                "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
            }
        )
        await broker.start()
        return broker

    # Leaving the runner cancels whatever tasks the broker has left behind.
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        broker = runner.run(start())
        loop = runner.get_loop()
        thread = threading.Thread(target=loop.run_forever, name="broker", daemon=True)
        thread.start()
        try:
            yield address
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            runner.run(broker.shutdown())
