import json
import shutil

import cv2
import numpy as np
import pytest
from benchmarks.shifts import STAINS

from leukoscope.errors import ModelError
from leukoscope.images import images_in, read_image
from leukoscope.model.classifier import Model, load_model
from leukoscope.model.decision import couple
from leukoscope.model.recipe import Recipe
from leukoscope_trainer.cli.main import main
from leukoscope_trainer.data.cells import Cells, load_cells
from leukoscope_trainer.data.dataset import list_samples
from leukoscope_trainer.training import export, measure
from leukoscope_trainer.training.adapt import adapt, compare
from leukoscope_trainer.training.scores import scores
from leukoscope_trainer.training.svm import calibrate, calibrate_pairs, fit_svm
from pictures import drawn, save_classes

LABELS = ("basophil", "lymphocyte", "neutrophil")


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("drawn")
    return save_classes(root / "train", LABELS, 14), save_classes(root / "new", LABELS, 6, seed=8)


def run(capfd, *words):
    status = main([str(word) for word in words])
    out, err = capfd.readouterr()
    return status, out, err


@pytest.mark.parametrize("recipe", ["ofast", "default"])
def test_fit_then_evaluate(folders, tmp_path, capfd, recipe):
    assert run(capfd, "fit", folders[0], "--recipe", recipe, "--out", tmp_path / "m.lkm")[0] == 0
    _, out, _ = run(
        capfd, "evaluate", folders[1], "--model", tmp_path / "m.lkm", "--json", "--plot", tmp_path / "c.png"
    )
    result = json.loads(out)
    assert min(result["accuracy"], result["f1"], result["mcc"]) > 0.8
    assert (tmp_path / "c.png").read_bytes().startswith(b"\x89PNG")


def test_two_classes_are_not_swapped(folders, tmp_path, capfd):
    for label in LABELS[1:]:
        shutil.copytree(folders[0] / label, tmp_path / "two" / label)
    run(capfd, "fit", tmp_path / "two", "--out", tmp_path / "m.lkm")
    calls = load_model(tmp_path / "m.lkm").classify([drawn(label, 6, 8)[0] for label in LABELS[1:]])
    assert tuple(call.label for call in calls) == LABELS[1:]


def test_a_seed_gives_the_same_file_and_the_second_run_measures_nothing(
    folders, tmp_path, capfd, monkeypatch
):
    def fit(seed):
        run(capfd, "fit", folders[0], "--recipe", "ofast", "--seed", seed, "--out", tmp_path / "m.lkm")
        return (tmp_path / "m.lkm").read_bytes()

    first = fit(3)
    monkeypatch.setattr(measure, "measurer", None)
    assert fit(3) == first
    assert fit(4) != first


def test_a_class_with_too_few_cells_is_named(folders, tmp_path, capfd):
    few = save_classes(tmp_path / "few", ["blast"], 1)
    status, _, err = run(capfd, "fit", folders[0], few, "--out", tmp_path / "m.lkm")
    assert (status, len(err.splitlines())) == (1, 1)
    assert "blast has 1" in err
    assert not (tmp_path / "m.lkm").exists()


def test_one_bad_image_is_reported_and_the_rest_are_trained_on(folders, tmp_path, capfd):
    data = shutil.copytree(folders[0], tmp_path / "data")
    (data / "basophil/bad.jpg").write_text("junk")
    status, _, err = run(capfd, "fit", data, "--recipe", "ofast", "--out", tmp_path / "m.lkm")
    assert status == 1
    assert "bad.jpg" in err
    assert load_model(tmp_path / "m.lkm").file.card["real_cells"] == dict.fromkeys(LABELS, 14)


