import pytest

from brokers import Mosquitto
from devices import Client


@pytest.fixture
def mosquitto(tmp_path):
    with Mosquitto(tmp_path) as mosquitto:
        yield mosquitto


@pytest.fixture
def client(mosquitto):
    with Client(mosquitto.broker) as client:
        yield client
