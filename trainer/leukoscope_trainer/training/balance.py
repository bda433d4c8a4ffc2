"""Making up for rare classes, by weights or by synthetic cells."""

from typing import NamedTuple

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight

from leukoscope.vision.image import Floats

_NEIGHBOURS = 5
_BORDER_NEIGHBOURS = 10


class Balanced(NamedTuple):
    """What an SVM is fitted on."""

    features: Floats
    targets: Floats
    weights: Floats | None = None


def balanced(features: Floats, targets: Floats, method: str, seed: int) -> Balanced:
    """`method` is `none`, `weights`, `borderline-smote` or `svm-smote`."""
    if method == "none":
        return Balanced(features, targets)
    if method == "weights":
        return Balanced(features, targets, compute_sample_weight("balanced", targets))

    from imblearn.over_sampling import SVMSMOTE, BorderlineSMOTE

    smote = {"borderline-smote": BorderlineSMOTE, "svm-smote": SVMSMOTE}[method]
    classes, counts = np.unique(targets, return_counts=True)
    rows, labels = [features], [targets]
    # Class by class, so that one with very few cells neither stops the others nor narrows their neighbourhoods.
    for target, count in zip(classes, counts, strict=True):
        if not 1 < count < counts.max():
            continue
        sampler = smote(
            sampling_strategy={target: counts.max()},
            k_neighbors=min(_NEIGHBOURS, count - 1),
            m_neighbors=min(_BORDER_NEIGHBOURS, len(targets) - 1),
            random_state=seed,
        )
        try:
            more_rows, more_labels = sampler.fit_resample(features, targets)
        except ValueError as error:
            # A class whose cells all lie among others' has no border to strengthen.
            if "considered as noise" not in str(error):
                raise
        else:
            rows.append(more_rows[len(targets) :])
            labels.append(more_labels[len(targets) :])
    return Balanced(np.vstack(rows), np.concatenate(labels))
