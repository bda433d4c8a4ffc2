"""Bringing the manifest of an older model file up to the present format."""

import math
from collections.abc import Callable
from typing import Any

Manifest = dict[str, Any]


def _to_format_2(manifest: Manifest) -> Manifest:
    """Format 1 held no thresholds. These are the ones that its models were made for."""
    priors = {
        "neutrophil": 1.0,
        "lymphocyte": 0.75,
        "monocyte": 0.4,
        "eosinophil": 0.25,
        "basophil": 0.1,
        "immature_granulocyte": 0.1,
        "blast": 0.1,
        "smudge": 0.1,
        "erythroblast": 0.04,
        "platelet": 0.15,
    }
    thresholds = {
        "sure": 0.82,
        "sure_of_blast_on_smear": 0.82,
        "smudge": 0.65,
        "drop": 0.65,
        "blast_suspicion": 0.02,
        "second_look": 0.9,
        "second_look_on_smear": 0.95,
        "priors": priors,
        "usual_prior": 0.3,
    }
    calibration = [manifest["sharpness"]] * math.comb(len(manifest["classes"]), 2)
    added = {"thresholds": thresholds, "log_odds_per_margin": calibration, "second_opinion": None}
    return {**manifest, **added, "format": 2}


MIGRATIONS: dict[int, Callable[[Manifest], Manifest]] = {1: _to_format_2}
"""By the format that each one reads."""
