"""Cutting cells into folds."""

import warnings

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from leukoscope_trainer.data.cells import Labels, Mask


def folds(labels: Labels, groups: Labels, count: int, seed: int) -> list[Mask]:
    """The cells that each fold tests. Classes are spread evenly, and a group is never split.

    Too few groups give fewer folds: none is empty, and each leaves at least two classes to train on.
    """
    count = min(count, len(set(groups)), np.unique(labels, return_counts=True)[1].max())
    if count < 2:
        return []
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # a class rarer than the folds
        splits = list(
            StratifiedGroupKFold(count, shuffle=True, random_state=seed).split(labels, labels, groups)
        )
    return [
        np.isin(np.arange(len(labels)), test)
        for train, test in splits
        if len(test) and len(set(labels[train])) > 1
    ]
