"""From an image to typed cells."""

from leukoscope.classes import NO_INTACT_CELL, NOT_COUNTED, UNIDENTIFIED
from leukoscope.model.classifier import Model
from leukoscope.model.decision import Call
from leukoscope.results.cell import Cell
from leukoscope.vision.image import Image
from leukoscope.vision.legibility import COARSEST_UM_PER_PX
from leukoscope.vision.locate import locate_cells
from leukoscope.vision.patch import cut_patch
from leukoscope.vision.scale import single_cell_um_per_px


def find_cells(image: Image, um_per_px: float, model: Model, field: str | int) -> list[Cell]:
    """Locate and type the nucleated cells of a field. Platelets and artefacts are left out."""
    cells = []
    for location in locate_cells(image, um_per_px):
        patch = cut_patch(image, location.x_px, location.y_px, um_per_px)
        call = _within_resolution(model.classify([patch], from_smear=True)[0], um_per_px)
        if call.label not in NOT_COUNTED:
            cells.append(Cell(field=field, patch=patch, **location._asdict(), **call._asdict()))
    return cells


def single_cell_patch(image: Image, um_per_px: float | None) -> tuple[Image, float]:
    """The patch around the middle of one cell's picture, and the scale at which it was cut."""
    um_per_px = um_per_px or single_cell_um_per_px(image)
    return cut_patch(image, image.shape[1] / 2, image.shape[0] / 2, um_per_px), um_per_px


def classify_cell(image: Image, model: Model, um_per_px: float | None = None) -> Call:
    """Type the cell in the middle of a picture."""
    patch, um_per_px = single_cell_patch(image, um_per_px)
    return _within_resolution(model.classify([patch])[0], um_per_px)


def _within_resolution(call: Call, um_per_px: float) -> Call:
    if um_per_px <= COARSEST_UM_PER_PX:
        return call
    return call._replace(label=call.label if call.label in NO_INTACT_CELL else UNIDENTIFIED, readable=False)
