"""Pictures of what the methods look at, drawn over the study's own cells."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from leukoscope.model.features import LOCAL
from leukoscope.model.recipe import Recipe
from leukoscope.vision.image import Floats, Image
from leukoscope.vision.local.descriptors import sampled_points
from leukoscope.vision.segmented.mean_shift import grains
from leukoscope.vision.segmented.segment import filled, segment
from leukoscope_trainer.training.paper_recipes import BANDWIDTHS_PX
from leukoscope_trainer.training.variants import as_local

_ZOOM = 2
_GREEN, _YELLOW, _RED = (0, 210, 0), (0, 230, 255), (0, 0, 220)


def galleries(crops: Sequence[Image], recipes: Sequence[Recipe]) -> Iterator[tuple[str, list[Image]]]:
    """A caption and one picture of each crop: for each sampler, then for paper 2's outlines and regions."""
    users: dict[bytes, list[str]] = {}
    pictures = {}
    for recipe in recipes:
        for block in (block for block in map(as_local, recipe.blocks) if block.kind == LOCAL):
            points = [sampled_points(crop, **block.settings) for crop in crops]
            key = np.vstack(points).tobytes()
            users.setdefault(key, []).append(recipe.name)
            pictures[key] = [
                _dotted(_enlarged(crop), some, _GREEN) for crop, some in zip(crops, points, strict=True)
            ]
    for key, names in users.items():
        yield f"Points of {', '.join(dict.fromkeys(names))}", pictures[key]
    outlined, dark, bright = map(list, zip(*map(_segmented, crops), strict=True))
    yield "Outlines of nucleus and cell", outlined
    yield "Dark feature points and their regions", dark
    yield "Bright feature points and their regions", bright


def _segmented(crop: Image) -> list[Image]:
    outlines = segment(crop)
    pictures = [_enlarged(crop)]
    for some, colour in ((outlines.cell, _GREEN), (outlines.nucleus, _YELLOW)):
        cv2.polylines(pictures[0], [_zoomed(outline) for outline in some], True, colour, 1, cv2.LINE_AA)
    grey, cell = cv2.cvtColor(crop, cv2.COLOR_BGR2GRAY), filled(outlines.cell, crop.shape)
    for found in grains(grey, cell, BANDWIDTHS_PX[1:2]):
        tinted = crop.copy()
        tinted[found.regions] = (crop[found.regions] + np.array(_YELLOW)) // 2
        pictures.append(_dotted(_enlarged(tinted), found.points, _RED))
    return pictures


def _enlarged(crop: Image) -> Image:
    return cv2.resize(crop, None, fx=_ZOOM, fy=_ZOOM, interpolation=cv2.INTER_CUBIC)


def _zoomed(points: Floats) -> Image:
    return np.asarray((points + 0.5) * _ZOOM, np.int32)


def _dotted(picture: Image, points: Floats, colour: Sequence[int]) -> Image:
    for point in _zoomed(points).tolist():
        cv2.circle(picture, point, 1, colour, cv2.FILLED)
    return picture
