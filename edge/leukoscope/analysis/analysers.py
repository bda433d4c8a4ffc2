"""The analysers that every count uses."""

from functools import partial

from leukoscope.analysis.white_cells import read_white_cells
from leukoscope.model.classifier import Model
from leukoscope.run import Analyser


def analysers_for(model: Model) -> list[Analyser]:
    """All that is read from each field."""
    return [partial(read_white_cells, model=model)]
