"""What each block adds to the shipped recipe. A few minutes. No `test` folder is read.

Each SVM is fitted on a third of the training cells, and judges one view of cells that the network never saw.
"""

from dataclasses import replace

import numpy as np
from public_data import bccd_cells, bcisc_cells, data_folder

from leukoscope.model.classifier import load_model
from leukoscope.model.features import EMBEDDING
from leukoscope_trainer.data.cells import Cells, held_out, load_cells
from leukoscope_trainer.data.dataset import list_samples
from leukoscope_trainer.training.measure import measure_cells
from leukoscope_trainer.training.recipes import COLOUR_SHAPE, RECIPES
from leukoscope_trainer.training.space import fit_space
from leukoscope_trainer.training.svm import fit_svm


def training_and_trials(data):
    sites = {name: data / f"cells/{name.lower()}/train" for name in ("PBC", "JHU", "Raabin", "Marrow")}
    cells, _ = load_cells(list_samples(sites.values()))
    held = held_out(cells)
    trials = {name: cells.where(held & (cells.sites == str(folder))) for name, folder in sites.items()}
    trials |= {"BCISC, tuning half": bcisc_cells(data, True), "BCCD, tuning half": bccd_cells(data, True)}
    a_third = np.arange(len(held)) % 3 == 0
    return cells.where(~held & a_third), {name: (each.patches, each.labels) for name, each in trials.items()}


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
