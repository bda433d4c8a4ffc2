"""From labelled cells to a model file."""

from collections import Counter
from dataclasses import replace

import numpy as np

from leukoscope import __version__
from leukoscope.model.decision import couple
from leukoscope.model.features import EMBEDDING
from leukoscope.model.file import SVM, ModelFile
from leukoscope.model.recipe import Recipe
from leukoscope.progress import working
from leukoscope.vision.image import Floats
from leukoscope.vision.legibility import USUAL_LIMITS
from leukoscope_trainer.data.cells import MADE, Cells, held_out
from leukoscope_trainer.data.folds import folds
from leukoscope_trainer.training.export import export_svm, margins
from leukoscope_trainer.training.measure import measure_cells
from leukoscope_trainer.training.recipes import THRESHOLDS
from leukoscope_trainer.training.refusals import require_learnt
from leukoscope_trainer.training.search import searched
from leukoscope_trainer.training.space import fit_space
from leukoscope_trainer.training.svm import calibrate_pairs, fit_balanced_svm

# An SVM's training time grows faster than its rows; past this many, more real cells replace augmented ones.
_MOST_VIEWS = 100_000
_FEW_CELLS = 300
_REFERENCE_VIEWS_PER_CLASS = 120


def fit_model(cells: Cells, recipe: Recipe, seed: int, embedding_onnx: bytes | None = None) -> ModelFile:
    """Calibrate on held-out cells, then fit the SVM again on all."""
    if recipe.copies:
        recipe = replace(recipe, copies=int(np.clip(_MOST_VIEWS // len(cells.labels) - 1, 1, recipe.copies)))
    views = 1 + recipe.copies
    classes, targets = np.unique(np.repeat(cells.labels, views), return_inverse=True)
    held = np.repeat(held_out(cells), views)

    measurements = measure_cells(cells, recipe.blocks, recipe.copies, seed, embedding_onnx)
    graphs, features = fit_space(measurements, ~held, recipe, seed)
    with working("searching"):
        recipe = searched(
            features[~held], targets[~held], np.repeat(cells.groups, views)[~held], recipe, seed
        )
    with working("calibrating"):
        trial = margins(fit_balanced_svm(features[~held], targets[~held], recipe, seed), features[held])
        log_odds_per_margin = calibrate_pairs(trial, targets[held], len(classes))
        answers = couple(trial, len(classes), log_odds_per_margin).argmax(axis=1)[::views]
        if len(cells.labels) > _FEW_CELLS:
            require_learnt(targets[held][::views], answers)
        else:  # a few held-out cells could be right by luck
            require_learnt(*_cross_validated(features[::views], targets[::views], recipe, seed))
    with working("fitting the SVM"):
        graphs[SVM] = export_svm(fit_balanced_svm(features, targets, recipe, seed), features)
    if embedding_onnx:
        graphs[EMBEDDING] = embedding_onnx

    right = answers == targets[held][::views]
    card = {
        "leukoscope": __version__,
        "seed": seed,
        "real_cells": Counter(cells.labels[cells.groups != MADE].tolist()),
        "drawn_or_cut_from_empty_fields": Counter(cells.labels[cells.groups == MADE].tolist()),
        "held_out_cells": len(right),
        "held_out_accuracy": round(float(right.mean()), 4),
    }
    return ModelFile(
        recipe,
        tuple(classes.tolist()),
        log_odds_per_margin,
        THRESHOLDS,
        card,
        graphs,
        cells.legible(USUAL_LIMITS),
        cells.palettes(),
        reference=_reference(features[held], targets[held], seed),
    )


def _cross_validated(features: Floats, targets: Floats, recipe: Recipe, seed: int) -> tuple[Floats, Floats]:
    """Each cell's class, and the answer of an SVM that has not seen it."""
    tests = folds(targets, np.arange(len(targets)).astype(str), 5, seed)
    even = replace(recipe, balance="weights")
    answers = [
        fit_balanced_svm(features[~test], targets[~test], even, seed).predict(features[test])
        for test in tests
    ]
    return np.concatenate([targets[test] for test in tests]), np.concatenate(answers)


def _reference(features: Floats, targets: Floats, seed: int) -> Floats:
    order = np.random.default_rng(seed).permutation(len(targets))
    chosen = np.concatenate(
        [order[targets[order] == target][:_REFERENCE_VIEWS_PER_CLASS] for target in np.unique(targets)]
    )
    return np.column_stack([targets[chosen], features[chosen]]).astype(np.float32)
