"""Telling a picture of one cell from a whole field that was given in its place."""

import math

from leukoscope.domain.classes import ARTEFACT, NO_INTACT_CELL
from leukoscope.errors import InputError
from leukoscope.model.decision import Call
from leukoscope.vision.image import Image
from leukoscope.vision.locate import locate_cells
from leukoscope.vision.scale import estimate_um_per_px
from leukoscope.vision.screening import grain_px

_WIDEST_CELL_PICTURE_UM = 100.0
_CENTRED_UM = 8.0
_COARSEST_GRAIN_UM = 2.7


def require_one_cell(image: Image, given: float | None, found: float | None, call: Call, name: str) -> None:
    """Refuse the call if it is only of whatever lies in the middle of a field. The scales are in µm per pixel."""
    is_cell = call.best_label not in NO_INTACT_CELL
    if is_cell and found and found * max(image.shape) < _WIDEST_CELL_PICTURE_UM:
        return
    if not (um_per_px := given or estimate_um_per_px(image)):
        return
    # In a picture of one cell, granules can pass for the red cells of a wide field. Its grain is then too coarse.
    if not given and um_per_px * grain_px(image) > _COARSEST_GRAIN_UM:
        return
    wide = um_per_px * max(image.shape) >= _WIDEST_CELL_PICTURE_UM
    middle_px = image.shape[1] / 2, image.shape[0] / 2
    away_um = [um_per_px * math.dist((at.x_px, at.y_px), middle_px) for at in locate_cells(image, um_per_px)]
    centred = min(away_um, default=math.inf) < _CENTRED_UM
    missed = call.best_label == ARTEFACT and away_um and not centred
    # With no scale found, the call was made as if the whole field were one cell.
    if missed or (wide and not (centred and found)):
        raise InputError(f"{name}: this is a whole field, not one cell in the middle; use `leukoscope count`")
