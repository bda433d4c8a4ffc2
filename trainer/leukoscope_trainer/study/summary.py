"""A study's trials as one document of scores, times and tests."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from leukoscope import __version__
from leukoscope.model.features import measurer
from leukoscope.model.recipe import Recipe
from leukoscope.vision.patch import centre_crop
from leukoscope_trainer.data.cells import Cells
from leukoscope_trainer.study.protocol import Plan
from leukoscope_trainer.study.significance import corrected_t_test, five_by_two_test
from leukoscope_trainer.study.trial import Trial
from leukoscope_trainer.training.scores import scores

SCHEMA = 1
METRICS = {"accuracy": "accuracy", "precision": "precision", "recall": "recall", "f1": "F1", "mcc": "MCC"}
_TIMED_CELLS = 16


def summarise(
    cells: Cells,
    recipes: Sequence[Recipe],
    plan: Plan,
    trials: Mapping[str, Sequence[Trial]],
    embedding_onnx: bytes | None,
) -> dict[str, Any]:
    """The tests compare accuracy, as the paper's do; a positive difference favours the first recipe."""
    count = len(plan.folds)
    by_fold = {
        name: [
            scores(cells.labels[test].tolist(), trial.answers)
            for test, trial in zip(plan.tests, trials[name], strict=True)
        ]
        for name in trials
    }
    truth = [label for test in plan.folds for label in cells.labels[test].tolist()]

    def row(recipe: Recipe) -> dict[str, Any]:
        mine = trials[recipe.name][:count]
        pooled = scores(truth, [answer for trial in mine for answer in trial.answers])
        folds = [{metric: fold[metric] for metric in METRICS} for fold in by_fold[recipe.name][:count]]
        return {
            **{metric: float(np.mean([fold[metric] for fold in folds])) for metric in METRICS},
            **{key: pooled[key] for key in ("per_class", "classes", "confusion")},
            "search": recipe.search,
            "balance": recipe.balance,
            "folds": [fold | trial.settings for fold, trial in zip(folds, mine, strict=True)],
            **_times(cells, recipe, mine, embedding_onnx),
        }

    def comparison(first: str, second: str) -> dict[str, Any]:
        gaps = [a["accuracy"] - b["accuracy"] for a, b in zip(by_fold[first], by_fold[second], strict=True)]
        return {
            "first": first,
            "second": second,
            "difference": float(np.mean(gaps[:count])),
            "corrected_t": corrected_t_test(gaps[:count], 1 / (count - 1))._asdict(),
            "five_by_two": five_by_two_test(gaps[count:])._asdict() if plan.halves else None,
        }

    return {
        "schema": SCHEMA,
        "leukoscope": __version__,
        "cells": dict(Counter(cells.labels.tolist()).most_common()),
        "groups": len(set(cells.groups)),
        "folds": count,
        "recipes": {recipe.name: row(recipe) for recipe in recipes},
        "comparisons": [comparison(*pair) for pair in combinations(trials, 2)],
    }


def _times(
    cells: Cells, recipe: Recipe, trials: Sequence[Trial], embedding_onnx: bytes | None
) -> dict[str, Any]:
    """CPU seconds of one fold by step, and the milliseconds from a crop to its answer."""
    count = len(cells.labels)
    views = count * (1 + recipe.copies)
    measuring_s = _measuring_s(cells, recipe, embedding_onnx)
    seconds = {step: float(np.mean([trial.seconds[step] for trial in trials])) for step in trials[0].seconds}
    answering_s = seconds["histograms"] / views + seconds["answers"] * len(trials) / count
    return {
        "seconds": {"measuring": measuring_s * views, **seconds},
        "ms_per_cell": 1000 * (measuring_s + answering_s),
    }


def _measuring_s(cells: Cells, recipe: Recipe, embedding_onnx: bytes | None) -> float:
    """Timed on a few cells, because the study's own measurements may have come from the cache."""
    cv2.setNumThreads(1)
    measures = [measurer(block, embedding_onnx) for block in recipe.blocks]
    times_s = []
    with threadpool_limits(1):
        for index in np.linspace(0, len(cells.patches) - 1, _TIMED_CELLS, dtype=int):
            start = time.thread_time()
            for measure in measures:
                measure(centre_crop(cells.patches[index]))
            times_s.append(time.thread_time() - start)
    # The first cell pays for imports.
    return float(np.mean(times_s[1:]))
