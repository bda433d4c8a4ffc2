"""Leukoscope from Python: load a model, classify an array, count a field. See docs/python.md."""

from functools import partial

import numpy as np

from leukoscope import UM_PER_PX_RANGE
from leukoscope.analysis.analysers import analysers_for
from leukoscope.analysis.white_cells import classify_cell
from leukoscope.domain.result import Result
from leukoscope.errors import InputError
from leukoscope.images import read_image, require_colour
from leukoscope.images.decoding import Decoded
from leukoscope.model.classifier import Model, load_model
from leukoscope.model.decision import Call
from leukoscope.run import MemoryRecord, run
from leukoscope.sources.pictures import SavedPicture, count_pictures
from leukoscope.vision.image import Image

__all__ = ["Call", "Model", "Result", "classify", "count", "load_model", "read_image"]


def classify(image: Image, model: Model, um_per_px: float | None = None) -> Call:
    """Type the cell in the middle of an 8-bit BGR image."""
    return classify_cell(_checked(image, um_per_px), model, um_per_px)


def count(field: Image, model: Model, um_per_px: float | None = None) -> Result:
    """The result document of one 8-bit BGR field. Without a scale, the red cells give one."""
    field = _checked(field, um_per_px)
    source = partial(
        count_pictures, pictures=[SavedPicture("field", lambda: Decoded(field))], um_per_px=um_per_px
    )
    result = run(source, analysers_for(model), MemoryRecord(model.identity))
    if result["errors"]:
        raise InputError(result["errors"][0])
    return result


def _checked(image: Image, um_per_px: float | None) -> Image:
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
        raise InputError(
            f"the image is {image.dtype} of shape {image.shape}, not uint8 of height × width × 3"
        )
    low, high = UM_PER_PX_RANGE
    if um_per_px is not None and not low <= um_per_px <= high:
        raise InputError(f"um_per_px is {um_per_px}, not between {low} and {high}")
    require_colour(image, "the array")
    return np.ascontiguousarray(image)
