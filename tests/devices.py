"""Simulated devices, in this process or in their own, and a client that talks to them over MQTT."""

import functools
import json
import os
import socket
import subprocess
import sys
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

from jsonschema import Draft202012Validator

from brokers import wait_until
from leukoscope.config.file import load_config
from leukoscope.domain.cell import Cell
from leukoscope.domain.request import ScanRequest
from leukoscope.instrument.assembly import open_instrument
from leukoscope.service.mqtt.connection import Connection
from leukoscope.service.run import running_service
from leukoscope.store.scans import PlacedCell

REPOSITORY = Path(__file__).parent.parent
DEVICE = "bench"


def rig_file(folder, mosquitto=None, device=DEVICE, **tables):
    """Write a rig file whose scans are cheap. `tables` add to it: `store={"keep_scans": 2}`."""
    base = {
        "camera": {"driver": "simulated"},
        "stage": {"driver": "simulated"},
        "simulator": {"rig": "small", "white_cells_per_mm2": 400},
        "scan": {"target_cells": 3},
        "store": {"min_free_mb": 1},
        "web": {"enabled": False},
    }
    if mosquitto:
        base["mqtt"] = {"host": "127.0.0.1", "port": mosquitto.port, "device": device}
    lines = ["version = 1", f'state_dir = "{device}-state"']
    for name in base | tables:
        keys = base.get(name, {}) | tables.get(name, {})
        lines += [f"[{name}]", *(f"{key} = {json.dumps(value)}" for key, value in keys.items())]
    path = folder / f"{device}.toml"
    path.write_text("\n".join(lines) + "\n")
    return path


@contextmanager
def device(rig):
    """The service in this process. Its `instruments` are those it has opened, for reaching the simulator."""
    instruments = []

    def opener(config):
        instruments.append(open_instrument(config))
        return instruments[-1]

    with running_service(load_config(rig), opener) as service:
        service.instruments = instruments
        yield service


def stored_scan(store, labels=("neutrophil",), **request):
    """Put a finished scan into a store, and return its document."""
    scan_id = store.begin(ScanRequest(**request), {"id": "m", "recipe": "default"})
    for label in labels:
        store.add_cell(scan_id, PlacedCell(Cell(0, 1.0, 2.0, label, label, 0.9, "blast")))
    return store.finish(scan_id, "complete")


@functools.cache
def schema(leaf):
    document = json.loads((REPOSITORY / f"docs/schemas/{leaf}.json").read_text(encoding="utf-8"))
    Draft202012Validator.check_schema(document)
    return Draft202012Validator(document)


class Client:
    """Hears every device, and checks each message that a test reads against its topic's schema."""

    def __init__(self, broker):
        self._messages = []
        self._checked = set()
        self.connection = Connection(broker)
        for leaf in ("availability", "state", "progress", "result", "reply", "challenge"):
            self.connection.subscribe(f"leukoscope/+/{leaf}", self._messages.append)

    def __enter__(self):
        self.connection.open()
        return self

    def __exit__(self, *_):
        self.connection.close()

    def heard(self, leaf, device=DEVICE):
        bodies = []
        for message in list(self._messages):
            if message.topic == f"leukoscope/{device}/{leaf}" and message.payload:
                body = message.payload.decode() if leaf == "availability" else json.loads(message.payload)
                if message not in self._checked:
                    schema(leaf).validate(body)
                    self._checked.add(message)
                bodies.append(body)
        return bodies

    def last(self, leaf, device=DEVICE):
        return wait_until(lambda: self.heard(leaf, device))[-1]

    def wait_online(self, device=DEVICE):
        wait_until(lambda: self.last("availability", device) == "online")

    def wait_state(self, state):
        wait_until(lambda: self.last("state")["state"] == state)

    def send(self, command, **arguments):
        body = {"id": str(uuid.uuid4()), "command": command, **arguments}
        schema("command").validate(body)
        self.connection.publish(f"leukoscope/{DEVICE}/command", json.dumps(body), qos=1)
        return body["id"]

    def reply(self, command_id):
        return wait_until(lambda: [reply for reply in self.heard("reply") if reply["id"] == command_id])[0]

    def ask(self, command, **arguments):
        return self.reply(self.send(command, **arguments))

    def ask_raw(self, payload, leaf="command", retain=False):
        """Send any bytes, and return the next reply."""
        before = len(self.heard("reply"))
        self.connection.publish(f"leukoscope/{DEVICE}/{leaf}", payload, qos=1, retain=retain)
        return wait_until(lambda: self.heard("reply")[before:])[0]

    def result(self, result_id):
        return wait_until(lambda: [result for result in self.heard("result") if result["id"] == result_id])[0]

    def scan(self, **arguments):
        """Run a scan to its end, and return its result."""
        reply = self.ask("start", **arguments)
        assert reply["status"] == "ok", reply
        result = self.result(reply["result_id"])
        wait_until(lambda: self.last("state")["result_id"] != result["id"])
        return result


class Served:
    """`leukoscope serve` in a process of its own, with this object in the place of systemd."""

    def __init__(self, rig, watchdog_s=60.0):
        self._rig, self._watchdog_s = rig, watchdog_s
        self.log = rig.with_suffix(".log")
        self.process = None

    def __enter__(self):
        # pytest's folders can be too deep for a socket's name.
        self._folder = tempfile.TemporaryDirectory()
        self._systemd = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._systemd.bind(f"{self._folder.name}/notify")
        self._systemd.setblocking(False)
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self._systemd.close()
        self._folder.cleanup()

    def start(self):
        self.notices()
        environment = {
            **os.environ,
            "NOTIFY_SOCKET": self._systemd.getsockname(),
            "WATCHDOG_USEC": str(int(self._watchdog_s * 1e6)),
        }
        with self.log.open("a") as log:
            command = [sys.executable, "-m", "leukoscope", "serve", "--config", self._rig]
            self.process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        wait_until(lambda: "READY=1" in self.notices() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def notices(self):
        """The lines sent to systemd since the last call."""
        lines = []
        while True:
            try:
                lines += self._systemd.recv(4096).decode().splitlines()
            except BlockingIOError:
                return lines
