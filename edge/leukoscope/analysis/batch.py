"""Typing many pictures of single cells, on every core."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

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
    patch, um_per_px = single_cell_patch(read_colour_image(picture[0]), picture[1])
    return Typed(type_patch(patch, um_per_px, model), um_per_px)
