"""How well labels agree with the truth."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from sklearn import metrics


def scores(truth: Sequence[str], answers: Sequence[str]) -> dict[str, Any]:
    """Accuracy, MCC, and precision, recall and F1 both by class and as means over the true classes."""
    true_classes = sorted(set(truth))
    classes = true_classes + sorted(set(answers) - set(truth))
    precision, recall, f1, support = metrics.precision_recall_fscore_support(
        truth, answers, labels=true_classes, zero_division=0
    )
    pairs = Counter(zip(truth, answers, strict=True))
    return {
        "cells": len(truth),
        "accuracy": float(metrics.accuracy_score(truth, answers)),
        "precision": float(precision.mean()),
        "recall": float(recall.mean()),
        "f1": float(f1.mean()),
        "mcc": float(metrics.matthews_corrcoef(truth, answers)) if len(true_classes) > 1 else 0.0,
        "per_class": {
            label: {"cells": int(count), "precision": float(p), "recall": float(r), "f1": float(f)}
            for label, count, p, r, f in zip(true_classes, support, precision, recall, f1, strict=True)
        },
        "classes": classes,
        "confusion": [[pairs[row, column] for column in classes] for row in true_classes],
    }
