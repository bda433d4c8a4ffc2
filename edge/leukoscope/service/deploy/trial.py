"""Trying a model that was sent against the present one, before the device switches."""

from collections import Counter
from collections.abc import Sequence

import cv2
import numpy as np

from leukoscope.domain.classes import CLASSES
from leukoscope.errors import InputError, ModelError
from leukoscope.model.classifier import Model
from leukoscope.model.comparison import is_worse, lost_classes
from leukoscope.store.scans import Store
from leukoscope.store.teaching import reviewed_cells
from leukoscope.vision.image import Image

TrialCells = Sequence[tuple[str, Image]]
"""The reviewers' label and the patch of each."""

_MOST_OF_A_CLASS = 30  # a Pi must answer before `deploy` stops waiting
_LEAST_HELD_OUT_ACCURACY = 0.6


def cells_for_trial(store: Store) -> TrialCells:
    """Some of each class that this device's reviewers vouch for, those that they labelled themselves first."""
    try:
        reviewed = reviewed_cells(store, with_simulated=False)
    except InputError:
        return ()
    taken: Counter[str] = Counter()
    cells = []
    for cell in reviewed:
        if taken[cell.label] < _MOST_OF_A_CLASS and (png := store.patch_png(cell.id)):
            taken[cell.label] += 1
            cells.append(
                (cell.label, np.asarray(cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR)))
            )
    return cells


def require_fit_to_replace(new: Model, present: Model, reviewed: TrialCells) -> None:
    """Raise ModelError if the new model lacks a class, never learnt its own cells, or reads this device's worse."""
    needed = {*CLASSES, *(label for label, _ in reviewed)} & set(present.classes)
    if lacking := sorted(needed - set(new.classes)):
        raise ModelError(f"it lacks classes that this device counts: {', '.join(lacking)}")
    if (accuracy := new.file.card.get("held_out_accuracy", 1)) < _LEAST_HELD_OUT_ACCURACY:
        raise ModelError(f"it typed only {accuracy:.0%} of its own held-out cells rightly")
    truth, patches = np.array([label for label, _ in reviewed], str), [patch for _, patch in reviewed]
    before, after = (
        np.array([call.best_label for call in model.classify(patches, from_smear=True)], str)
        for model in (present, new)
    )
    if is_worse(after == truth, before == truth):
        raise ModelError(
            f"it is worse on this device's {len(truth)} reviewed cells: {np.mean(after == truth):.0%} right, "
            f"against the present model's {np.mean(before == truth):.0%}"
        )
    if lost := lost_classes(truth, before, after):
        raise ModelError(f"it is worse on this device's reviewed cells: {'; '.join(lost)}")
