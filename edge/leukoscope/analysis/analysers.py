"""The analysers that every count uses."""

from functools import partial

from leukoscope.analysis.film import read_film
from leukoscope.analysis.white_cells import find_nuclei
from leukoscope.model.classifier import Model
from leukoscope.run import Analyser, Sampling


def analysers_for(model: Model) -> list[Analyser]:
    """All that is read from each field."""
    return [partial(find_nuclei, model), Sampling(partial(read_film, model=model))]
