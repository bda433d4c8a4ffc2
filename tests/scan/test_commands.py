import json
import shutil
import signal
import subprocess
import sys

import pytest

import needs
from brokers import Mosquitto
from devices import rig_file, schema
from leukoscope.analysis.analysers import analysers_for
from leukoscope.cli.main import main
from leukoscope.config.file import load_config
from leukoscope.domain.request import ScanRequest
from leukoscope.images import images_in
from leukoscope.instrument.assembly import open_instrument
from leukoscope.instrument.scanning import InstrumentScan
from leukoscope.model.classifier import load_model
from leukoscope.run import MemoryRecord, run
from leukoscope.scan.cancel import Cancel
from leukoscope.simulator.drawn import NORMAL_BLOOD
from leukoscope.store.recording import open_store


def test_the_demo_prints_what_a_subscriber_received_beside_the_truth(tmp_path, capsys):
    assert main(["demo", "--target", "6", "--report", str(tmp_path / "demo.html")]) == 0
    assert (tmp_path / "demo.html").read_text(encoding="utf-8").count("data:image/") >= 6
    out, err = capsys.readouterr()
    for words in ("subscriber received", "truth", "6 white cells; complete", "(drawn)", "simulated seconds"):
        assert words in out
    assert "The smear is drawn" in err
    assert "6/6 cells" in err


def normal_blood(source, folder):
    for label, share in NORMAL_BLOOD.items():
        (folder / label).mkdir(parents=True)
        for path in images_in(source / label)[: round(2 * share)]:
            shutil.copy(path, folder / label)
    return folder


def test_the_demo_counts_real_cells_and_mosquitto_sub_hears_of_it(data, tmp_path, capsys):
    with Mosquitto(tmp_path) as mosquitto:
        # The first call leaves a session, in which the broker keeps the result for the second.
        listen = [needs.program("mosquitto_sub"), "-h", "127.0.0.1", "-p", str(mosquitto.port)]
        listen += ["-c", "-i", "listener", "-q", "1", "-t", "leukoscope/+/result", "-W", "30"]
        subprocess.run([*listen, "-E"], check=True)
        cells = str(normal_blood(data / "cells/pbc/test", tmp_path / "cells"))
        assert main(["demo", "--cells", cells, "--broker", mosquitto.address, "--json"]) == 0
        heard = json.loads(subprocess.run([*listen, "-C", "1"], check=True, capture_output=True).stdout)
    document = json.loads(capsys.readouterr().out)
    schema("result").validate(heard)
    assert heard == {key: value for key, value in document.items() if key != "cells"}
    marks = document["simulation"]
    assert (document["total"], marks["duplicates"]) == (100, 0)
    assert marks["missed"] <= 2
    assert marks["labels_right"] >= 90


@pytest.mark.parametrize("folder", ["missing", "."])
def test_the_demo_names_a_folder_that_has_no_classes(tmp_path, capsys, folder):
    assert main(["demo", "--cells", str(tmp_path / folder)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert str(tmp_path) in line


def test_a_scan_is_printed_and_stored(tmp_path, capsys):
    rig = rig_file(tmp_path)
    assert main(["scan", "--config", str(rig), "--target", "12", "--sample-id", "S-1", "--json"]) == 0
    document = json.loads(capsys.readouterr().out)
    assert (document["total"], document["sample_id"], document["simulated"]) == (12, "S-1", True)
    with open_store(load_config(rig)) as store:
        assert store.document(document["id"]) == document


def test_a_short_scan_says_why_and_fails(tmp_path, capsys):
    rig = rig_file(tmp_path, scan={"target_cells": 200, "max_area_mm2": 0.03})
    assert main(["scan", "--config", str(rig), "--report", str(tmp_path / "scan.json")]) == 1
    assert json.loads((tmp_path / "scan.json").read_text(encoding="utf-8"))["status"] == "incomplete"
    out, err = capsys.readouterr()
    assert "incomplete (too few cells" in out
    assert "simulated" in out
    assert err.splitlines()[-1].startswith("error: too few cells")


def test_a_bad_request_is_refused_in_one_line(tmp_path, capsys):
    assert main(["scan", "--config", str(rig_file(tmp_path)), "--wbc", "-4"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "wbc" in line


def test_sigterm_leaves_an_incomplete_result(tmp_path):
    rig = rig_file(tmp_path, simulator={"real_time": True}, scan={"target_cells": 5000})
    command = [sys.executable, "-m", "leukoscope", "scan", "--config", rig, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "to go" in line)
        process.send_signal(signal.SIGTERM)
        document = json.loads(process.stdout.read())
    assert (process.returncode, document["status"], document["reason"]) == (
        1,
        "incomplete",
        "stopped by SIGTERM",
    )


def test_motors_and_lamp_are_off_after_a_scan(tmp_path):
    with open_instrument(load_config(rig_file(tmp_path))) as instrument:
        scope = instrument.simulation
        model, scan = load_model(), InstrumentScan(instrument, ScanRequest(target=3), Cancel())
        assert run(scan, analysers_for(model), MemoryRecord(model.identity))["status"] == "complete"
        assert scope.stage.holding
        instrument.rest()
        assert (scope.stage.holding, scope.light.brightness) == (False, 0)
