"""What each block adds to the shipped recipe. A few minutes. No `test` folder is read.

Each SVM is fitted without the held-out cells, which the network never saw either, and judges one view of a cell.
"""

from dataclasses import replace

import numpy as np
from public_data import bccd_cells, data_folder
from shifts import PI_UM_PER_PX, STAINS, pi_camera

from leukoscope.analysis.white_cells import single_cell_patch
from leukoscope.images import read_image
from leukoscope.model.classifier import load_model
from leukoscope.model.features import EMBEDDING
from leukoscope_trainer.data.cells import Cells, held_out, load_cells
from leukoscope_trainer.data.dataset import list_samples
from leukoscope_trainer.training.measure import measure_cells
from leukoscope_trainer.training.recipes import COLOUR_SHAPE, RECIPES
from leukoscope_trainer.training.space import fit_space
from leukoscope_trainer.training.svm import fit_svm


def training_and_trials(data):
    samples = list_samples([data / "cells/pbc/train", data / "cells/jhu/train"])
    cells, _ = load_cells(samples)
    held = held_out(cells)
    from_pbc = np.array([sample.group is None for sample in samples])
    pbc, jhu = cells.where(held & from_pbc), cells.where(held & ~from_pbc)
    degraded = [
        single_cell_patch(
            pi_camera(read_image(samples[index].path), np.random.default_rng(index)), PI_UM_PER_PX
        )[0]
        for index in np.flatnonzero(held & from_pbc)
    ]
    stains, bccd = list(STAINS.values()), bccd_cells(data, tuning=True)
    return cells.where(~held), {
        "PBC": (pbc.patches, pbc.labels),
        "JHU": (jhu.patches, jhu.labels),
        "Simulated Pi camera": (degraded, pbc.labels),
        "Synthetic stains": (
            [stains[i % len(stains)](patch) for i, patch in enumerate(pbc.patches)],
            pbc.labels,
        ),
        "BCCD, tuning half": (bccd.patches, bccd.labels),
    }


def measured(training, trials, blocks, copies, network):
    """Each block's values for the training views, followed by those for the trials' cells."""
    patches = [patch for patches, _ in trials.values() for patch in patches]
    first = measure_cells(training, blocks, copies, 0, network)
    second = measure_cells(Cells(patches, np.array([]), np.array([])), blocks, 0, 0, network)
    return [views + more for views, more in zip(first, second, strict=True)]


def accuracies(recipe, values, labels, trials, step=1):
    """`step` leaves out the augmented copies."""
    rows = np.arange(len(values[0]))
    chosen = (rows < len(labels)) & (rows % step == 0)
    _, features = fit_space(values, chosen, recipe, 0)
    answers = fit_svm(features[chosen], labels[::step], recipe).predict(features[len(labels) :])
    ends = np.cumsum([len(truth) for _, truth in trials.values()])
    return [
        np.mean(part == truth)
        for part, (_, truth) in zip(np.split(answers, ends), trials.values(), strict=False)
    ]


if __name__ == "__main__":
    default = RECIPES["default"]
    words, embedding = default.blocks
    blocks = [words, replace(COLOUR_SHAPE, weight=words.weight), embedding]
    training, trials = training_and_trials(data_folder())
    values = measured(training, trials, blocks, default.copies, load_model().file.graphs[EMBEDDING])
    labels = np.repeat(training.labels, 1 + default.copies)
    print("| Blocks |", " | ".join(f"{name} ({len(truth)})" for name, (_, truth) in trials.items()), "|")
    print("|---" * (1 + len(trials)) + "|")
    for name, used, step in (
        ("Words, no augmentation", [0], 1 + default.copies),
        ("Words + colour and shape, no augmentation", [0, 1], 1 + default.copies),
        ("Words + colour and shape", [0, 1], 1),
        ("Embedding", [2], 1),
        ("Words + embedding, no augmentation for the SVM", [0, 2], 1 + default.copies),
        ("Words + embedding", [0, 2], 1),
        ("Words + colour and shape + embedding", [0, 1, 2], 1),
    ):
        recipe = replace(default, blocks=tuple(blocks[index] for index in used))
        figures = accuracies(recipe, [values[index] for index in used], labels, trials, step)
        print(f"| {name} |", " | ".join(f"{100 * figure:.1f}" for figure in figures), "|", flush=True)
