import json

import pytest

from brokers import Mosquitto
from leukoscope.config.broker import BrokerError, parse_broker
from leukoscope.domain.cell import Cell
from leukoscope.domain.result import result_document, utc_now
from leukoscope.errors import InputError
from leukoscope.service.mqtt.embedded_broker import embedded_broker
from leukoscope.service.mqtt.publisher import Publisher
from leukoscope.service.mqtt.subscriber import ResultSubscriber, Subscriber


@pytest.fixture(params=["embedded", "mosquitto"])
def broker(request, tmp_path):
    if request.param == "embedded":
        with embedded_broker() as broker:
            yield broker
    else:
        with Mosquitto(tmp_path) as mosquitto:
            yield mosquitto.broker


def test_a_result_reaches_a_subscriber_without_its_cells(broker):
    document = result_document(
        [Cell(0, 1, 2, "monocyte", "monocyte", 0.9, "blast")],
        result_id="r1",
        status="complete",
        model={"id": "m", "recipe": "default"},
        started_utc=utc_now(),
        finished_utc=utc_now(),
    )
    with ResultSubscriber(broker, "bench") as subscriber, Publisher(broker, "bench") as publisher:
        publisher.result({**document, "id": "another"})
        publisher.result(document)
        received = subscriber.result("r1")
    assert received["counts"]["monocyte"] == 1
    assert received["device"] == "bench"
    assert "cells" not in received


def test_a_latecomer_learns_the_last_state_and_that_the_device_has_left(broker):
    with Subscriber(broker, "leukoscope/bench/availability") as early:
        with Publisher(broker, "bench") as publisher:
            publisher.state("scanning")
            publisher.state("idle")
        assert any(message.payload == b"offline" for message in early.messages(30))
    with Subscriber(broker, "leukoscope/bench/+") as late:
        messages, retained = late.messages(30), {}
        while len(retained) < 2:
            message = next(messages)
            retained[message.topic] = message.payload
    assert retained["leukoscope/bench/availability"] == b"offline"
    assert json.loads(retained["leukoscope/bench/state"])["state"] == "idle"


def test_an_absent_broker_is_named(tmp_path):
    with Mosquitto(tmp_path) as mosquitto:
        pass
    expected = f"{mosquitto.address}: cannot connect.*refused"
    with pytest.raises(BrokerError, match=expected), Publisher(mosquitto.broker, "bench"):
        pass


@pytest.mark.parametrize(
    ("address", "host", "port", "tls"),
    [
        ("127.0.0.1:1884", "127.0.0.1", 1884, False),
        ("localhost", "localhost", 1883, False),
        ("[::1]:99", "::1", 99, False),
        ("broker.example", "broker.example", 8883, True),
        ("127.0.0.1.example:1883", "127.0.0.1.example", 1883, True),
    ],
)
def test_only_loopback_goes_without_tls(address, host, port, tls):
    broker = parse_broker(address)
    assert (broker.host, broker.port, broker.tls) == (host, port, tls)


@pytest.mark.parametrize("address", ["", ":1883", "a:b", "a:0", "a:70000", "mqtt://a", "u@a", "a..b", "a b"])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(InputError, match="HOST:PORT"):
        parse_broker(address)
