import json
import re
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jinja2 import Environment, StrictUndefined

import needs
from brokers import wait_until
from devices import DEVICE, REPOSITORY, device, rig_file
from leukoscope.cli.main import main
from leukoscope.service.mqtt.connection import Message
from leukoscope.service.mqtt.embedded_broker import free_port
from leukoscope.service.mqtt.overview import LEAVES, DeviceOverview
from leukoscope.service.mqtt.subscriber import Subscriber
from pages import desk, stored_slide


def render(template, **values):
    """Home Assistant's templates are Jinja's, with `now` added."""
    environment = Environment(undefined=StrictUndefined)
    return environment.from_string(template).render(now=lambda: datetime.now(UTC), **values)


def test_home_assistants_buttons_and_sensors_work_on_real_messages(tmp_path, mosquitto, client):
    with (
        Subscriber(mosquitto.broker, "homeassistant/device/+/config") as assistant,
        device(rig_file(tmp_path, mosquitto, mqtt={"home_assistant": True})),
    ):
        client.wait_online()
        announcements = assistant.messages(60)
        first = next(announcements)
        client.connection.publish("homeassistant/status", "online")
        assert next(announcements) == first
        config = json.loads(first.payload)
        components = config["components"]
        assert config["device"]["identifiers"]
        assert config["origin"]["name"]
        assert len({component["unique_id"] for component in components.values()}) == len(components)

        def press(name):
            assert components[name]["command_topic"] == f"leukoscope/{DEVICE}/command"
            return client.ask_raw(render(components[name]["command_template"]))

        assert [press("cancel")["status"] for _ in range(2)] == ["ok", "ok"]
        result = client.result(press("start")["result_id"])
        client.wait_state("idle")
        shown = {
            name: render(
                sensor["value_template"], value_json=client.last(sensor["state_topic"].split("/")[-1])
            )
            for name, sensor in components.items()
            if sensor["platform"] == "sensor"
        }
    assert (shown["state"], shown["progress"], shown["total"]) == ("idle", "100", "3")
    assert (shown["status"], float(shown["neutrophil"])) == (
        "complete, unreviewed, unverified at this site, simulated",
        result["percent"]["neutrophil"],
    )
    assert "short_count" in shown["flags"]


def test_watch_lists_present_and_absent_devices(tmp_path, mosquitto, client, capsys):
    with device(rig_file(tmp_path, mosquitto, "gone")):
        client.wait_online("gone")
    with device(rig_file(tmp_path, mosquitto, simulator={"real_time": True})):
        client.wait_online()
        client.ask("start", target=5000, sample_id="S-17")
        client.last("progress")
        assert main(["watch", "--once", "--broker", mosquitto.address]) == 0
    _, bench, gone = capsys.readouterr().out.splitlines()
    assert bench.split()[:3] == [DEVICE, "scanning", "S-17"]
    assert gone.split()[:2] == ["gone", "offline"]


def test_the_state_says_what_waits_for_a_person_and_leaves_control_films_out(tmp_path, mosquitto, client):
    def workload(*figures):
        keys = ("scanned_today", "awaiting_review", "critical_awaiting_review")
        wait_until(lambda: tuple(map(client.last("state")["workload"].get, keys)) == figures, 20)

    with device(rig_file(tmp_path, mosquitto)) as service:
        store, overview = service.controller.store, DeviceOverview()
        stored_slide(store, [])
        stored_slide(store, ["neutrophil"])
        scan, _ = stored_slide(store, ["blast"], sample_id="S-17")
        stored_slide(store, ["blast"], sample_id="control", quality_control=True)
        workload(3, 2, 1)
        wait_until(lambda: len(client.heard("result")) == 4)
        for leaf in ("state", "result"):
            for body in client.heard(leaf):
                overview.hear(Message(f"leukoscope/{DEVICE}/{leaf}", json.dumps(body).encode(), False))
        assert re.search(r"2, 1 CRITICAL +overdue +#3 S-17", overview.table())
        desk(store, scan).sign()
        workload(3, 1, 0)


def test_the_board_shows_progress_and_results_of_a_real_scan(tmp_path, mosquitto, client):
    overview, tables = DeviceOverview(), ""
    with Subscriber(mosquitto.broker, "leukoscope/+/+") as subscriber, device(rig_file(tmp_path, mosquitto)):
        client.wait_online()
        client.send("start", sample_id="S-17")
        for message in subscriber.messages(60):
            overview.hear(message)
            tables += overview.table()
            if message.topic.endswith("result"):
                break
    assert "[##########] 3/3" in tables
    assert "#1 S-17 3 cells, complete, unreviewed, unverified at this site, simulated; " in overview.table()
    assert "SHORT_COUNT" in overview.table()


