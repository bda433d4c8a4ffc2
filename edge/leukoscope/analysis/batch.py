"""Typing many pictures of single cells, on every core."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from leukoscope.analysis.single_cell import require_one_cell
from leukoscope.analysis.white_cells import single_cell_patch, type_patch
from leukoscope.errors import InputError
from leukoscope.images import read_colour_image
from leukoscope.model.classifier import Model, load_model
from leukoscope.model.decision import Call
from leukoscope.parallel import each, each_in_processes, repays_processes

Picture = tuple[Path, float | None]
"""A file, and its scale if that is known."""


class Typed(NamedTuple):
    """The answer for one picture, and the scale that was given or found."""

    call: Call
    um_per_px: float | None


def classify_files(
    pictures: Sequence[Picture], model: Model, model_path: Path | None
) -> Iterator[Typed | InputError]:
    """Answers in order. Other processes load the model from its path."""
    if repays_processes(len(pictures)):
        return each_in_processes(partial(_classify_in_worker, model_path), pictures)
    return each(partial(_classify, model), pictures)


_workers_model = cache(load_model)


def _classify_in_worker(model_path: Path | None, picture: Picture) -> Typed:
    return _classify(_workers_model(model_path), picture)


def _classify(model: Model, picture: Picture) -> Typed:
    (path, given), image = picture, read_colour_image(picture[0])
    patch, um_per_px = single_cell_patch(image, given)
    call = type_patch(patch, um_per_px, model)
    require_one_cell(image, given, um_per_px, call, str(path))
    return Typed(call, um_per_px)
