import json
from itertools import groupby, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from brokers import wait_until
from devices import device, rig_file, schema, stored_scan
from leukoscope.errors import InputError
from leukoscope.service.mqtt.commands import parse_command

SLOW = {"real_time": True}
BAD_COMMANDS = [
    b"start",
    b"[]",
    b"\xff\xfe",
    b"[" * 4000,
    b'{"command": "move", "x_um": 5}',
    b'{"id": "a/b", "command": "move", "x_um": 5}',
    b'{"id": "a\\n", "command": "move", "x_um": 5}',
    b'{"id": 1, "command": "move", "x_um": 5}',
    b'{"id": "1", "command": "fly"}',
    b'{"id": "2", "command": "move", "x_mm": 5}',
    b'{"id": "3", "command": "move", "x_um": "5"}',
    b'{"id": "4", "command": "move", "x_um": true}',
    b'{"id": "5", "command": "move", "x_um": NaN}',
    b'{"id": "6", "command": "move", "x_um": 1e999}',
    b'{"id": "7", "command": "move", "x_um": 5, "z_um": 5000}',
    b'{"id": "8", "command": "start", "target": 0}',
    b'{"id": "9", "command": "start", "target": 10001}',
    b'{"id": "10", "command": "start", "wbc_10e9_per_l": 7500}',
    b'{"id": "11", "command": "start", "sample_id": "a\\u001b[2J"}',
    b'{"id": "12", "command": "start", "sample_id": "\\ud800"}',
    b'{"id": "13", "command": "move", "x_um": 5}' + b" " * 5000,
]


@pytest.fixture
def service(tmp_path, mosquitto, client, request):
    with device(rig_file(tmp_path, mosquitto, simulator=getattr(request, "param", {}))) as service:
        client.wait_online()
        yield service


def position(service):
    return service.instruments[-1].stage.position()


def test_a_start_gives_progress_a_result_and_stored_cells(service, client):
    result = client.scan(sample_id=" Zoë/#+<b> ", target=4, wbc_10e9_per_l=8)

    assert (result["status"], result["total"], result["sample_id"]) == ("complete", 4, "Zoë/#+<b>")
    assert sum(result["absolute"]["counts_10e9_per_l"].values()) == pytest.approx(8)
    assert result["model"] == client.last("state")["model"]
    assert result["simulated"]
    wait_until(lambda: client.last("state")["workload"]["awaiting_review"] == 1)
    states = client.heard("state")
    assert [doing for doing, _ in groupby(state["state"] for state in states)] == ["idle", "scanning", "idle"]
    assert all(earlier != later for earlier, later in pairwise(states))
    assert client.last("progress")["result_id"] == result["id"]
    store = service.controller.store
    cells, fields = store.cells(result["id"]), {field.number: field for field in store.fields(result["id"])}
    assert len(cells) >= 4
    for cell_id, (cell, x_um, y_um) in cells.items():
        field = fields[cell.field]
        assert abs(x_um - field.x_um) <= field.width_um / 2
        assert abs(y_um - field.y_um) <= field.height_um / 2
        assert store.patch_png(cell_id).startswith(b"\x89PNG")


def test_move_home_and_status(service, client):
    assert client.ask("move", x_um=30, z_um=-2.5)["position"] == {"x_um": 30, "y_um": 0, "z_um": -2.5}
    assert client.ask("home")["position"]["x_um"] == 0
    status = client.ask("status")
    assert (status["state"], status["slide"], status["results_waiting"]) == ("idle", "retracted", 0)


def test_a_retracted_slide_is_not_scanned(service, client):
    assert client.ask("retract")["status"] == "ok"
    reply = client.ask("start")
    assert (reply["status"], "confirm" in reply["reason"]) == ("refused", True)
    assert client.ask("load")["status"] == "ok"
    assert client.last("state")["slide"] == "focusing"


