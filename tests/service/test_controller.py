import threading
import time

import pytest
from gpiozero.pins.mock import MockFactory

from brokers import wait_until
from devices import device, rig_file, stored_scan
from leukoscope.config.file import load_config
from leukoscope.domain.request import ScanRequest
from leukoscope.errors import HardwareError, InputError
from leukoscope.service import run
from leukoscope.service.control import button, lender
from leukoscope.simulator.faults import Fault
from leukoscope.store.database import StoreError
from leukoscope.store.outbox import MQTT
from pages import desk


def finished(controller, scan_id):
    document = wait_until(lambda: controller.store.document(scan_id))
    wait_until(lambda: controller.status().scan_id != scan_id)
    return document


def test_with_no_broker_configured_none_is_contacted_and_nothing_queues(tmp_path):
    with device(rig_file(tmp_path)) as service:
        controller = service.controller
        documents = [finished(controller, controller.start(ScanRequest())) for _ in range(2)]
        assert [document["total"] for document in documents] == [3, 3]
        assert not service.connections
        assert controller.store.outbox(MQTT).waiting() == 0
        with controller.store.database.reading() as sql:
            assert [row[0] for row in sql.execute("SELECT sequence FROM scans")] == [1, 2]
        assert service.instruments[-1].simulation.light.brightness == 0


def test_a_start_the_moment_a_result_is_stored_is_not_busy(tmp_path, monkeypatch):
    with device(rig_file(tmp_path, store={"keep_scans": 5})) as service:
        controller, stored = service.controller, threading.Event()
        monkeypatch.setattr(controller.store, "prune", lambda *_: (stored.set(), time.sleep(0.1), 0)[-1])
        first = controller.start(ScanRequest())
        assert stored.wait(60)
        assert controller.start(ScanRequest()) != first


def test_a_slide_is_loaded_and_confirmed_before_a_stage_without_endstops_scans(tmp_path):
    with device(rig_file(tmp_path, simulator={"homes": False})) as service:
        controller = service.controller
        with pytest.raises(HardwareError, match="confirm"):
            controller.start(ScanRequest())
        in_focus = controller.view().sharpness
        controller.move(z_um=-40).result()
        assert controller.view().sharpness < in_focus
        controller.move(z_um=40).result()
        controller.take("confirm").result()
        assert finished(controller, controller.start(ScanRequest()))["status"] == "complete"


def test_a_hung_camera_ends_the_scan_and_the_instrument_is_reopened(tmp_path, monkeypatch):
    monkeypatch.setattr(lender, "_REOPEN_EVERY_S", 0)
    with device(rig_file(tmp_path)) as service:
        controller, states = service.controller, []
        controller.watch(states.append)
        service.instruments[0].simulation.faults.add(Fault.HUNG_CAMERA)
        document = finished(controller, controller.start(ScanRequest()))
        assert (document["status"], "no frame" in document["reason"]) == ("incomplete", True)
        wait_until(lambda: controller.status().state == "idle")
        assert any("no frame" in (status.problem or "") for status in states)
        assert len(service.instruments) == 2
        assert finished(controller, controller.start(ScanRequest()))["status"] == "complete"


def test_hardware_that_cannot_be_opened_is_reported_and_never_replaced(tmp_path):
    def opener(config):
        raise HardwareError("no camera is connected")

    with run.running_service(load_config(rig_file(tmp_path)), opener) as service:
        status = service.controller.status()
        assert (status.state, status.problem) == ("fault", "no camera is connected")
        assert service.controller.is_healthy()
        with pytest.raises(HardwareError, match="no camera"):
            service.controller.start(ScanRequest())


def test_a_bug_in_a_scan_gives_a_result_and_leaves_the_device_usable(tmp_path, monkeypatch):
    with device(rig_file(tmp_path)) as service:
        controller = service.controller
        with monkeypatch.context() as patch:
            patch.setattr(service.instruments[0].camera, "capture", lambda: 1 / 0)
            document = finished(controller, controller.start(ScanRequest()))
        assert (document["status"], "division by zero" in document["reason"]) == ("failed", True)
        assert finished(controller, controller.start(ScanRequest()))["status"] == "complete"


def test_a_result_that_the_disk_refuses_is_stored_once_it_can_be(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise StoreError("database or disk is full")

    with device(rig_file(tmp_path)) as service:
        controller = service.controller
        with monkeypatch.context() as patch:
            patch.setattr(controller.store, "finish", refuse)
            scan_id = controller.start(ScanRequest())
            wait_until(lambda: "disk is full" in (controller.status().problem or ""))
        assert finished(controller, scan_id)["total"] == 3


def test_a_watcher_that_raises_stops_neither_scans_nor_other_watchers(tmp_path):
    with device(rig_file(tmp_path)) as service:
        controller, states = service.controller, []
        controller.watch(lambda status: 1 / 0)
        controller.watch(lambda status: states.append(status.state))
        for _ in range(2):
            assert finished(controller, controller.start(ScanRequest()))["status"] == "complete"
        controller.move(x_um=1).result(60)
        assert {"idle", "scanning", "moving"} == set(states)


def test_the_watchdog_starves_while_a_watcher_hangs(tmp_path):
    released = threading.Event()
    with device(rig_file(tmp_path, service={"stall_s": 0.2})) as service:
        threading.Thread(target=service.controller.watch, args=[lambda status: released.wait(60)]).start()
        wait_until(lambda: not service.controller.is_healthy())
        released.set()
        wait_until(service.controller.is_healthy)


def test_the_retention_rule_runs_after_each_scan(tmp_path):
    with device(rig_file(tmp_path, store={"keep_scans": 1})) as service:
        controller = service.controller
        old = stored_scan(controller.store, sample_id="S1")["id"]
        desk(controller.store, old).sign()
        finished(controller, controller.start(ScanRequest()))
        with pytest.raises(InputError, match="no scan"):
            controller.store.document(old)


def test_the_watchdog_starves_while_a_scan_hangs(tmp_path, monkeypatch):
    notices, released = [], threading.Event()
    monkeypatch.setattr(run.systemd, "notify", notices.append)
    with device(rig_file(tmp_path, service={"stall_s": 0.2})) as service:
        service.check_health()
        assert notices == ["WATCHDOG=1\nSTATUS=idle"]
        camera = service.instruments[0].camera
        monkeypatch.setattr(camera, "capture", lambda capture=camera.capture: released.wait() and capture())
        scan_id = service.controller.start(ScanRequest())
        wait_until(lambda: not service.controller.is_healthy())
        service.check_health()
        released.set()
        assert len(notices) == 1
        assert finished(service.controller, scan_id)["reason"] == "the service hung"


def test_the_button_starts_a_scan_but_not_by_being_down_at_boot(tmp_path, monkeypatch):
    factory = MockFactory()
    monkeypatch.setattr(button, "pin_factory", lambda chip: factory)
    pin = factory.pin(17)
    # A mock pin follows its pull-up, where a button that is held down would not.
    monkeypatch.setattr(pin, "_set_pull", lambda pull: setattr(pin, "_pull", pull))
    pin.drive_low()
    with device(rig_file(tmp_path, service={"button_pin": 17}, simulator={"real_time": True})) as service:
        assert service.controller.status().state == "idle"
        pin.drive_high()
        pin.drive_low()
        scan_id = service.controller.status().scan_id
        assert scan_id
        pin.drive_high()
        pin.drive_low()
        assert service.controller.status().scan_id == scan_id
