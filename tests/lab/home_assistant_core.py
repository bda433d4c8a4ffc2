"""Runs under Home Assistant's own Python: its core with MQTT and the recorder, and no other integration.

So there is no analytics, cloud, discovery or frontend. Each line of standard input is a request in JSON,
and is answered on standard output.
"""

import asyncio
import json
import logging
import os
import socket
import sys
from datetime import timedelta

from homeassistant import auth, bootstrap, config_entries, core, loader
from homeassistant.components.network import util as network
from homeassistant.components.recorder import get_instance, statistics
from homeassistant.components.recorder.tasks import StatisticsTask
from homeassistant.helpers import entity_registry, recorder
from homeassistant.setup import async_setup_component
from homeassistant.util import dt


def stay_on_loopback(event, arguments):
    if event in ("socket.connect", "socket.sendto") and arguments[0].family != socket.AF_UNIX:
        assert arguments[1][0] in ("127.0.0.1", "::1"), f"{event} to {arguments[1]}"


async def start(folder, http_port, broker_port):
    hass = core.HomeAssistant(folder)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    config = {
        "http": {"server_host": "127.0.0.1", "server_port": http_port},
        "recorder": {"commit_interval": 0},
    }
    hass.config_entries = config_entries.ConfigEntries(hass, config)
    await bootstrap.async_load_base_functionality(hass)
    hass.auth = await auth.auth_manager_from_config(hass, [], [])
    recorder.async_initialize_recorder(hass)
    for domain in ("homeassistant", "http", "recorder", "mqtt"):
        assert await async_setup_component(hass, domain, config), domain
    await hass.async_start()
    flow = await hass.config_entries.flow.async_init("mqtt", context={"source": "user"})
    made = await hass.config_entries.flow.async_configure(
        flow["flow_id"], {"broker": "127.0.0.1", "port": broker_port}
    )
    assert made["type"] == "create_entry", made
    return hass


async def answer(hass, request):
    names = {
        entry.entity_id: entry.original_name for entry in entity_registry.async_get(hass).entities.values()
    }
    match request:
        case ["states"]:
            return {
                names[state.entity_id]: state.state
                for state in hass.states.async_all()
                if state.entity_id in names
            }
        case ["press", name]:
            (button,) = (entity for entity in names if names[entity] == name)
            return await hass.services.async_call("button", "press", {"entity_id": button}, blocking=True)
        case ["statistics"]:
            # Compile the hour's last five minutes now, which also compiles the hour, and do not wait for either.
            instance, hour = get_instance(hass), dt.utcnow().replace(minute=0, second=0, microsecond=0)
            instance.queue_task(StatisticsTask(hour + timedelta(minutes=55), False))
            await instance.async_block_till_done()
            kinds = {"max", "state"}
            found = await instance.async_add_executor_job(
                statistics.statistics_during_period, hass, hour, None, set(names), "hour", None, kinds
            )
            return {names[entity]: rows[-1] for entity, rows in found.items()}
        case ["integrations"]:
            return sorted(hass.config.components)


async def main(folder, http_port, broker_port):
    hass = await start(folder, int(http_port), int(broker_port))
    while line := await asyncio.to_thread(sys.stdin.readline):
        print(json.dumps(await answer(hass, json.loads(line))), flush=True)
    await hass.async_stop()


if __name__ == "__main__":
    logging.basicConfig(format="%(levelname)s %(name)s %(message)s")
    # It would learn its own address by routing a socket to a public one.
    network.async_get_source_ip = lambda _target: "127.0.0.1"
    sys.addaudithook(stay_on_loopback)
    try:
        asyncio.run(main(*sys.argv[1:]))
    except Exception:
        logging.exception("failed")
        os._exit(1)  # The recorder's thread would keep the process, and so the test, waiting.
