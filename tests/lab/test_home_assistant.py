"""The discovery message in a real Home Assistant. docs/dashboards.md says how to install one."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

import needs
from brokers import Mosquitto, wait_until
from devices import DEVICE, Client, device, rig_file
from leukoscope.service.mqtt.embedded_broker import free_port
from leukoscope.service.mqtt.home_assistant import discovery
from listeners import Listener, acknowledgement
from pages import desk, stored_slide


@contextmanager
def home_assistant(folder, mosquitto):
    python = os.environ.get("HOME_ASSISTANT_PYTHON") or needs.missing("HOME_ASSISTANT_PYTHON is not set")
    (config := folder / "assistant").mkdir()
    (config / "configuration.yaml").write_text("{}")
    script, log = Path(__file__).with_name("home_assistant_core.py"), config / "log"
    command = [python, "-I", script, config, str(free_port()), str(mosquitto.port)]
    with (
        log.open("w") as errors,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, text=True
        ) as core,
    ):

        def ask(*request):
            print(json.dumps(request), file=core.stdin, flush=True)
            line = core.stdout.readline()
            assert line, log.read_text()
            return json.loads(line)

        try:
            yield ask
        finally:
            core.kill()
    words = ("mqtt", "template", "sensor", "recorder", "Traceback", "socket.")
    assert [line for line in log.read_text().splitlines() if any(word in line for word in words)] == []


@pytest.mark.acceptance
def test_home_assistant_finds_the_device_follows_its_day_and_keeps_statistics(tmp_path):
    def shows(**expected):
        expected = {name.replace("_", " "): state for name, state in expected.items()}
        try:
            wait_until(lambda: expected.items() <= ask("states").items())
        finally:
            assert {name: ask("states").get(name) for name in expected} == expected

    with (
        Mosquitto(tmp_path) as mosquitto,
        Client(mosquitto.broker) as client,
        Listener(lambda heard: acknowledgement(heard.control_id, "AR")) as lis,
        home_assistant(tmp_path, mosquitto) as ask,
    ):
        assert not {"analytics", "cloud", "zeroconf", "ssdp", "dhcp"} & set(ask("integrations"))
        with device(rig_file(tmp_path, mosquitto, mqtt={"home_assistant": True}, lis=lis.table())) as service:
            store = service.controller.store
            shows(
                State="idle",
                Slides_awaiting_review="0",
                Daily_check="overdue",
                Model_unverified_at_this_site="on",
            )
            assert ask("states").keys() == {each["name"] for each in discovery(DEVICE)["components"].values()}

            ask("press", "Start scan")
            result = client.last("result")
            shows(
                State="idle",
                Sample="unknown",
                Result="complete, unreviewed, unverified at this site, simulated",
                Neutrophil=str(result["percent"]["neutrophil"]),
                Slides_awaiting_review="1",
            )

            scan, _ = stored_slide(store, ["neutrophil"] * 3 + ["blast"], sample_id="S-17")
            critical = {
                "Sample": "S-17",
                "Critical_value": "on",
                "Blast": "25.0",
                "Slides_scanned_today": "2",
            }
            shows(**critical, Slides_awaiting_review="2", Critical_slides_awaiting_review="1")

            stored_slide(store, ["lymphocyte"] * 4, quality_control=True)
            wait_until(lambda: client.last("result").get("quality_control"))
            # A message behind the control film's, on the same connection, shows that this has been read.
            client.connection.publish(f"leukoscope/{DEVICE}/progress", json.dumps({"percent": 7}))
            shows(**critical, Progress="7", Slides_awaiting_review="2")

            desk(store, scan).sign()
            shows(
                Result="complete, signed", Critical_slides_awaiting_review="0", Results_held_from_the_LIS="1"
            )
            stored_slide(store, ["neutrophil"] * 4)
            shows(Critical_value="off", Slides_scanned_today="3", Slides_awaiting_review="2")

            hourly = ask("statistics")
            assert (hourly["Neutrophil"]["max"], hourly["Slides awaiting review"]["max"]) == (100, 2)
            assert hourly["Slides scanned today"]["state"] == 3
        shows(State="unavailable")
