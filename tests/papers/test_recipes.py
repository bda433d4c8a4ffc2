import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from leukoscope.cli.main import main as leukoscope
from leukoscope.errors import InputError
from leukoscope.model.classifier import Model, load_model
from leukoscope.vision.patch import WHITE, centre_crop
from leukoscope_trainer.cli.main import main
from leukoscope_trainer.data.cells import Cells
from leukoscope_trainer.training import export, fit
from leukoscope_trainer.training.paper_recipes import PUBLISHED
from leukoscope_trainer.training.recipes import RECIPES
from leukoscope_trainer.training.variants import named_recipe
from pictures import drawn, field_of, save_classes

LABELS = ("lymphocyte", "neutrophil")
NAMES = [*(name for name in RECIPES if name != "default"), "ofast-colour", "fs-colour", "ofast+hlus"]
# On the paper's 512 px, scikit-image takes up to seconds for each cell.
SLOW = ("censure" + PUBLISHED, "censure-box" + PUBLISHED)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.acceptance] * (name in SLOW)) for name in NAMES]
)
def test_the_exported_model_answers_as_scikit_learn_did(name, monkeypatch):
    patches = [patch for label in LABELS for patch in drawn(label, 5)]
    cells = Cells(patches, np.repeat(LABELS, 5), np.arange(10).astype(str))
    recipe = named_recipe(name)
    blocks = tuple(replace(block, words=min(block.words, 12)) for block in recipe.blocks)
    # Twelve words on ten cells may learn nothing, and the export must be faithful all the same.
    monkeypatch.setattr(fit, "require_learnt", lambda *_: None)
    fitted = []
    monkeypatch.setattr(fit, "export_svm", lambda *parts: fitted.extend(parts) or export.export_svm(*parts))

    file = fit.fit_model(cells, replace(recipe, blocks=blocks, search="none"), 0)
    model = Model.from_bytes(file.to_bytes(), name)

    svm, features = fitted
    assert model.file.recipe == file.recipe
    assert model.features([centre_crop(patch) for patch in patches[::5]]) == pytest.approx(
        features[::5], abs=1e-3
    )
    answers = [model.probabilities(patch).argmax() for patch in patches[::5]]
    assert answers == svm.predict(features[::5]).tolist() == [0, 1]
    assert np.isfinite(model.probabilities(np.full_like(patches[0], WHITE))).all()


@pytest.mark.parametrize(
    "options",
    [
        ["--recipe", "classic", "--balance", "svm-smote"],
        ["--recipe", "fs+meanshift", "--search", "coarse", "--balance", "weights"],
    ],
)
def test_a_fitted_recipe_runs_through_classify_and_count(options, tmp_path, capfd):
    cells, model = save_classes(tmp_path / "cells", LABELS, 12), str(tmp_path / "m.lkm")
    cv2.imwrite(
        str(tmp_path / "field.png"), field_of(*LABELS, seed=8)
    )  # no heap, which two classes cannot reject
    assert main(["fit", str(cells), "--out", model, *options]) == 0
    assert load_model(model).file.recipe.balance == options[-1]
    capfd.readouterr()

    assert leukoscope(["classify", str(cells / "neutrophil"), "--model", model, "--json"]) == 0
    assert {json.loads(line)["best_label"] for line in capfd.readouterr().out.splitlines()} == {"neutrophil"}
    leukoscope(["count", str(tmp_path / "field.png"), "--model", model, "--um-per-px", "0.2", "--json"])
    found = sorted(json.loads(capfd.readouterr().out)["cells"], key=lambda cell: cell["x_px"])
    assert tuple(cell["best_label"] for cell in found) == LABELS


def test_a_linear_svm_exports():
    patches = [patch for label in LABELS for patch in drawn(label, 5)]
    cells = Cells(patches, np.repeat(LABELS, 5), np.arange(10).astype(str))
    model = Model(fit.fit_model(cells, replace(RECIPES["geometry"], kernel="linear"), 0), "linear")
    assert [call.best_label for call in model.classify(patches)] == cells.labels.tolist()


def test_names_are_read_as_people_type_them():
    assert named_recipe("oFAST") == named_recipe("ofast+ofast") == RECIPES["ofast"]
    assert named_recipe("default") == RECIPES["default"]
    assert named_recipe("hLUS", as_published=True) == named_recipe("hlus-published")
    assert named_recipe("lus + fs").blocks == RECIPES["lus"].blocks + RECIPES["fs"].blocks


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("surf", "no recipe is named 'surf'; choose from ofast"),
        ("lus+", "no recipe is named ''"),
        ("meanshift-published", "meanshift has no published settings"),
        ("geometry-colour", "geometry uses no SIFT descriptors"),
    ],
)
def test_a_bad_name_is_explained(name, cause):
    with pytest.raises(InputError, match=cause):
        named_recipe(name)
