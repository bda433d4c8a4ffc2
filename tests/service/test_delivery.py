"""Nothing is lost: through outages, kills and a broker that misbehaves."""

import json
import random
import signal
import time
from contextlib import contextmanager

import paho.mqtt.client as paho
import pytest

from brokers import OPEN_AND_PERSISTENT, Mosquitto, wait_until
from devices import Client, Served, device, rig_file, stored_scan
from leukoscope.config.file import load_config
from leukoscope.service.mqtt import sender
from leukoscope.service.mqtt.connection import Connection
from leukoscope.service.mqtt.publisher import Publisher
from leukoscope.service.mqtt.subscriber import Subscriber
from leukoscope.store.outbox import MQTT
from leukoscope.store.scans import INTERRUPTED, Store


@contextmanager
def persistent_subscriber(mosquitto):
    """A consumer as the manual describes it. Yields the list of the results that it has received."""
    results, subscribed = [], []
    consumer = paho.Client(paho.CallbackAPIVersion.VERSION2, "laboratory", clean_session=False)
    consumer.reconnect_delay_set(1, 1)
    consumer.on_message = lambda client, _, message: results.append(json.loads(message.payload))
    consumer.on_subscribe = lambda *_: subscribed.append(True)
    consumer.connect("127.0.0.1", mosquitto.port)
    # Only once: after a restart, the broker must remember it.
    consumer.subscribe("leukoscope/+/result", qos=1)
    consumer.loop_start()
    try:
        wait_until(lambda: subscribed)
        yield results
    finally:
        consumer.disconnect()
        consumer.loop_stop()


def store_of(rig):
    return Store(load_config(rig).state_dir)


@pytest.mark.parametrize("count", [50, pytest.param(1000, marks=pytest.mark.acceptance)])
def test_results_queued_offline_arrive_in_order(tmp_path, mosquitto, count):
    with persistent_subscriber(mosquitto) as results:
        mosquitto.stop()
        with device(rig_file(tmp_path, mosquitto)) as service:
            store = service.controller.store
            ids = [stored_scan(store, labels=())["id"] for _ in range(count)]
            assert store.outbox(MQTT).waiting() == count
            mosquitto.start()
            wait_until(lambda: len(results) >= count and not store.outbox(MQTT).waiting(), 120)
    assert [result["id"] for result in results] == ids


def test_it_is_ready_and_feeds_the_watchdog_with_no_broker_in_reach(tmp_path, mosquitto):
    mosquitto.stop()
    with Served(rig_file(tmp_path, mosquitto), watchdog_s=0.4) as served:
        wait_until(lambda: "WATCHDOG=1" in served.notices())
        served.process.terminate()
        assert served.process.wait(30) == 0
    assert "Traceback" not in served.log.read_text()


@pytest.mark.parametrize(
    ("how", "reason"), [(signal.SIGKILL, INTERRUPTED), (signal.SIGTERM, "the service was stopped")]
)
def test_an_interrupted_scan_keeps_its_cells_and_nothing_moves_after(
    tmp_path, mosquitto, client, how, reason
):
    rig = rig_file(tmp_path, mosquitto, simulator={"real_time": True})
    with Served(rig) as served:
        client.wait_online()
        result_id = client.ask("start", target=5000, sample_id="S1")["result_id"]
        seen = wait_until(lambda: client.last("progress")["cells"])
        served.process.send_signal(how)
        served.process.wait(30)
    wait_until(lambda: client.last("availability") == "offline")
    client.send("move", x_um=50)

    with device(rig) as service:
        result = client.result(result_id)
        client.wait_online()
        assert (result["status"], result["reason"], result["sample_id"]) == ("incomplete", reason, "S1")
        assert len(service.controller.store.cells(result_id)) >= result["total"] >= seen
        assert client.ask("status")["state"] == "idle"
        assert service.instruments[0].stage.position() == (0, 0, 0)


