"""The classes as a reviewer meets them: their keys, and which to look at first."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from leukoscope.domain.classes import ARTEFACT, OTHER, REACTIVE_LYMPHOCYTE, UNIDENTIFIED

if TYPE_CHECKING:
    from leukoscope.domain.cell import Cell

KEYS = {
    "neutrophil": "n",
    "lymphocyte": "l",
    "monocyte": "m",
    "eosinophil": "e",
    "basophil": "b",
    "immature_granulocyte": "i",
    "blast": "t",
    REACTIVE_LYMPHOCYTE: "r",
    "plasma_cell": "p",
    OTHER: "o",
    "smudge": "s",
    "erythroblast": "y",
    "platelet": "g",
    ARTEFACT: "a",
    UNIDENTIFIED: "u",
}

_OWN_CLASS = "*"
_BY_URGENCY = (
    UNIDENTIFIED, "blast", "immature_granulocyte", "plasma_cell", REACTIVE_LYMPHOCYTE, "erythroblast", OTHER,
    _OWN_CLASS, "smudge", "basophil", "eosinophil", "monocyte", "lymphocyte", "neutrophil", "platelet", ARTEFACT,
)  # fmt: skip


def urgency(label: str) -> tuple[int, str]:
    """A sort key: unidentified cells, then abnormal ones, then the normal from rare to common."""
    return _BY_URGENCY.index(label if label in _BY_URGENCY else _OWN_CLASS), label


def labels_on_offer(cells: Iterable["Cell"]) -> dict[str, str | None]:
    """Every class that these cells may be given, and its key. Those of a user's own model take the digits."""
    own = {label for cell in cells for label in (cell.best_label, cell.runner_up)} - set(KEYS)
    digits = iter("123456789")
    return {**KEYS, **{label: next(digits, None) for label in sorted(own)}}
