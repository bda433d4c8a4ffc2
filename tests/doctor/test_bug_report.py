"""`doctor --report`. The journal is a stand-in here; `tests/installation` reads the real one."""

import io
import json
import os
import subprocess
import sys
import zipfile

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from brokers import Mosquitto
from devices import rig_file
from leukoscope import __version__
from leukoscope.cli.main import main
from leukoscope.doctor.journal import HIDDEN, hide
from leukoscope.domain.request import ScanRequest
from leukoscope.store.scans import FILE_NAME, Store
from pages import desk, stored_slide

# Yes to the sweep, the slide is on, back to the focus that loading stops short of, and confirm.
SWEEP = "y\n\nz 5\nok\n"


@pytest.fixture(autouse=True)
def journal(tmp_path, monkeypatch):
    (tools := tmp_path / "tools").mkdir()
    (tools / "journalctl").write_text(f"#!/bin/sh\ncat {tools}/lines\n")
    (tools / "journalctl").chmod(0o755)
    (tools / "lines").write_text("INFO ready\n")
    monkeypatch.setenv("PATH", f"{tools}:{os.environ['PATH']}")
    return tools / "lines"


@pytest.fixture
def report(tmp_path, monkeypatch):
    def save(rig, answers=""):
        """The summary, and each file by name."""
        monkeypatch.setattr(sys, "stdin", io.StringIO(answers))
        main(["doctor", "--config", str(rig.path), "--report", str(tmp_path / "bug.zip")])
        with zipfile.ZipFile(tmp_path / "bug.zip") as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
        return json.loads(files["bug-report.json"]), files

    return save


def test_the_report_holds_every_part_and_the_sweep_crosses_focus(rig, report):
    summary, files = report(rig, SWEEP)
    assert summary["left_out"] == {}
    assert summary["versions"]["leukoscope"] == __version__
    assert f"numpy {np.__version__}" in summary["versions"]["packages"]
    assert summary["config"]["stage"]["port"] == str(rig.board.port)
    assert files["calibration-40x.json"] == (rig.config.state_dir / "calibration-40x.json").read_bytes()
    assert files["log.txt"] == b"INFO ready\n"
    planes = summary["sweep"]
    assert [plane["z_um"] for plane in planes] == list(range(-8, 9))
    assert max(plane["sharpness"] for plane in planes) > 1.5 * min(plane["sharpness"] for plane in planes)
    assert all(cv2.imdecode(np.frombuffer(files[plane["file"]], np.uint8), 1).std() > 1 for plane in planes)
    assert (rig.motors_um.z_um, rig.board.led) == (pytest.approx(0, abs=0.1), 0)


def test_the_sweep_needs_no_calibration_and_keeps_within_the_limits(rig, report):
    (rig.config.state_dir / "calibration-40x.json").unlink()
    rig.edit("z_um = [-200, 70]", "z_um = [-200, 3.5]")
    summary, _ = report(rig, SWEEP)
    assert [plane["z_um"] for plane in summary["sweep"]] == list(range(-8, 4))
    assert summary["left_out"] == {"calibration": "none is stored"}


def test_a_manual_stage_is_swept_by_its_operator(rig, emulate, report):
    summary, _ = report(emulate("manual"), "y\nok\n\n\n\nok\n")
    assert [plane["z_um"] for plane in summary["sweep"]] == [None] * 3


@pytest.mark.parametrize("answers", ["", "\n", "no\n"])
def test_nothing_moves_without_a_yes(rig, report, answers):
    summary, _ = report(rig, answers)
    assert (list(summary["left_out"]), rig.board.move_durations_s) == (["sweep"], [])


def test_no_secret_and_no_sample_id_is_in_any_part(rig, report, journal, tmp_path):
    with Store(rig.config.state_dir) as store:
        scan, _ = stored_slide(store, ["neutrophil"], sample_id="H-4711")
        for sample_id in ("Müller 4712", "H-4711-4713"):
            desk(store, scan).describe(ScanRequest(sample_id=sample_id))
    journal.write_text(
        "ERROR H-4711, then Müller 4712, then H-4711-4713_a.png\n"
        'INFO command order-4714: refused: "the rig\'s busy with 4715"\n'
        "ERROR command 4716 failed\n"
        '  File "/opt/leukoscope/job.py", line 3, in run\n'
        "KeyError: '4717'\n"
        "WARNING localhost refuses ward-nine; the stage's motor stalled\n"
    )
    (tmp_path / "password").write_text("hunter-two")
    with Mosquitto(tmp_path) as broker:
        mqtt = f'host = "localhost"\nport = {broker.port}\ndevice = "a"\n'
        mqtt += 'username = "ward-nine"\npassword_file = "password"'
        rig.edit("[camera]", f'[report]\nlaboratory = "St Elsewhere"\n[mqtt]\n{mqtt}\n[camera]')
        summary, files = report(rig)
    log = files["log.txt"].decode()
    assert "471" not in log
    everything = b"".join(files.values()).decode()
    assert not [
        text
        for text in ("hunter-two", "ward-nine", "localhost", "Elsewhere", "H-47", "ller 47")
        if text in everything
    ]
    assert '"/opt/leukoscope/job.py", line 3' in log
    assert "the stage's motor stalled" in log
    assert summary["config"]["mqtt"]["port"] == broker.port


@given(st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=20))
def test_any_id_is_hidden_as_plain_text(sample_id):
    assert hide(f" {sample_id}\n", [sample_id]) == f" {HIDDEN}\n"


def test_a_log_that_cannot_be_made_safe_is_left_out(rig, report):
    (rig.config.state_dir / FILE_NAME).write_bytes(b"no store" * 1000)
    summary, files = report(rig)
    assert "log.txt" not in files
    assert "which sample ids to hide" in summary["left_out"]["log"]


def test_a_refused_rig_file_is_described_but_not_copied(rig, report):
    rig.edit("[camera]", '[mqtt]\nhost = "localhost"\ndevice = "a"\npassword = "hunter-two"\n[camera]')
    summary, files = report(rig)
    assert "password" in summary["checks"][0]["detail"]
    assert b"hunter-two" not in b"".join(files.values())


def test_a_library_that_kills_its_importer_does_not_cost_the_report(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    (tmp_path / "numpy.py").write_text("import os\nos._exit(9)")
    command = [
        sys.executable,
        "-m",
        "leukoscope",
        "doctor",
        "--config",
        rig_file(tmp_path),
        "--report",
        "bug.zip",
    ]
    assert (
        subprocess.run(command, cwd=tmp_path, capture_output=True, stdin=subprocess.DEVNULL).returncode == 1
    )
    assert zipfile.ZipFile(tmp_path / "bug.zip").namelist() == ["bug-report.json"]


def test_only_an_earlier_bug_report_is_replaced(rig, report, tmp_path, capsys):
    report(rig)
    assert "sweep" in report(rig, SWEEP)[0]
    with zipfile.ZipFile(path := tmp_path / "bug.zip", "w") as archive:
        archive.writestr("holiday.jpg", "")
    assert main(["doctor", "--report", str(path)]) == 1
    assert "will not be replaced" in capsys.readouterr().err
    assert zipfile.ZipFile(path).namelist() == ["holiday.jpg"]
