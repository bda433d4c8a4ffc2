"""From the SVM's margins to probabilities, and from probabilities to a label that may be counted."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from leukoscope.domain.classes import ABNORMAL, ARTEFACT, NO_INTACT_CELL, NOT_COUNTED, UNIDENTIFIED
from leukoscope.model.thresholds import Thresholds
from leukoscope.vision.image import Floats


class Call(NamedTuple):
    """A model's answer for one cell."""

    label: str
    """`best_label`, or `unidentified` where the model is in doubt."""
    best_label: str
    confidence: float
    runner_up: str
    readable: bool


@cache
def _pairs(classes: int) -> tuple[Floats, ...]:
    return np.triu_indices(classes, 1)


def couple(margins: Floats, classes: int, log_odds_per_margin: ArrayLike) -> Floats:
    """Class probabilities from one-against-one margins, by the rule of Price et al. (1995).

    Margins come in libsvm's order of pairs along the last axis, positive for the first class of each pair.
    """
    first, second = _pairs(classes)
    log_odds = np.clip(np.asarray(log_odds_per_margin, np.float64) * margins, -40, 40)
    odds_against = np.zeros((*margins.shape[:-1], classes, classes))
    odds_against[..., first, second] = np.exp(-log_odds)
    odds_against[..., second, first] = np.exp(log_odds)
    likelihood = 1 / (1 + odds_against.sum(axis=-1))
    probabilities: Floats = likelihood / likelihood.sum(axis=-1, keepdims=True)
    return probabilities


def without_chromatin(probabilities: Floats, classes: Sequence[str]) -> Floats:
    """A smudge is a bare nucleus. What has its shape and none of its dye is dirt."""
    if "smudge" not in classes or ARTEFACT not in classes:
        return probabilities
    moved, smudge = probabilities.copy(), classes.index("smudge")
    moved[classes.index(ARTEFACT)] += moved[smudge]
    moved[smudge] = 0
    return moved


def decide(
    probabilities: Floats, classes: Sequence[str], thresholds: Thresholds, *, readable: bool, from_smear: bool
) -> Call:
    """Name one cell. `from_smear` says that it was met on a slide, where some classes are far commoner."""
    unweighted_best = classes[int(probabilities.argmax())]
    may_be_blast = "blast" in classes and probabilities[classes.index("blast")] >= thresholds.blast_suspicion
    if from_smear:
        probabilities = probabilities * [
            thresholds.priors.get(label, thresholds.usual_prior) for label in classes
        ]
        probabilities = probabilities / probabilities.sum()
    best, second = np.argsort(-probabilities)[:2]
    best_label, confidence = classes[best], float(probabilities[best])
    if best_label in NO_INTACT_CELL:
        # Doubt among these does not touch the differential; and a blank needs no stain or focus to be read as one.
        no_cell = sum(p for p, label in zip(probabilities, classes, strict=True) if label in NO_INTACT_CELL)
        sure = no_cell >= (thresholds.drop if best_label in NOT_COUNTED else thresholds.smudge)
    else:
        flags_slide = from_smear and best_label == "blast"
        sure = readable and confidence >= (
            thresholds.sure_of_blast_on_smear if flags_slide else thresholds.sure
        )
    hidden = (may_be_blast or unweighted_best in ABNORMAL) and best_label not in ABNORMAL
    return Call(
        best_label if sure and not hidden else UNIDENTIFIED, best_label, confidence, classes[second], readable
    )
