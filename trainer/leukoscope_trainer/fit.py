"""From labelled cells to a model file."""

from collections import Counter
from dataclasses import replace

import numpy as np

from leukoscope import __version__
from leukoscope.cli.progress import working
from leukoscope.model.decision import couple
from leukoscope.model.features import EMBEDDING
from leukoscope.model.file import SVM, ModelFile
from leukoscope.model.recipe import Recipe
from leukoscope.vision.legibility import USUAL_LIMITS
from leukoscope_trainer.cells import MADE, Cells, held_out
from leukoscope_trainer.export import export_svm, margins
from leukoscope_trainer.measure import measure_cells
from leukoscope_trainer.search import searched
from leukoscope_trainer.space import fit_space
from leukoscope_trainer.svm import calibrate, fit_balanced_svm

# An SVM's training time grows faster than its rows; past this many, more real cells replace augmented ones.
_MOST_VIEWS = 100_000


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
        sharpness = calibrate(trial, targets[held], len(classes))
    with working("fitting the SVM"):
        graphs[SVM] = export_svm(fit_balanced_svm(features, targets, recipe, seed), features)
    if embedding_onnx:
        graphs[EMBEDDING] = embedding_onnx

    right = (couple(trial, len(classes), sharpness).argmax(axis=1) == targets[held])[::views]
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
        sharpness,
        card,
        graphs,
        cells.legible(USUAL_LIMITS),
        cells.palettes(),
    )
