"""Finding the map from a site's colours to those that a model knows."""

from dataclasses import replace

import numpy as np

from leukoscope.model.classifier import Model
from leukoscope.vision.image import Floats
from leukoscope.vision.stain import Restaining
from leukoscope_trainer.cells import Cells

_POWERS = (0.6, 0.7, 0.85, 1.0, 1.2, 1.4, 1.7)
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
    restaining = _fit(np.vstack([*site.values()]), np.vstack([model.file.palettes[label] for label in site]))
    candidate = Model(
        replace(model.file, restainings=(*model.file.restainings, restaining)), model.identity["id"]
    )
    before, after = _surprise_nats(model, cells), _surprise_nats(candidate, cells)
    return candidate if after < min(before / 2, before - _FEWEST_NATS) else model


def _fit(site: Floats, known: Floats) -> Restaining:
    def with_power(power: float) -> Restaining:
        shades = site**power
        # Two dyes leave one direction of colour almost unseen; the ridge lets that one pass unchanged.
        ridge = _RIDGE * len(shades) * np.eye(3)
        mix = np.linalg.solve(shades.T @ shades + ridge, shades.T @ known + ridge)
        return Restaining(power, tuple(mix.ravel().round(4).tolist()))

    return min(
        map(with_power, _POWERS), key=lambda restaining: ((restaining.densities(site) - known) ** 2).sum()
    )


def _surprise_nats(model: Model, cells: Cells) -> float:
    beliefs = [
        model.probabilities(patch, second_look_below=0)[model.classes.index(label)]
        for patch, label in zip(cells.patches, cells.labels.tolist(), strict=True)
    ]
    return float(-np.log(beliefs).sum())
