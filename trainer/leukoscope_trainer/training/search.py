"""Choosing the SVM's kernel, C and γ by cross-validation within the training cells."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

from leukoscope.model.recipe import Recipe
from leukoscope.vision.image import Floats
from leukoscope_trainer.data.cells import Labels
from leukoscope_trainer.data.folds import folds
from leukoscope_trainer.training.balance import balanced
from leukoscope_trainer.training.scores import scores
from leukoscope_trainer.training.svm import fit_svm

_INNER_FOLDS = 3
_MOST_ROWS = 3000  # a kernel matrix grows with the square of this


class Grid(NamedTuple):
    """Every C is tried with the linear kernel and with the RBF kernel at every γ."""

    costs: Sequence[float]
    gammas: Sequence[float]
    aim: str
    """The key of `scores` to make highest."""


def grid(recipe: Recipe) -> Grid:
    """Paper 1's 132 settings, or 12 around the recipe's own γ."""
    if recipe.search == "full":
        return Grid(range(1, 12), [10.0**power for power in range(-6, 5)], "precision")
    # Mean precision, the paper's aim, swings with one cell of a rare class.
    return Grid((1, 10, 100), [recipe.gamma * factor for factor in (0.25, 1, 4)], "mcc")


def searched(features: Floats, targets: Floats, groups: Labels, recipe: Recipe, seed: int) -> Recipe:
    """The recipe with the best settings of its grid. With no search, or one patient only, it keeps its own."""
    if recipe.search == "none":
        return recipe
    some = np.sort(np.random.default_rng(seed).permutation(len(targets))[:_MOST_ROWS])
    features, targets, groups = features[some], targets[some], groups[some]
    costs, gammas, aim = grid(recipe)
    truth: list[str] = []
    answers: dict[tuple[str, float, float], list[str]] = defaultdict(list)
    for test in folds(targets, groups, _INNER_FOLDS, seed):
        # Synthetic cells made before the split would carry the tested cells into training.
        rows, labels, weights = balanced(features[~test], targets[~test], recipe.balance, seed)
        truth += targets[test].tolist()
        for kernel, gamma, matrix in _kernels(np.vstack([rows, features[test]]), rows, gammas, recipe.gamma):
            for cost in costs:
                svm = fit_svm(
                    matrix[: len(rows)], labels, replace(recipe, kernel="precomputed", cost=cost), weights
                )
                answers[kernel, float(cost), gamma] += svm.predict(matrix[len(rows) :]).tolist()
    if not answers:
        return recipe
    kernel, cost, gamma = max(answers, key=lambda setting: scores(truth, answers[setting])[aim])
    return replace(recipe, kernel=kernel, cost=cost, gamma=gamma)


def _kernels(
    rows: Floats, columns: Floats, gammas: Sequence[float], unused_gamma: float
) -> Iterator[tuple[str, float, Floats]]:
    """Each kernel's matrix, computed once for every C."""
    rows, columns = rows.astype(np.float64), columns.astype(np.float64)
    squares = euclidean_distances(rows, columns, squared=True)
    for gamma in gammas:
        yield "rbf", gamma, np.exp(-gamma * squares)
    yield "linear", unused_gamma, rows @ columns.T