def test_a_result_that_the_broker_forbids_stays_in_the_outbox(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(sender, "_RETRY_S", 0.1)
    rules = tmp_path / "rules"
    rules.write_text("topic read #\n")
    with (
        Mosquitto(tmp_path, OPEN_AND_PERSISTENT + f"acl_file {rules}\n") as mosquitto,
        persistent_subscriber(mosquitto) as results,
        device(rig_file(tmp_path, mosquitto)) as service,
    ):
        document = stored_scan(service.controller.store)
        wait_until(lambda: "Not authorized" in caplog.text)
        assert service.controller.store.outbox(MQTT).waiting() == 1
        rules.write_text("topic readwrite #\n")
        mosquitto.signal(signal.SIGHUP)
        assert wait_until(lambda: results)[0]["id"] == document["id"]


def test_a_handler_that_raises_does_not_end_delivery(mosquitto):
    heard = []
    connection = Connection(mosquitto.broker)
    connection.subscribe("numbers", lambda message: heard.append(int(message.payload)))
    connection.when_connected(lambda: 1 / 0)
    connection.open()
    for payload in ("one", "2"):
        connection.deliver("numbers", payload)
    assert wait_until(lambda: heard) == [2]
    connection.close()


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_dead_network_thread_is_replaced(tmp_path, mosquitto, client):
    with device(rig_file(tmp_path, mosquitto)) as service:
        client.wait_online()
        doomed = service.connections[0]._client
        doomed.on_message = lambda *_: 1 / 0
        client.send("status")
        wait_until(lambda: doomed._thread is None)
        service.check_health()
        assert service.connections[0].connected.wait(30)
        assert client.ask("status")["status"] == "ok"


def test_a_result_is_kept_and_sent_again_when_no_acknowledgement_comes(
    tmp_path, mosquitto, caplog, monkeypatch
):
    monkeypatch.setattr(Connection.deliver, "__defaults__", (0.5,))
    with (
        Subscriber(mosquitto.broker, "leukoscope/+/result") as subscriber,
        Store(tmp_path, destinations=[MQTT]) as store,
        Publisher(mosquitto.broker, "bench") as publisher,
        sender.Sender(store.outbox(MQTT), publisher),
    ):
        mosquitto.signal(signal.SIGSTOP)
        try:
            document = stored_scan(store)
            wait_until(lambda: "did not acknowledge" in caplog.text)
            assert store.outbox(MQTT).waiting() == 1
        finally:
            mosquitto.signal(signal.SIGCONT)
        wait_until(lambda: not store.outbox(MQTT).waiting())
        assert json.loads(next(subscriber.messages(30)).payload)["id"] == document["id"]


@pytest.mark.parametrize(("scans", "blows"), [(6, 3), pytest.param(200, 50, marks=pytest.mark.acceptance)])
def test_every_result_arrives_through_kills_and_broker_restarts(tmp_path, mosquitto, scans, blows):
    """Each blow falls at a random moment of a scan or of its delivery, on the service, the broker or both."""
    rng = random.Random(5)
    victims = [("service",), ("broker",), ("broker", "service")] * blows
    plan = dict(zip(rng.sample(range(1, scans), blows), victims, strict=False))
    rig, started, scan_s = rig_file(tmp_path, mosquitto), [], 0.0
    with persistent_subscriber(mosquitto) as results, Served(rig) as served, store_of(rig) as store:
        for number in range(scans):
            served.notices()
            with Client(mosquitto.broker) as client:
                started.append(start_when_able(client))
                began_s = time.monotonic()
                if number not in plan:
                    client.result(started[-1])
                    scan_s = time.monotonic() - began_s
                    continue
            time.sleep(rng.uniform(0, 1.3 * scan_s))
            if "broker" in plan[number]:
                mosquitto.stop()
                time.sleep(rng.uniform(0, scan_s))
            if "service" in plan[number]:
                served.kill()
                served.start()
            if "broker" in plan[number]:
                mosquitto.start()
        wait_until(lambda: set(started) <= {result["id"] for result in results})

        received = {result["id"]: result for result in results}
        assert list(received) == started
        for result in results:
            stored = store.document(result["id"])
            assert result == {key: stored[key] for key in stored if key != "cells"} | {"device": "bench"}
            assert (result["status"], result["reason"]) in [("complete", None), ("incomplete", INTERRUPTED)]
        with store.database.reading() as sql:
            assert sql.execute("PRAGMA integrity_check").fetchone()[0] == "ok"
            assert not sql.execute("PRAGMA foreign_key_check").fetchall()
    cut_short = sum(result["status"] != "complete" for result in received.values())
    print(f"{len(received)} results, {cut_short} incomplete, {len(results) - len(received)} repeats")


def start_when_able(client):
    def is_idle():
        # What the broker retains may date from before the last blow, so only a reply will do.
        client.send("status")
        time.sleep(0.05)
        return any(reply.get("state") == "idle" for reply in client.heard("reply"))

    wait_until(is_idle)
    return client.ask("start")["result_id"]
