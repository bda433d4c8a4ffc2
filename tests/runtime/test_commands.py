import dataclasses
import json
import math
import subprocess
import sys

import cv2
import numpy as np
import pytest
from benchmarks.public_data import bccd_fields, bccd_types, recall_and_precision, typed_answers

from leukoscope.analysis.white_cells import find_cells
from leukoscope.api import count
from leukoscope.cli.main import COMMANDS, main
from leukoscope.images import read_image
from leukoscope.model.classifier import load_model
from leukoscope.simulator.rigs import LEADSCREW
from leukoscope.simulator.smear import Smear
from leukoscope.simulator.virtual import VirtualMicroscope
from pictures import drawn, field_of, red_cells


def run(capfd, *words):
    status = main([str(word) for word in words])
    out, err = capfd.readouterr()
    return status, out, err


def save(path, image):
    cv2.imwrite(str(path), image)
    return path


def test_count_finds_places_and_types_each_cell(tmp_path, capfd):
    field = save(tmp_path / "field.png", field_of("neutrophil", "platelet", "lymphocyte", "eosinophil"))
    status, out, err = run(capfd, "count", field, "--json")
    document = json.loads(out)
    cells = sorted(document["cells"], key=lambda cell: cell["x_px"])
    assert (status, document["status"], document["total"]) == (0, "complete", 3)
    assert [cell["label"] for cell in cells] == ["neutrophil", "lymphocyte", "eosinophil"]
    assert np.allclose(
        [(cell["x_px"], cell["y_px"]) for cell in cells], [(90, 90), (450, 90), (630, 90)], atol=20
    )
    assert document["um_per_px"] == pytest.approx(0.2, rel=0.12)
    assert "Scale from the red cells" in err


def test_count_prints_intervals_and_saves_marked_fields_without_overwriting(tmp_path, capfd):
    field = save(tmp_path / "field.png", field_of("neutrophil", "lymphocyte"))
    for _ in range(2):
        _, out, _ = run(capfd, "count", field, "--um-per-px", 0.2, "--marked", tmp_path / "marked")
    assert ["neutrophil", "1", "50.0", "1.3–98.7"] in [line.split() for line in out.splitlines()]
    assert "short_count" in out
    first, _ = sorted((tmp_path / "marked").iterdir())
    assert (cv2.absdiff(cv2.imread(str(first)), cv2.imread(str(field))) > 80).any()


@pytest.mark.parametrize(
    "image", [red_cells(), np.full((480, 640, 3), 230, np.uint8), np.full((9, 9, 3), 230, np.uint8)]
)
def test_a_field_with_no_cells_gives_zero(tmp_path, capfd, image):
    status, out, _ = run(capfd, "count", save(tmp_path / "a.png", image), "--json")
    assert (status, json.loads(out)["total"], json.loads(out)["cells"]) == (0, 0, [])


@pytest.mark.parametrize("command", ["classify", "count"])
def test_bad_files_get_a_line_each_and_do_not_lose_the_rest(tmp_path, capfd, command):
    good = save(tmp_path / "good.png", drawn("monocyte")[0])
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "words.png").write_text("not an image")
    (tmp_path / "cut.png").write_bytes(good.read_bytes()[:20_000])
    status, out, err = run(capfd, command, tmp_path / "absent.jpg", tmp_path, "--json", "--um-per-px", 0.2)
    causes = {
        "absent.jpg": "No such file",
        "cut.png": "truncated",
        "empty.jpg": "empty",
        "words.png": "not a JPEG",
    }
    assert status == 1
    for line, (name, cause) in zip(err.splitlines(), causes.items(), strict=True):
        assert name in line
        assert cause in line
    answer = json.loads(out)
    if command == "count":
        assert (answer["status"], answer["counts"]["monocyte"]) == ("incomplete", 1)
    else:
        assert (answer["path"], answer["label"]) == (str(good), "monocyte")


def test_a_damaged_model_gets_one_line(tmp_path, capfd):
    (tmp_path / "m.lkm").write_text("junk")
    status, out, err = run(capfd, "classify", tmp_path, "--model", tmp_path / "m.lkm")
    assert (status, out, len(err.splitlines())) == (1, "", 1)
    assert "m.lkm: damaged" in err


