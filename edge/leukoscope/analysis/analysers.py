"""The analysers that every count uses."""

from leukoscope.analysis.white_cells import find_cells
from leukoscope.model.classifier import Model
from leukoscope.run import Analyser


def analysers_for(model: Model) -> list[Analyser]:
    """All that is read from each field."""
    return [lambda image, um_per_px, field: find_cells(image, um_per_px, model, field)]
