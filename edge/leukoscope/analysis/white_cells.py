"""From an image to typed cells."""

from collections.abc import Sequence
from functools import partial

from leukoscope.analysis.grouping import Find, one_find_a_cell
from leukoscope.domain.cell import Cell
from leukoscope.domain.classes import ARTEFACT, NOT_COUNTED, UNIDENTIFIED
from leukoscope.model.classifier import Model
from leukoscope.model.decision import Call
from leukoscope.run import Nuclei
from leukoscope.vision.clumps import solidity
from leukoscope.vision.image import Image
from leukoscope.vision.jpeg import close_up
from leukoscope.vision.legibility import COARSEST_UM_PER_PX, legibility
from leukoscope.vision.locate import Location, locate_cells, location_of
from leukoscope.vision.patch import PATCH_PX, centre_crop, cut_patch
from leukoscope.vision.scale import framed_um_per_px, single_cell_um_per_px

_TIGHT_CROP_UM = 16.0
_PLAIN_UM2, _PLAIN_SOLIDITY, _PLAIN_CONTRAST, _PLAIN_VIOLET = 32.0, 0.92, 0.62, 0.45


def find_cells(image: Image, um_per_px: float, model: Model, field: str | int) -> list[Cell]:
    """Locate and type the nucleated cells of a field. Platelets and artefacts are left out."""
    finds = _typed(model, um_per_px, field, image, locate_cells(image, um_per_px))
    return [find for find in finds if find.label not in NOT_COUNTED]


def find_nuclei(model: Model, image: Image, um_per_px: float, field: str | int) -> list[Nuclei]:
    """The analyser. It leaves the typing until that is asked for."""
    return [Nuclei(locate_cells(image, um_per_px), partial(_typed, model, um_per_px, field))]


def _typed(
    model: Model, um_per_px: float, field: str | int, image: Image, locations: Sequence[Location]
) -> list[Cell]:
    def examine(location: Location) -> Find:
        patch = cut_patch(image, location.x_px, location.y_px, um_per_px)
        call = type_patch(patch, um_per_px, model, from_smear=True)
        if call.label == ARTEFACT and _plainly_a_nucleus(location, patch):
            call = call._replace(label=UNIDENTIFIED)
        return Find(location, call, patch)

    finds = one_find_a_cell(
        [examine(location) for location in locations],
        lambda chromatin_um: examine(location_of(chromatin_um, locations[0].grid_um, image, um_per_px)),
    )
    return [
        Cell(
            field,
            at.x_px,
            at.y_px,
            **call._asdict(),
            radius_px=at.radius_px,
            cut=at.cut,
            clumped=clumped,
            patch=patch,
            close_up=close_up(image, at.x_px, at.y_px, um_per_px),
        )
        for at, call, patch, clumped in finds
    ]


def _plainly_a_nucleus(location: Location, patch: Image) -> bool:
    """A model can take a small lymphocyte's coarse chromatin for a parasite, so it alone may not drop such a thing."""
    seen = legibility(centre_crop(patch))
    dense_and_violet = seen.contrast >= _PLAIN_CONTRAST and seen.violet >= _PLAIN_VIOLET
    whole = (
        location.area_um2 >= _PLAIN_UM2
        and solidity(location.chromatin_um, location.grid_um) >= _PLAIN_SOLIDITY
    )
    return dense_and_violet and whole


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
    stands = call.label == "smudge" and um_per_px
    if call.label in NOT_COUNTED and call.confidence >= model.file.thresholds.sure:
        stands = um_per_px or model.classify([_as_tight_crop(patch)])[0].best_label in NOT_COUNTED
    return call._replace(label=call.label if stands else UNIDENTIFIED, readable=False)


def _as_tight_crop(patch: Image) -> Image:
    return cut_patch(patch, PATCH_PX / 2, PATCH_PX / 2, _TIGHT_CROP_UM / PATCH_PX)
