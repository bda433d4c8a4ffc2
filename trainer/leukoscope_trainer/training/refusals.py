"""The checks that keep a bad model from being written. Each raises InputError with the likely cause."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import cohen_kappa_score

from leukoscope.errors import InputError
from leukoscope.model.classifier import Model
from leukoscope.model.comparison import is_worse, lost_classes
from leukoscope.model.file import SVM
from leukoscope.vision.image import Floats
from leukoscope_trainer.data.cells import FEWEST_PER_CLASS, Labels, Mask
from leukoscope_trainer.training.export import support_vectors

_LEAST_KAPPA = 0.3
_FEWEST_TO_SUSPECT = 3
_MOST_SWAPPED_RANKS = 0.2
_NO_MODEL = "no model was written"


def require_learnt(truth: Floats, answers: Floats) -> None:
    """Held-out cells must be typed clearly better than by guessing, where they can show that."""
    if (np.unique(truth, return_counts=True)[1] >= FEWEST_PER_CLASS).sum() < 2:
        return
    if not cohen_kappa_score(truth, answers) >= _LEAST_KAPPA:
        raise InputError(
            f"{np.mean(truth == answers):.0%} of held-out cells were typed rightly, which is little better than "
            f"guessing. Check that the labels belong to these images, and the scale; {_NO_MODEL}"
        )


def require_unswapped(labels: Labels, beliefs: Floats, classes: Sequence[str]) -> None:
    """No classes may have traded labels, in the old model's eyes. `beliefs` holds its probabilities for each cell.

    A model can take a whole class for another on a strange stain, but it does not then take the other for the first.
    """
    named = [label for label in classes if (labels == label).sum() >= _FEWEST_TO_SUSPECT]
    evidence = np.log(beliefs[:, [classes.index(label) for label in named]])
    own = [evidence[labels == label] for label in named]
    looks_like = linear_sum_assignment(
        np.reshape([each.mean(axis=0) for each in own], (len(named),) * 2), True
    )[1]
    for first, second in permutations(range(len(named)), 2):
        leaning = [own[side][:, first] - own[side][:, second] for side in (first, second)]
        in_order = np.mean(leaning[0][:, None] > leaning[1])
        if looks_like[first] == second and in_order < _MOST_SWAPPED_RANKS:
            moved = [
                f"those labelled {named[a]} look like {named[b]}" for a, b in enumerate(looks_like) if a != b
            ]
            raise InputError(f"the labels seem to be swapped: {', and '.join(moved)}; {_NO_MODEL}")


def require_gain(right_before: Mask, right_after: Mask) -> None:
    """Adapting must not make the site's own cells read worse."""
    if is_worse(right_after, right_before):
        raise InputError(
            f"on your own cells the new model would be worse: {right_after.mean():.0%} right, against "
            f"{right_before.mean():.0%}. Check the labels and --um-per-px; {_NO_MODEL}"
        )


def require_kept(old: Model, new: Model) -> None:
    """The new model must still know each class. Where the old has no reference cells, its support vectors serve."""
    reference = old.file.reference
    features, targets = (
        support_vectors(old.file.graphs[SVM])
        if reference is None
        else (reference[:, 1:], reference[:, 0].astype(int))
    )
    truth = np.array(old.classes)[targets]
    before, after = (
        np.array([model.classes[model.probabilities_of(row[None]).argmax()] for row in features])
        for model in (old, new)
    )
    if lost := lost_classes(truth, before, after):
        raise InputError(
            f"the new model would lose a class that the old one knows: {'; '.join(lost)}. "
            f"Label each cell as what it looks like, a smudge as a smudge; {_NO_MODEL}"
        )
