import json
import os

import pytest

from brokers import Mosquitto
from leukoscope.cli.main import main
from leukoscope.hardware import gpio_pins
from leukoscope.simulator.faults import Fault
from leukoscope.store.scans import FILE_NAME, Store
from pages import stored_slide


@pytest.fixture
def doctor(capsys):
    def run(rig=None):
        """The failures by name, and the whole report."""
        status = main(["doctor", "--json", *(["--config", str(rig.path)] if rig else [])])
        report = json.loads(capsys.readouterr().out)
        failures = {
            entry["check"]: entry["detail"] for entry in report["checks"] if entry["status"] == "failed"
        }
        assert (status, report["ok"]) == (int(bool(failures)), not failures)
        return failures, {entry["check"]: entry for entry in report["checks"]}

    return run


def test_a_sound_rig_passes_and_nothing_moves(rig, doctor):
    failures, report = doctor(rig)
    assert failures == {}
    assert {"picamera2", "serial", "permissions", "disk", "model", "calibration", "stage", "camera"} < set(
        report
    )
    assert report["broker"]["status"] == "skipped"
    assert (rig.board.move_durations_s, rig.board.led) == ([], 0)


def test_one_failure_does_not_hide_another(rig, doctor, tmp_path):
    rig.board.unplug()
    rig.edit(rig.board.port, "unplugged")
    rig.sensor.plugged_in = False
    (tmp_path / "state/calibration-40x.json").unlink()
    (tmp_path / "model.lkm").write_text("no model")
    rig.edit("[camera]", 'model = "model.lkm"\n[store]\nmin_free_mb = 1_000_000_000\n[camera]')
    failures, _ = doctor(rig)
    remedies = {
        "permissions": "check the cable",
        "disk": "free some space",
        "model": "deploy the model again",
        "calibration": "run `leukoscope calibrate`",
        "stage": "/dev/serial/by-id",
        "light": "/dev/serial/by-id",
        "camera": "ribbon cable",
    }
    assert failures.keys() == remedies.keys()
    assert all(remedy in failures[check] for check, remedy in remedies.items())


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path, sound: path.write_bytes(sound[: -60 * 4096] + bytes(60 * 4096)),
        lambda path, sound: path.write_bytes(sound[: len(sound) // 2]),
        lambda path, sound: path.write_bytes(b""),
        lambda path, sound: path.unlink(),
    ],
    ids=["zeroed", "cut short", "empty", "gone"],
)
def test_a_damaged_store_fails_and_is_left_as_it_is(rig, doctor, spoil):
    path = rig.config.state_dir / FILE_NAME
    assert doctor(rig)[1]["store"]["detail"] == "no store yet"
    with Store(path.parent) as store:
        stored_slide(store, ["neutrophil"] * 40)
    assert "intact" in doctor(rig)[1]["store"]["detail"]
    spoil(path, path.read_bytes())
    spoilt = path.exists() and path.read_bytes()

    failures, _ = doctor(rig)

    assert failures.keys() == {"store"}
    assert "restore it from a backup" in failures["store"]
    assert (path.exists() and path.read_bytes()) == spoilt


def test_an_unconfirmed_direction_of_z_fails_as_a_scan_would(rig, doctor):
    (rig.config.state_dir / "z-direction.json").unlink()
    failures, _ = doctor(rig)
    assert failures.keys() == {"stage"}
    assert "direction of Z is not confirmed" in failures["stage"]


def test_a_dead_lamp_is_noticed(rig, doctor):
    rig.scope.faults.add(Fault.LAMP_OFF)
    assert "check the lamp" in doctor(rig)[0]["camera"]


def test_a_closed_dma_heap_is_named(rig, doctor, monkeypatch):
    # The tests may run as root, to whom the kernel refuses nothing.
    monkeypatch.setattr(os, "access", lambda path, mode: "dma_heap" not in str(path))
    assert "dma_heap/system; install firmware_config/udev" in doctor(rig)[0]["permissions"]


def test_a_state_folder_that_cannot_be_made_is_named(rig, doctor):
    rig.edit('"state"', '"rig.toml/state"')
    assert "set state_dir" in doctor(rig)[0]["disk"]


def test_a_mistake_in_the_rig_file_is_a_finding(rig, doctor):
    rig.edit("settle_s", "settle")
    failures, report = doctor(rig)
    assert "did you mean settle_s?" in failures["config"]
    assert report["model"]["status"] == "ok"


def test_the_broker_is_tried(rig, doctor, tmp_path):
    with Mosquitto(tmp_path) as broker:
        rig.edit("[camera]", f'[mqtt]\nhost = "127.0.0.1"\nport = {broker.port}\ndevice = "bench"\n[camera]')
        assert doctor(rig)[1]["broker"]["status"] == "ok"
        broker.stop()
        assert "check that it runs" in doctor(rig)[0]["broker"]


def test_libraries_that_fail_or_crash_on_import_are_explained(emulate, doctor, tmp_path, monkeypatch):
    (tmp_path / "onnxruntime.py").write_text(
        "import os, resource, signal\nresource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "os.kill(os.getpid(), signal.SIGILL)"
    )
    (tmp_path / "picamera2.py").write_text("raise ValueError('numpy.dtype size changed')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(gpio_pins, "DEVICES", tmp_path)
    failures, report = doctor(emulate("manual"))
    assert failures.keys() == {"onnxruntime", "picamera2"}
    assert "(Illegal instruction): `pip install 'onnxruntime>=1.22'`" in failures["onnxruntime"]
    assert "numpy.dtype size changed: pip has replaced the numpy" in failures["picamera2"]
    assert "model" not in report


def test_the_bench_times_each_step_without_a_rig(capsys):
    assert main(["doctor", "--bench"]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if " ms per " in line]
    assert [row[0] for row in rows] == ["flat", "sharpness", "locate", "classify"]
    assert all(float(row[-4]) > 0 for row in rows)
