"""One recipe on one fold: everything is learnt afresh from the training cells, by the steps that `fit` takes."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from leukoscope.model.recipe import Recipe
from leukoscope_trainer.data.cells import Labels, Mask
from leukoscope_trainer.training.measure import Measurements
from leukoscope_trainer.training.search import searched
from leukoscope_trainer.training.space import fit_space
from leukoscope_trainer.training.svm import fit_balanced_svm


class Trial(NamedTuple):
    """What came of a fold. It is stored as JSON."""

    answers: list[str]
    """For the tested cells, in order."""
    settings: dict[str, str | float | None]
    """The kernel, C and γ that the SVM took."""
    seconds: dict[str, float]
    """CPU time by step."""


def run_trial(
    measurements: Measurements, labels: Labels, groups: Labels, test: Mask, recipe: Recipe, seed: int
) -> Trial:
    """Train on every view of the other cells, and answer for the tested cells as they are."""
    views = 1 + recipe.copies
    training = np.repeat(~test, views)
    classes, targets = np.unique(np.repeat(labels, views)[training], return_inverse=True)
    seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def step(name: str) -> Iterator[None]:
        start = time.thread_time()
        yield
        seconds[name] += time.thread_time() - start

    # On one thread the times are whole, and the answers do not depend on how many cores a worker has.
    with threadpool_limits(1):
        features = fit_space(measurements, training, recipe, seed, step)[1]
        with step("search"):
            recipe = searched(features[training], targets, np.repeat(groups, views)[training], recipe, seed)
        with step("SVM"):
            svm = fit_balanced_svm(features[training], targets, recipe, seed)
        with step("answers"):
            answers = classes[svm.predict(features[::views][test])]
    gamma = recipe.gamma if recipe.kernel == "rbf" else None
    return Trial(answers.tolist(), {"kernel": recipe.kernel, "C": recipe.cost, "gamma": gamma}, dict(seconds))
