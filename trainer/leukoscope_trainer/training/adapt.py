"""Fitting a model to one site from a few labelled cells.

An SVM depends only on its support vectors, and the model file holds them. Training again on those and the
site's cells therefore keeps what the model knew, without the data that it was built from.
"""

from collections import Counter
from dataclasses import replace
from functools import cache, partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
from sklearn.svm import SVC

from leukoscope.domain.classes import ABNORMAL
from leukoscope.model.classifier import Model
from leukoscope.model.decision import couple
from leukoscope.model.file import FORMER_SVM, SVM, ModelFile, SecondOpinion
from leukoscope.parallel import in_parallel
from leukoscope.progress import progress
from leukoscope.vision.image import Floats
from leukoscope.vision.patch import centre_crop
from leukoscope_trainer.data.augment import turned
from leukoscope_trainer.data.cells import FEWEST_PER_CLASS, Cells, Labels, Mask
from leukoscope_trainer.training.export import export_svm, margins, support_vectors
from leukoscope_trainer.training.refusals import require_gain, require_kept, require_learnt, require_unswapped
from leukoscope_trainer.training.restain import restained
from leukoscope_trainer.training.svm import calibrate, fit_svm

_MOST_COPIES = 11
_MOST_VIEWS = 1500
_SITE_WEIGHT = 4.0
_FOLDS = 4


class Adapted(NamedTuple):
    """The new model, and accuracy on the site's cells, each scored by an SVM that had not seen it."""

    file: ModelFile
    accuracy_before: float
    accuracy_after: float


def adapt(model: Model, cells: Cells, seed: int = 0) -> ModelFile:
    """The model, refitted with the site's cells."""
    return _Site(restained(model, cells), cells, seed).model_file()


def compare(model: Model, cells: Cells, seed: int = 0) -> Adapted:
    """The same, with a cross-validation that says what was gained and checks the calibration.

    It raises InputError where the labels look wrong, or the new model would be worse than the old.
    """
    folds = _folds(cells)
    numbers = np.unique(folds).tolist()
    # Each fold finds its own restaining, if any. Those that find none share their features.
    readers = in_parallel(
        partial(restained, model), [cells, *(cells.where(folds != fold) for fold in numbers)]
    )
    site_of = cache(lambda reader: _Site(reader, cells, seed))
    site, *fold_sites = map(site_of, progress(readers, "features", 1 + len(numbers)))
    # Read with the site's stain mapped, if that helps: an unread stain could pass for swapped labels.
    beliefs = np.array([model.probabilities_of(views) for views in site.features[:, :4]])
    require_unswapped(cells.labels, beliefs, model.classes)

    def held_out_margins(job: tuple[int, _Site]) -> Floats:
        fold, seen = job
        held = seen.features[folds == fold, :4]
        each_view = margins(seen.fit(folds != fold), held.reshape(-1, held.shape[-1]))
        return np.asarray(each_view.reshape(*held.shape[:2], -1).mean(axis=1))

    trials = in_parallel(held_out_margins, zip(numbers, fold_sites, strict=True))
    trial = np.vstack(list(progress(trials, "cross-validating", len(numbers))))
    targets = site.targets[np.argsort(folds, kind="stable")]
    # A site may show that the model is too sure of itself, but a few cells cannot show the opposite.
    sureness = min(1, calibrate(trial * site.log_odds_per_margin, targets, len(site.classes)))
    answers = couple(trial, len(site.classes), sureness * site.log_odds_per_margin).argmax(axis=1)
    before = np.array([call.best_label for call in model.classify(cells.patches)]) == cells.labels
    require_learnt(targets, answers)
    require_gain(before[np.argsort(folds, kind="stable")], answers == targets)
    file = site.model_file(sureness)
    require_kept(model, Model(file, "adapted"))
    return Adapted(file, float(before.mean()), float(np.mean(answers == targets)))


class _Site:
    """A site's cells and a model's support vectors, in the model's feature space."""

    def __init__(self, model: Model, cells: Cells, seed: int) -> None:
        self._model, self._cells = model, cells
        self.classes: Labels = np.union1d(model.classes, cells.labels)
        self.targets = np.searchsorted(self.classes, cells.labels)
        known = dict(
            zip(map(frozenset, combinations(model.classes, 2)), model.file.log_odds_per_margin, strict=True)
        )
        usual = np.median(model.file.log_odds_per_margin)
        self.log_odds_per_margin = np.array(
            [known.get(frozenset(pair), usual) for pair in combinations(self.classes.tolist(), 2)]
        )
        self._known, known_classes = support_vectors(model.file.graphs[SVM])
        self._known_targets = np.searchsorted(self.classes, model.classes)[known_classes]
        copies = min(_MOST_COPIES, _MOST_VIEWS // len(cells.patches))

        def describe(index: int) -> Floats:
            patch, rng = cells.patches[index], np.random.default_rng((seed, index))
            return model.features([centre_crop(patch), *(turned(patch, rng) for _ in range(copies))])

        self.features = np.stack(list(in_parallel(describe, range(len(cells.patches)))))

    def fit(self, chosen: Mask) -> SVC:
        """An SVM on what the model knew and the chosen cells."""
        site = self.features[chosen].reshape(-1, self.features.shape[-1])
        targets = np.append(self._known_targets, np.repeat(self.targets[chosen], self.features.shape[1]))
        weights = np.append(np.ones(len(self._known)), np.full(len(site), _SITE_WEIGHT))
        return fit_svm(np.vstack([self._known, site]), targets, self._model.file.recipe, weights)

    def model_file(self, sureness: float = 1) -> ModelFile:
        """The model with an SVM on all cells, and its calibration scaled by `sureness`."""
        old = self._model.file
        svm = export_svm(self.fit(np.ones(len(self.targets), bool)), self._known)
        step = {"from": self._model.identity["id"], "site_cells": Counter(self._cells.labels.tolist())}
        untaught = [label for label in ABNORMAL if (self._cells.labels == label).sum() < FEWEST_PER_CLASS]
        former = old.second_opinion or SecondOpinion(ABNORMAL, old.classes, old.log_odds_per_margin)
        about = tuple(label for label in former.about if label in untaught and label in former.classes)
        reference = old.reference
        if reference is not None:
            targets = np.searchsorted(self.classes, old.classes)[reference[:, 0].astype(int)]
            reference = np.column_stack([targets, reference[:, 1:]]).astype(np.float32)
        return replace(
            old,
            classes=tuple(self.classes.tolist()),
            log_odds_per_margin=tuple((sureness * self.log_odds_per_margin).round(3).tolist()),
            graphs={FORMER_SVM: old.graphs[SVM], **old.graphs, SVM: svm},
            second_opinion=former._replace(about=about),
            reference=reference,
            legible=self._cells.legible(old.legible),
            card={**old.card, "adapted": [*old.card.get("adapted", []), step]},
        )


def _folds(cells: Cells) -> Floats:
    """Each cell's fold. Patients stay together where every class has several; otherwise cells are dealt by class."""
    names, groups = np.unique(cells.groups, return_inverse=True)
    by_group = groups % _FOLDS
    spread = all(len(set(by_group[cells.labels == label])) > 1 for label in set(cells.labels))
    if len(names) < len(groups) and spread:
        return by_group
    return np.argsort(np.argsort(cells.labels, kind="stable")) % _FOLDS
