"""From a field of the monolayer to its red cells and platelets."""

import cv2
import numpy as np

from leukoscope.analysis.white_cells import type_patch
from leukoscope.domain.classes import NO_INTACT_CELL, UNIDENTIFIED
from leukoscope.domain.film import FilmMarks
from leukoscope.model.classifier import Model
from leukoscope.vision.absorbance import absorbance
from leukoscope.vision.density import lit_area
from leukoscope.vision.image import Image
from leukoscope.vision.locate import Location, locate_cells
from leukoscope.vision.patch import cut_patch, resize
from leukoscope.vision.platelets import Opinion, basic_dye, find_platelets
from leukoscope.vision.red_cells import find_red_cells

_WORKING_UM_PER_PX = 0.42
"""Also the coarsest that will do: unseen platelets would read as too few."""
_SMALLEST_SIDE_UM = 20
_PLATELET_RADIUS_UM = 1.3
_MOST_COVERED = 0.75
_FIRST_FIELDS, _THEN_EVERY = 5, 12


def read_film(image: Image, um_per_px: float, field: str | int, model: Model) -> list[FilmMarks]:
    """The analyser. A scan meets far more red cells than an estimate needs, so it measures a share of its fields."""
    if isinstance(field, int) and field >= _FIRST_FIELDS and field % _THEN_EVERY:
        return []
    return [marks] if (marks := measure_film(image, um_per_px, model)) else []


def measure_film(image: Image, um_per_px: float, model: Model) -> FilmMarks | None:
    """None where the picture is too coarse, or shows no monolayer."""
    zoom = um_per_px / _WORKING_UM_PER_PX
    if zoom > 1 or min(image.shape[:2]) * um_per_px < _SMALLEST_SIDE_UM:
        return None
    small = resize(image, round(image.shape[1] * zoom), round(image.shape[0] * zoom))
    lit = lit_area(
        cv2.max(cv2.extractChannel(small, 0), cv2.extractChannel(small, 2)), round(4 / _WORKING_UM_PER_PX)
    )
    if not (stain := absorbance(small, lit, _WORKING_UM_PER_PX)):
        return None
    dye, green = basic_dye(stain.density, stain.red_cell), cv2.extractChannel(stain.density, 1)

    def opinion(find: Location) -> Opinion:
        patch = cut_patch(image, find.x_px / zoom, find.y_px / zoom, um_per_px)
        call = type_patch(patch, um_per_px, model, from_smear=True)
        if call.best_label == "platelet":
            return "platelet"
        return "neither" if call.label in (*NO_INTACT_CELL, UNIDENTIFIED) else "cell"

    found = find_platelets(dye, stain, locate_cells(small, _WORKING_UM_PER_PX), opinion, _WORKING_UM_PER_PX)
    platelets = found.places[lit[found.places[:, 1], found.places[:, 0]] > 0]
    # A platelet absorbs as much green as a red cell does.
    green[dye > np.maximum(0.3 * green, 0.16)] = 0
    for place in platelets.tolist():
        cv2.circle(green, place, round(_PLATELET_RADIUS_UM / _WORKING_UM_PER_PX), (0,), cv2.FILLED)
    red_cells = find_red_cells(green, float(stain.red_cell[1]), found.taken | ~lit, _WORKING_UM_PER_PX)
    lit_share = cv2.countNonZero(lit) / lit.size
    if not len(red_cells.places) or red_cells.covered > _MOST_COVERED * lit_share:
        return None
    reds, singles, clumps = ((each + 0.5) / zoom for each in (red_cells.places, platelets, found.clumps))
    area_mm2 = lit_share * lit.size * _WORKING_UM_PER_PX**2 / 1e6
    return FilmMarks(reds, singles, clumps, area_mm2=area_mm2, free_red_cells=red_cells.free)