@pytest.mark.parametrize("command", COMMANDS)
def test_help_loads_no_heavy_library(command):
    words = [sys.executable, "-X", "importtime", "-m", "leukoscope", command, "--help"]
    imports = subprocess.run(words, capture_output=True, text=True, check=True).stderr
    loaded = {line.split("|")[-1].strip() for line in imports.splitlines()}
    assert "argparse" in loaded
    assert not loaded & {"numpy", "cv2", "onnxruntime", "pydantic", "flask"}


def test_an_answer_does_not_depend_on_the_other_files(data, capfd):
    paths = sorted((data / "cells/jhu/train/monocyte").iterdir())[:12]
    together = run(capfd, "classify", *paths, "--json")[1].splitlines()
    assert run(capfd, "classify", paths[5], "--json")[1].splitlines() == [together[5]]


def test_a_batch_spread_over_processes_keeps_its_order_answers_and_errors(tmp_path, capfd):
    labels = ["neutrophil", "lymphocyte", "eosinophil"] * 210
    paths = [save(tmp_path / f"{index:03}.png", drawn(label)[0]) for index, label in enumerate(labels)]
    paths[100].write_bytes(paths[100].read_bytes()[:500])
    status, out, err = run(capfd, "classify", tmp_path, "--json")
    assert [json.loads(line)["label"] for line in out.splitlines()] == labels[:100] + labels[101:]
    assert out.splitlines()[:3] == run(capfd, "classify", *paths[:3], "--json")[1].splitlines()
    assert (status, len(err.splitlines())) == (1, 1)
    assert "100.png" in err


def test_the_shipped_model_on_pbc(data, capfd):
    calls = [
        json.loads(line) for line in run(capfd, "classify", data / "cells/pbc/test", "--json")[1].splitlines()
    ]
    assert len(calls) == 1150
    assert np.mean([call["best_label"] == call["path"].split("/")[-2] for call in calls]) >= 0.98


def test_count_on_another_microscope(data, capfd):
    # Some of these fields overlap, and each has its own boxes, so each is counted alone.
    paths, model = [field.path for field in bccd_fields(data)], load_model()
    um_per_px = json.loads(run(capfd, "count", *paths[::6], "--json")[1])["um_per_px"]
    cells = [
        cell | {"field": path}
        for path in paths
        for cell in count(read_image(path), model, um_per_px)["cells"]
    ]
    assert min(recall_and_precision(bccd_fields(data), cells)) >= 0.97
    answers = [
        best == truth for truth, _, best, _ in typed_answers(bccd_types(data), cells) if truth != "eosinophil"
    ]
    assert len(answers) == 257
    assert np.mean(answers) >= 0.92


def test_colour_casts_pointers_and_scale_bars_give_no_white_cells(data, capfd):
    status, out, _ = run(capfd, "count", data / "fields/chula/empty_test", "--json")
    assert status == 0
    assert json.loads(out)["total"] <= 1


def test_heaped_red_cells_and_platelets_invent_no_white_cell():
    rig = dataclasses.replace(LEADSCREW, start_defocus_um=0.8)
    model = load_model()
    for seed in range(30, 40):
        field = VirtualMicroscope(rig, Smear(seed, 0, thickness=1.3), seed).render()
        assert find_cells(field, rig.um_per_px, model, seed) == []


@pytest.mark.parametrize(
    "name",
    [
        *(f"pbc/train/monocyte/MO_{number}" for number in (100695, 111681, 220143, 29749, 452441, 80368)),
        *(f"jhu/train/blast/BL_{number}" for number in (11301968, 12985222, 13336781, 14661306, 16234559)),
    ],
)
def test_a_pinched_nucleus_or_a_blast_that_fills_its_field_is_one_cell(data, name):
    cells = find_cells(read_image(data / f"cells/{name}.jpg"), 0.1, load_model(), name)
    assert [cell.best_label for cell in cells if math.dist((cell.x_px, cell.y_px), (180, 180)) < 110] == [
        name.split("/")[2]
    ]


def test_an_ascii_terminal_still_gets_the_result(tmp_path):
    field = save(tmp_path / "é.png", field_of("neutrophil", "lymphocyte"))
    words = [sys.executable, "-m", "leukoscope", "count", field]
    assert b"2 white cells" in subprocess.check_output(words, env={"PYTHONIOENCODING": "ascii"})