KEYS = ["state", "model", "id", "percent", "flags", "total", "status", "review", "result_id", "sample_id"]
KEYS += ["workload", "quality", "awaiting_review", "critical_awaiting_review"]
JUNK = st.recursive(
    st.none() | st.floats() | st.text() | st.just("scanning") | st.just("\x1b[2J\n"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=8,
)


@given(st.dictionaries(st.sampled_from(LEAVES), JUNK, min_size=1))
def test_no_message_breaks_the_board_or_steers_the_terminal(messages):
    overview = DeviceOverview()
    for leaf, body in messages.items():
        overview.hear(Message(f"leukoscope/odd/{leaf}", json.dumps(body).encode(), False))
    _, row = overview.table().split("\n")
    assert row.isprintable()


@contextmanager
def node_red(folder, mosquitto):
    """The shipped flow in a real Node-RED. Yields its address."""
    flow = json.loads((REPOSITORY / "firmware_config/node-red/flow.json").read_text(encoding="utf-8"))
    next(node for node in flow if node["type"] == "mqtt-broker")["port"] = mosquitto.port
    (folder / "flows.json").write_text(json.dumps(flow))
    port, log = free_port(), folder / "node-red.log"
    command = [
        needs.program("node-red"),
        "-u",
        folder,
        "-p",
        str(port),
        "-D",
        "uiHost=127.0.0.1",
        "--no-telemetry",
    ]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            wait_until(lambda: "Connected to broker" in log.read_text(), 120)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()
    assert "[error]" not in log.read_text()


def fetch(address, data=None):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address, data) as response:
        return response.read().decode()


@pytest.mark.acceptance
def test_node_red_shows_the_demo_and_drives_a_device(tmp_path, mosquitto, client):
    with node_red(tmp_path, mosquitto) as address:
        demo = [sys.executable, "-m", "leukoscope", "demo", "--target", "20", "--broker", mosquitto.address]
        subprocess.run(demo, check=True, capture_output=True)
        neutrophils = client.last("result", "demo")["counts"]["neutrophil"]
        assert client.heard("progress", "demo")
        assert client.heard("state", "demo")
        wait_until(lambda: "20 white cells, complete" in fetch(f"{address}/leukoscope"))
        assert f"<td>neutrophil<td>{neutrophils}<td>" in fetch(f"{address}/leukoscope")

        rig = rig_file(
            tmp_path, mosquitto, "bench-1", scan={"target_cells": 5000}, simulator={"real_time": True}
        )
        with device(rig):
            client.wait_online("bench-1")
            fetch(f"{address}/inject/leukoscope-start", b"")
            wait_until(lambda: "of 5000 cells" in fetch(f"{address}/leukoscope"))
            fetch(f"{address}/inject/leukoscope-cancel", b"")
            result = client.last("result", "bench-1")
            assert result["reason"] == "cancelled"
        client.connection.publish("leukoscope/bench-1/result", json.dumps({**result, "sample_id": "<i>x"}))
        wait_until(lambda: "&lt;i&gt;x" in fetch(f"{address}/leukoscope"))


@pytest.mark.acceptance
def test_node_red_shows_what_waits_and_counts_each_slide_once_a_day(tmp_path, mosquitto, client):
    def shows(*texts):
        wait_until(lambda: all(text in fetch(f"{address}/leukoscope") for text in texts))

    with node_red(tmp_path, mosquitto) as address, device(rig_file(tmp_path, mosquitto)) as service:
        store = service.controller.store
        shows("Awaiting review: 0", "Daily check: overdue. Model: unverified at this site")
        stored_slide(store, ["neutrophil", "unidentified"])
        scan, _ = stored_slide(store, ["neutrophil", "blast"], sample_id="S-17")
        shows("Awaiting review: 2", "Critical among them: 1", "<b>Critical value", "Unverified at this site")
        desk(store, scan).sign()
        stored_slide(store, ["neutrophil"], sample_id="control", quality_control=True)
        wait_until(lambda: client.last("result").get("quality_control"))
        client.ask("start", target=5000)
        shows("of 5000 cells", "Awaiting review: 1", "<b>S-17</b>: 2 white cells, complete, signed")
        shows("<td>2<td>1<td>1<td>25.0")
