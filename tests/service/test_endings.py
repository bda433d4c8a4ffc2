"""However a scan fails, its record is closed with the true cause, alike from the command and the service."""

from contextlib import suppress

import pytest

from brokers import wait_until
from devices import Client, Served, device, rig_file
from leukoscope.cli.main import main
from leukoscope.domain.request import ScanRequest
from leukoscope.errors import HardwareError
from leukoscope.hardware.loading import SlideLoader
from leukoscope.scan.tally import Tally
from leukoscope.store.recording import StoredRecord
from leukoscope.store.search import Search, find_scans


def by_command(rig):
    with suppress(KeyError):
        assert main(["scan", "--config", str(rig), "--loaded"]) == 1


def by_service(rig):
    with device(rig) as service:
        service.controller.start(ScanRequest())
        wait_until(lambda: not service.controller.status().scan_id)
        assert service.controller.is_healthy()


@pytest.mark.parametrize("scan", [by_command, by_service])
@pytest.mark.parametrize(
    ("owner", "method", "error", "status", "reason"),
    [
        (SlideLoader, "go_to_origin", HardwareError("no endstop"), "incomplete", "no endstop"),
        (SlideLoader, "go_to_origin", OSError("read-only"), "failed", "read-only"),
        (StoredRecord, "on_cell", KeyError("x"), "failed", "unexpected KeyError('x')"),
        (Tally, "summary", KeyError("x"), "failed", "unexpected KeyError('x')"),
    ],
)
def test_a_failure_is_stored_with_its_own_cause(
    tmp_path, monkeypatch, scan, owner, method, error, status, reason
):
    def fail(*_, **__):
        raise error

    rig = rig_file(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(owner, method, fail)
        scan(rig)
    with device(rig) as restarted:
        (result,) = find_scans(restarted.controller.store.database, Search(), 5)
    assert (result["status"], result["reason"]) == (status, reason)


def test_a_killed_service_leaves_no_sample_id_on_the_broker(tmp_path, mosquitto, client):
    with Served(rig_file(tmp_path, mosquitto, simulator={"real_time": True})) as served:
        client.wait_online()
        client.ask("start", target=5000, sample_id="Jane Doe")
        assert client.last("progress")["sample_id"] == client.ask("status")["sample_id"] == "Jane Doe"
        served.kill()
    wait_until(lambda: client.last("availability") == "offline")
    with Client(mosquitto.broker) as latecomer:
        retained = [latecomer.last("state"), latecomer.last("availability"), latecomer.heard("progress")]
    assert "Jane" not in str(retained)
