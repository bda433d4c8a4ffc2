"""A real Mosquitto on loopback: `with Mosquitto(tmp_path) as mosquitto: mosquitto.broker`."""

import getpass
import socket
import subprocess
import time

import needs
from leukoscope.config.broker import Broker
from leukoscope.service.mqtt.embedded_broker import free_port

OPEN_AND_PERSISTENT = """\
listener {port} 127.0.0.1
allow_anonymous true
persistence true
persistence_location {folder}/
max_queued_messages 100000
set_tcp_nodelay true
"""


def wait_until(condition, seconds=60.0):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.02)
    return value


class Mosquitto:
    """Can be stopped and started again, on the same port and with the same sessions."""

    def __init__(self, folder, config=OPEN_AND_PERSISTENT):
        self._program = needs.program("mosquitto")
        self.folder = folder / "mosquitto"
        self.folder.mkdir(exist_ok=True)
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.broker = Broker("127.0.0.1", self.port, version="5")
        # Started by root, Mosquitto would become a user who cannot enter the test's folder.
        text = f"user {getpass.getuser()}\n" + config.format(port=self.port, folder=self.folder)
        (self.folder / "mosquitto.conf").write_text(text)
        self._process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        with (self.folder / "log").open("a") as log:
            command = [self._program, "-c", self.folder / "mosquitto.conf"]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_until(self._is_listening)

    def stop(self):
        if self._process:
            self._process.terminate()
            self._process.wait()
            self._process = None

    def signal(self, number):
        self._process.send_signal(number)

    def _is_listening(self):
        assert self._process.poll() is None, (self.folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
