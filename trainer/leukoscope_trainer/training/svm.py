"""The SVM and its calibration."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from sklearn.svm import SVC

from leukoscope.model.decision import couple
from leukoscope.model.recipe import Recipe
from leukoscope.vision.image import Floats
from leukoscope_trainer.training.balance import balanced

_LOG_ODDS_RANGE = (0.05, 12)
_PULL_TOGETHER = 3.0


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
    loss = _log_loss(margins, targets, classes)
    return round(float(minimize_scalar(loss, bounds=_LOG_ODDS_RANGE, method="bounded").x), 4)


def calibrate_pairs(margins: Floats, targets: Floats, classes: int) -> tuple[float, ...]:
    """The same for each pair of classes, as far as the cells show a difference.

    Otherwise the doubt between blasts and lymphocytes would be spread over pairs that are never confused.
    """
    loss, pairs = _log_loss(margins, targets, classes), margins.shape[1]
    logarithms = minimize(
        lambda each: loss(np.exp(each)) + _PULL_TOGETHER * pairs * each.var(),
        np.full(pairs, np.log(calibrate(margins, targets, classes))),
        bounds=[np.log(_LOG_ODDS_RANGE)] * pairs,
        options={"maxiter": 25},
    ).x
    return tuple(np.exp(logarithms).round(3).tolist())


def _log_loss(margins: Floats, targets: Floats, classes: int) -> Callable[[Floats], float]:
    # As in Platt's method, a few cells that are all right must not give certainty.
    doubt = 1 / (len(targets) + 2)
    wanted = np.where(np.arange(classes) == targets[:, None], 1 - doubt, doubt / (classes - 1))
    return lambda log_odds_per_margin: float(
        -(wanted * np.log(couple(margins, classes, log_odds_per_margin))).sum()
    )