def test_export_fails_when_onnxruntime_disagrees(monkeypatch):
    features = np.random.default_rng(0).normal(size=(60, 4)).astype(np.float32)
    svm, other = (fit_svm(features, (np.arange(60) // step) % 3, Recipe("r", ())) for step in (1, 2))
    wrong = export.export_svm(other, features)
    monkeypatch.setattr(export, "_convert", lambda *_: wrong)
    with pytest.raises(ModelError, match="disagree"):
        export.export_svm(svm, features)


def test_calibration_recovers_a_known_slope():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(4000, 3))
    margins = logits[:, [0, 0, 1]] - logits[:, [1, 2, 2]]
    targets = (rng.random((4000, 1)) > couple(margins, 3, 2.5).cumsum(axis=1)).sum(axis=1)
    assert calibrate(margins, targets, 3) == pytest.approx(2.5, rel=0.08)


def test_scores_against_a_worked_example():
    result = scores(list("aaaabbbbbb"), list("aaabbbbbaa"))
    assert result["confusion"] == [[3, 1], [2, 4]]
    assert result["per_class"]["a"] == pytest.approx(
        {"cells": 4, "precision": 0.6, "recall": 0.75, "f1": 2 / 3}
    )
    assert result["mcc"] == pytest.approx(10 / np.sqrt(600))


def with_coarse_granules(patch):
    """A cell like none that the model knows."""
    cv2.circle(patch, (90, 90), 48, (200, 170, 120), -1)
    for turn in np.linspace(0, 2 * np.pi, 12, endpoint=False):
        cv2.circle(
            patch, (round(90 + 34 * np.cos(turn)), round(90 + 34 * np.sin(turn))), 6, (120, 20, 90), -1
        )
    return cv2.circle(patch, (90, 90), 16, (140, 30, 70), -1)


def test_adapt_learns_a_new_class_and_keeps_the_old_ones(folders, tmp_path, capfd):
    site = tmp_path / "site"
    for path in images_in(
        save_classes(site, ["lymphocyte"], 14).joinpath("lymphocyte").rename(site / "Mast cell")
    ):
        cv2.imwrite(str(path), with_coarse_granules(read_image(path)))
    shutil.copytree(folders[0] / "neutrophil", site / "NEU")
    status, out, _ = run(
        capfd, "adapt", site, "--class", "Mast cell=white-cell", "--out", tmp_path / "m.lkm", "--json"
    )
    report = json.loads(out)
    assert (status, report["new_classes"]) == (0, ["mast_cell"])
    assert report["accuracy_before"] <= 0.5 < 0.85 < report["accuracy_after"]
    calls = load_model(tmp_path / "m.lkm").classify([drawn(label)[0] for label in ("monocyte", "blast")])
    assert [call.best_label for call in calls] == ["monocyte", "blast"]


def test_adapt_halves_the_errors_under_a_strange_stain(data):
    samples = list_samples([data / "cells/pbc/train"])
    plain, _ = load_cells(samples[35::35])
    site, _ = load_cells(samples[::60])
    stain = STAINS["red and blue swapped"]
    shipped = load_model()
    adapted = Model(
        compare(shipped, Cells([stain(p) for p in site.patches], site.labels, site.groups)).file, "new"
    )
    unseen = plain.where(~np.isin(plain.groups, site.groups))

    def errors(model, patches):
        return np.sum([call.best_label for call in model.classify(patches)] != unseen.labels)

    stained = [stain(patch) for patch in unseen.patches]
    assert errors(adapted, stained) <= errors(shipped, stained) / 2
    assert errors(adapted, unseen.patches) <= errors(shipped, unseen.patches) + 1


def test_a_restaining_is_kept_only_where_it_helps_and_serves_classes_that_the_site_lacks(data):
    cells, _ = load_cells(list_samples([data / "cells/pbc/train"])[::40])
    stain, shipped = STAINS["overstained, blue"], load_model()
    stained = Cells([stain(patch) for patch in cells.patches], cells.labels, cells.groups)
    at_site = np.isin(cells.labels, ["neutrophil", "lymphocyte", "monocyte"])
    assert adapt(shipped, cells.where(at_site)).restainings == ()

    adapted = Model.from_bytes(adapt(shipped, stained.where(at_site)).to_bytes(), "new")
    lacked = stained.where(~at_site)
    assert len(adapted.file.restainings) == 1
    before, after = (
        np.sum([call.best_label for call in model.classify(lacked.patches)] != lacked.labels)
        for model in (shipped, adapted)
    )
    assert after < before / 2
    assert adapt(adapted, stained.where(at_site)).restainings == adapted.file.restainings


@pytest.mark.acceptance
def test_ofast_alone_reaches_86_percent(data, tmp_path, capfd):
    training = (data / "cells/pbc/train", data / "cells/jhu/train")
    run(capfd, "fit", *training, "--recipe", "ofast", "--out", tmp_path / "m.lkm")
    _, out, _ = run(capfd, "evaluate", data / "cells/pbc/test", "--model", tmp_path / "m.lkm", "--json")
    assert json.loads(out)["accuracy"] >= 0.86


def test_each_pair_of_classes_gets_its_own_calibration():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(4000, 3))
    margins = logits[:, [0, 0, 1]] - logits[:, [1, 2, 2]]
    targets = (rng.random((4000, 1)) > couple(margins, 3, (1, 4, 2)).cumsum(axis=1)).sum(axis=1)
    assert calibrate_pairs(margins, targets, 3) == pytest.approx((1, 4, 2), rel=0.2)
