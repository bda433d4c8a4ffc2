"""Choosing, across slides, the cells whose labels would teach the model most."""

from collections.abc import Iterable

from leukoscope.domain.classes import dealt
from leukoscope.store.teaching import Candidate


def most_worth_labelling(candidates: Iterable[Candidate], count: int) -> list[Candidate]:
    """The least certain cells of each class in turn, so that one kind of doubt cannot fill the list."""
    by_doubt = sorted(candidates, key=lambda candidate: candidate.confidence)
    return dealt(by_doubt, lambda candidate: candidate.best_label)[:count]