def test_bad_commands_are_refused_and_move_nothing(service, client):
    for payload in BAD_COMMANDS:
        reply = client.ask_raw(payload)
        assert reply["status"] == "refused", payload
        assert position(service) == (0, 0, 0), payload
    assert not service.instruments[-1].simulation.stage.holding
    assert client.ask("move", x_um=1)["status"] == "ok"


def test_a_repeated_command_is_refused_after_a_restart_too(tmp_path, mosquitto, client):
    move = json.dumps({"id": "once", "command": "move", "x_um": 5})
    for expected in (["ok", "refused"], ["refused"]):
        with device(rig_file(tmp_path, mosquitto)) as service:
            client.wait_online()
            assert [client.ask_raw(move)["status"] for _ in expected] == expected
            assert position(service).x_um == 5 * expected.count("ok")
        wait_until(lambda: client.last("availability") == "offline")


def test_a_retained_command_moves_nothing_when_sent_or_on_reconnecting(service, client):
    reply = client.ask_raw(json.dumps({"id": "kept", "command": "move", "x_um": 5}), retain=True)
    assert "retained" in reply["reason"]
    service.connections[0].restart()
    wait_until(lambda: len(client.heard("reply")) == 2)
    assert "retained" in client.last("reply")["reason"]
    assert position(service) == (0, 0, 0)


@pytest.mark.parametrize("service", [SLOW], indirect=True)
def test_a_scan_makes_the_device_busy_and_a_cancel_keeps_its_cells(service, client):
    result_id = client.ask("start", target=5000)["result_id"]
    assert [client.ask(command)["status"] for command in ("start", "move", "home")] == ["busy"] * 3
    wait_until(lambda: client.last("progress")["cells"])
    assert service.controller.view().frame.shape == (300, 400, 3)

    assert client.ask("cancel")["stopped"]

    result = client.result(result_id)
    assert (result["status"], result["reason"]) == ("incomplete", "cancelled")
    assert result["total"] > 0
    client.wait_state("idle")
    assert not client.ask("cancel")["stopped"]


@pytest.mark.parametrize("service", [SLOW], indirect=True)
def test_a_cancel_right_behind_a_move_stops_it(service, client):
    for _ in range(5):
        move = client.send("move", x_um=7000)
        client.send("cancel")
        assert client.reply(move)["status"] == "cancelled"
    assert position(service).x_um < 7000
    assert not service.instruments[-1].stage.is_moving()


def test_resend_repeats_stored_results(service, client):
    documents = [stored_scan(service.controller.store) for _ in range(4)]
    client.result(documents[-1]["id"])

    assert client.ask("resend", after_sequence=1, limit=2)["last_sequence"] == 3
    assert client.ask("resend", result_id=documents[0]["id"])["queued"] == 1
    assert client.ask("resend", result_id="unknown")["status"] == "refused"

    results = wait_until(lambda: len(results := client.heard("result")) == 7 and results)
    assert results[4:] == [results[1], results[2], results[0]]


def test_a_full_disk_refuses_a_start(tmp_path, mosquitto, client):
    with device(rig_file(tmp_path, mosquitto, store={"min_free_mb": 10**9})):
        client.wait_online()
        assert "disk is nearly full" in client.ask("start")["reason"]


VALUES = st.sampled_from([None, True, -1, 0, 7, 1000, 1001, 10_001, 100_001, 2.5, "", "a", "a" * 65, [], {}])
KEYS = st.sampled_from(["id", "x_um", "target", "sample_id", "wbc_10e9_per_l", "limit", "after_sequence"])


@given(
    st.sampled_from(["start", "move", "resend", "home", "jump"]), st.dictionaries(KEYS, VALUES, max_size=1)
)
def test_the_schema_and_the_device_agree_on_what_a_command_is(command, arguments):
    body = {"id": "a", "command": command, **arguments}
    try:
        accepted = bool(parse_command(json.dumps(body).encode()))
    except InputError:
        accepted = False
    assert accepted == schema("command").is_valid(body)
