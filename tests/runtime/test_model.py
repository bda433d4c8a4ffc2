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

from leukoscope.analysis.white_cells import classify_cell
from leukoscope.errors import ModelError
from leukoscope.model.classifier import SHIPPED_MODEL, Model, load_model
from leukoscope.model.decision import couple, decide
from pictures import UM_PER_PX, drawn

SHIPPED = SHIPPED_MODEL.read_bytes()
THRESHOLDS = load_model().file.thresholds
CLASSES = ("blast", "immature_granulocyte", "lymphocyte", "neutrophil", "platelet", "smudge")


@pytest.fixture(scope="module")
def model():
    return load_model()


def rewritten(changes):
    source, buffer = zipfile.ZipFile(io.BytesIO(SHIPPED)), io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in source.namelist():
            archive.writestr(name, changes.get(name, lambda data: data)(source.read(name)))
    return buffer.getvalue()


def with_manifest(**values):
    return rewritten({"manifest.json": lambda data: json.dumps({**json.loads(data), **values})})


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda: b"", "damaged"),
        (lambda: SHIPPED[: len(SHIPPED) // 2], "damaged"),
        (lambda: SHIPPED[:99_999] + bytes([SHIPPED[99_999] ^ 1]) + SHIPPED[100_000:], "damaged"),
        (lambda: rewritten({"svm.onnx": lambda data: data[:100]}), "damaged"),
        (lambda: with_manifest(classes=["a", "b", "c"]), "damaged"),
        (lambda: with_manifest(classes=["a", "b"]), "damaged"),
        (lambda: with_manifest(log_odds_per_margin=[-1] * 55), "damaged"),
        (lambda: with_manifest(format=3), "format 3"),
        (lambda: with_manifest(thresholds={"sure": 0.8}), "damaged"),
    ],
)
def test_a_damaged_model_is_refused_by_name(damage, cause):
    with pytest.raises(ModelError, match=f"mine.lkm: .*{cause}"):
        Model.from_bytes(damage(), "mine.lkm")


def test_the_shipped_model_is_small_and_owns_up_to_its_drawn_cells(model):
    assert len(SHIPPED) <= 30_000_000
    assert model.file.card["drawn_or_cut_from_empty_fields"]["neutrophil"] > 0
    assert model.file.to_bytes() == SHIPPED


@given(st.lists(st.floats(0.01, 1), min_size=2, max_size=8))
def test_coupling_recovers_the_probabilities_behind_consistent_margins(weights):
    truth = np.array(weights) / sum(weights)
    first, second = np.triu_indices(len(truth), 1)
    assert couple(np.log(truth[first] / truth[second]) / 3, len(truth), 3) == pytest.approx(truth)


@given(st.lists(st.floats(0.001, 1), min_size=6, max_size=6), st.sampled_from([0, 1]))
def test_the_prior_never_turns_a_blast_or_immature_cell_into_a_normal_one(weights, abnormal):
    weights[abnormal] = 1.01 * max(weights)
    call = decide(np.array(weights) / sum(weights), CLASSES, THRESHOLDS, readable=True, from_smear=True)
    assert call.label in ("blast", "immature_granulocyte", "unidentified")


def test_a_close_call_is_unidentified_but_keeps_its_best_label():
    call = decide(np.array([0, 0, 0.55, 0.45, 0, 0]), CLASSES, THRESHOLDS, readable=True, from_smear=False)
    assert call[:4] == ("unidentified", "lymphocyte", 0.55, "neutrophil")


def strangers():
    rng = np.random.default_rng(5)
    text = cv2.putText(
        np.full((200, 300, 3), (250, 220, 190), np.uint8), "Lab 7", (20, 120), 0, 2.5, (20, 20, 160), 8
    )
    return {
        "white": np.full((360, 360, 3), 255, np.uint8),
        "black": np.zeros((360, 360, 3), np.uint8),
        "noise": rng.integers(0, 256, (360, 360, 3), np.uint8),
        "gradient": np.dstack([*np.indices((256, 256)), np.full((256, 256), 90)]).astype(np.uint8),
        "text": text,
        "dirt": cv2.ellipse(
            np.full((360, 360, 3), 230, np.uint8), (180, 180), (60, 35), 30, 0, 360, (50, 55, 60), -1
        ),
    }


@pytest.mark.parametrize("name", strangers())
def test_what_is_no_cell_is_an_artefact(model, name):
    assert classify_cell(strangers()[name], model).label == "artefact"


@pytest.mark.parametrize(
    "spoil",
    [
        lambda patch: cv2.GaussianBlur(patch, (0, 0), 6),
        lambda patch: (240 + (patch - 240.0) * 0.15).astype(np.uint8),
        lambda patch: (0.95 * patch.mean(axis=2, keepdims=True) + 0.05 * patch).astype(np.uint8),
    ],
    ids=["defocused", "faded", "colourless"],
)
def test_a_spoilt_cell_is_never_typed(model, spoil):
    patch = drawn("neutrophil")[0]
    assert classify_cell(patch, model, UM_PER_PX).label == "neutrophil"
    call = classify_cell(spoil(patch), model, UM_PER_PX)
    assert (call.label, call.readable) == ("unidentified", False)


def test_pixels_too_coarse_to_type_give_unidentified(model):
    coarse = cv2.resize(drawn("neutrophil")[0], (72, 72), interpolation=cv2.INTER_AREA)
    assert classify_cell(coarse, model, 0.5).label == "unidentified"


@pytest.mark.parametrize("module", ["leukoscope.model.graph", "leukoscope_trainer.data.cells"])
def test_telemetry_is_off_by_the_time_onnxruntime_is_imported(module):
    spy = f"""
import os, sys
def spy(event, args):
    if event == "import" and args[0] == "onnxruntime":
        print(os.environ["ORT_DISABLE_TELEMETRY"])
sys.addaudithook(spy)
import {module}
"""
    environment = {**os.environ, "ORT_DISABLE_TELEMETRY": "0"}
    assert subprocess.check_output([sys.executable, "-c", spy], env=environment, text=True).split() == ["1"]


def test_a_cell_that_may_be_a_blast_is_not_passed_as_a_lymphocyte():
    call = decide(np.array([0.12, 0, 0.88, 0, 0, 0]), CLASSES, THRESHOLDS, readable=True, from_smear=True)
    assert (call.label, call.best_label) == ("unidentified", "lymphocyte")


@pytest.mark.parametrize(("platelet", "label"), [(0.75, "unidentified"), (0.99, "platelet")])
def test_a_find_is_dropped_only_when_the_model_is_really_sure(platelet, label):
    probabilities = np.array([0, 0, 1 - platelet, 0, platelet, 0])
    assert decide(probabilities, CLASSES, THRESHOLDS, readable=True, from_smear=False).label == label
