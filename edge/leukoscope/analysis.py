"""From an image to typed cells."""

import math
from collections.abc import Sequence
from itertools import takewhile

from leukoscope.classes import NOT_COUNTED, UNIDENTIFIED
from leukoscope.model.classifier import Model
from leukoscope.model.decision import Call
from leukoscope.results.cell import Cell
from leukoscope.vision.image import Image
from leukoscope.vision.legibility import COARSEST_UM_PER_PX
from leukoscope.vision.locate import Location, locate_cells
from leukoscope.vision.patch import cut_patch
from leukoscope.vision.scale import framed_um_per_px, single_cell_um_per_px

_NARROWEST_UM = {"monocyte": 11.0, "blast": 10.0}


def find_cells(image: Image, um_per_px: float, model: Model, field: str | int) -> list[Cell]:
    """Locate and type the nucleated cells of a field. Platelets and artefacts are left out."""

    def typed(location: Location) -> Cell:
        patch = cut_patch(image, location.x_px, location.y_px, um_per_px)
        call = type_patch(patch, um_per_px, model, from_smear=True)
        return Cell(field=field, patch=patch, **location._asdict(), **call._asdict())

    cells: list[Cell] = []
    for cell in map(typed, locate_cells(image, um_per_px)):
        if other := _other_half(cell, cells, um_per_px):
            cells.remove(other)
            cell = typed(_spanning(cell, other))
        if cell.label not in NOT_COUNTED:
            cells.append(cell)
    return cells


def _other_half(cell: Cell, above: Sequence[Cell], um_per_px: float) -> Cell | None:
    """A pinched nucleus has the outline of two touching lymphocytes. But two large cells cannot lie so close."""
    reach_px = _NARROWEST_UM.get(cell.best_label, 0) / um_per_px
    near = (
        other
        for other in takewhile(lambda other: cell.y_px - other.y_px < 2 * reach_px, reversed(above))
        if other.best_label == cell.best_label and _apart_px(cell, other) < reach_px
    )
    return next(near, None)


def _apart_px(first: Cell, second: Cell) -> float:
    return math.hypot(first.x_px - second.x_px, first.y_px - second.y_px)


def _spanning(first: Cell, second: Cell) -> Location:
    return Location(
        (first.x_px + second.x_px) / 2,
        (first.y_px + second.y_px) / 2,
        (_apart_px(first, second) + first.radius_px + second.radius_px) / 2,
        first.cut or second.cut,
    )


def single_cell_patch(image: Image, um_per_px: float | None) -> tuple[Image, float | None]:
    """The patch around the middle of one cell's picture, and its scale; None if that could only be guessed."""
    um_per_px = um_per_px or single_cell_um_per_px(image)
    return cut_patch(
        image, image.shape[1] / 2, image.shape[0] / 2, um_per_px or framed_um_per_px(image)
    ), um_per_px


def classify_cell(image: Image, model: Model, um_per_px: float | None = None) -> Call:
    """Type the cell in the middle of a picture."""
    return type_patch(*single_cell_patch(image, um_per_px), model)


def type_patch(patch: Image, um_per_px: float | None, model: Model, *, from_smear: bool = False) -> Call:
    """Size tells a lymphocyte from a blast, and detail a neutrophil from an eosinophil, so both must be there."""
    (call,) = model.classify([patch], from_smear=from_smear)
    if um_per_px and um_per_px <= COARSEST_UM_PER_PX:
        return call
    # Such a lymphocyte can pass for a platelet or for dirt, and what is not counted is never reviewed.
    no_cell = call.label in NOT_COUNTED and call.confidence >= model.file.thresholds.sure
    stands = no_cell or (call.label == "smudge" and um_per_px)
    return call._replace(label=call.label if stands else UNIDENTIFIED, readable=False)
