"""Finding the map from a site's colours to those that a model knows."""

from dataclasses import replace

import numpy as np

from leukoscope.model.classifier import Model
from leukoscope_trainer.data.cells import Cells
from leukoscope_trainer.data.stains import fit_restaining

_RIDGE = 1e-5
_MOST_CELLS = 120
_FEWEST_NATS = 3.0  # the labels must become twenty times as likely


def restained(model: Model, cells: Cells) -> Model:
    """The model with a map for these cells' stain, if that halves its surprise at their labels; otherwise as it is.

    A map is no safe default: it also bends whatever else differs, such as glare and the size of the cells.
    """
    cells = cells.where(np.isin(cells.labels, list(model.file.palettes)))
    if not cells.patches:
        return model
    cells = cells.where(np.arange(len(cells.labels)) % (1 + len(cells.labels) // _MOST_CELLS) == 0)
    site = cells.palettes()
    restaining = fit_restaining(
        np.vstack([*site.values()]), np.vstack([model.file.palettes[label] for label in site]), _RIDGE
    )
    candidate = Model(
        replace(model.file, restainings=(*model.file.restainings, restaining)), model.identity["id"]
    )
    before, after = _surprise_nats(model, cells), _surprise_nats(candidate, cells)
    return candidate if after < min(before / 2, before - _FEWEST_NATS) else model


def _surprise_nats(model: Model, cells: Cells) -> float:
    beliefs = [
        model.probabilities(patch)[model.classes.index(label)]
        for patch, label in zip(cells.patches, cells.labels.tolist(), strict=True)
    ]
    return float(-np.log(beliefs).sum())
