"""The SVM and its calibration."""

import numpy as np
from scipy.optimize import minimize_scalar
from sklearn.svm import SVC

from leukoscope.model.decision import couple
from leukoscope.model.recipe import Recipe
from leukoscope.vision.image import Floats
from leukoscope_trainer.training.balance import balanced


def fit_svm(features: Floats, targets: Floats, recipe: Recipe, weights: Floats | None = None) -> SVC:
    """`targets` are class indices. The projection has scaled the features to a total variance near 1."""
    svm = SVC(
        kernel=recipe.kernel,
        C=recipe.cost,
        gamma=recipe.gamma,
        decision_function_shape="ovo",
        cache_size=1000,
    )
    return svm.fit(features, targets, sample_weight=weights)


def fit_balanced_svm(features: Floats, targets: Floats, recipe: Recipe, seed: int) -> SVC:
    """The same, having made up for rare classes as the recipe asks."""
    rows, labels, weights = balanced(features, targets, recipe.balance, seed)
    return fit_svm(rows, labels, recipe, weights)


def calibrate(margins: Floats, targets: Floats, classes: int) -> float:
    """The log-odds for each unit of margin at which confidences best match how often held-out cells are right."""
    # As in Platt's method, a few cells that are all right must not give certainty.
    doubt = 1 / (len(targets) + 2)
    wanted = np.where(np.arange(classes) == targets[:, None], 1 - doubt, doubt / (classes - 1))

    def loss(log_odds_per_margin: float) -> float:
        return float(-(wanted * np.log(couple(margins, classes, log_odds_per_margin))).sum())

    return round(float(minimize_scalar(loss, bounds=(0.05, 12), method="bounded").x), 4)
