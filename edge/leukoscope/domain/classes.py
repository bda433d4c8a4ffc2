"""The cell classes: one row holds all that the program knows of each."""

from collections.abc import Callable, Hashable, Iterable
from itertools import zip_longest
from typing import Literal, NamedTuple, TypeVar

Item = TypeVar("Item")

Role = Literal["white_cell", "rare_white_cell", "subtype", "per_100_white_cells", "not_counted"]
"""A rare white cell is in the total too, but has a line only where one was seen. So has a subtype, which only
a reviewer names, and which is counted in its parent."""

UNIDENTIFIED = "unidentified"
ARTEFACT = "artefact"
REACTIVE_LYMPHOCYTE = "reactive_lymphocyte"
OTHER = "other"


class Nucleus(NamedTuple):
    """Sizes among the training cells, by which finds are joined or taken apart."""

    largest_um2: float = 280
    """99 in 100 stay under this."""
    nearest_um: float = 0
    """The least distance between two such cells' centres."""
    lobed_um2: float = 0
    """Two pieces that together stay under this are lobes of one nucleus."""
    small_and_round: bool = False


class CellClass(NamedTuple):
    """One row of the table."""

    name: str
    role: Role
    key: str | None
    """Gives this label on the review page."""
    urgency: int
    """The lowest is reviewed first: the unidentified, then abnormal cells, then the normal from rare to common."""
    other_names: str = ""
    """As data sets and manual counts write it."""
    percent_loinc: str | None = None
    """Like the next, a code that names no method: the count is neither manual nor wholly automated."""
    absolute_loinc: str | None = None
    nucleus: Nucleus = Nucleus()
    abnormal: bool = False
    """No prior, and no adapting to a site, may pass such a cell as a normal one."""
    parent: str | None = None


_TABLE = (
    CellClass("neutrophil", "white_cell", "n", 140,
              "ne neu neut neutro sne bne seg segmented band segmented_neutrophil ngs ngb pmn",
              "26511-6", "26499-4", Nucleus(105, lobed_um2=85)),
    CellClass("lymphocyte", "white_cell", "l", 130, "ly lym lymph lympho lyt",
              "26478-8", "26474-7", Nucleus(125, small_and_round=True)),
    CellClass("monocyte", "white_cell", "m", 120, "mo mon mono", "26485-3", "26484-6", Nucleus(175, nearest_um=11)),
    CellClass("eosinophil", "white_cell", "e", 110, "eo eos eosino", "26450-7", "26449-9", Nucleus(135, lobed_um2=135)),
    CellClass("basophil", "white_cell", "b", 100, "ba bas baso", "30180-4", "26444-0", Nucleus(nearest_um=8)),
    CellClass("immature_granulocyte", "white_cell", "i", 30,
              "ig immature pmy my mmy",
              "38518-7", nucleus=Nucleus(nearest_um=9), abnormal=True),
    CellClass("blast", "white_cell", "t", 20, "bl myeloblast lymphoblast",
              "26446-5", nucleus=Nucleus(nearest_um=10), abnormal=True),
    CellClass("band_neutrophil", "subtype", "d", 135, "", "26508-2", "26507-4", parent="neutrophil"),
    CellClass("metamyelocyte", "subtype", "w", 33, "", "28541-1", "30433-7", parent="immature_granulocyte"),
    CellClass("myelocyte", "subtype", "k", 32, "", "26498-6", "30446-9", parent="immature_granulocyte"),
    CellClass("promyelocyte", "subtype", "v", 31, "", "26524-9", "26523-1", parent="immature_granulocyte"),
    CellClass(REACTIVE_LYMPHOCYTE, "rare_white_cell", "r", 50, percent_loinc="13046-8"),
    CellClass("plasma_cell", "rare_white_cell", "p", 40, percent_loinc="13047-6"),
    CellClass(OTHER, "rare_white_cell", "o", 70, percent_loinc="26471-3"),
    CellClass("smudge", "per_100_white_cells", "s", 90, "smu broken basket smudged", "34992-8"),
    CellClass("erythroblast", "per_100_white_cells", "y", 60,
              "nrbc erb normoblast nucleated_red nucleated_red_blood nucleated_rbc",
              "19048-8", nucleus=Nucleus(120, small_and_round=True)),
    CellClass("platelet", "not_counted", "g", 150, "plt thrombocyte giant_platelet"),
    CellClass(ARTEFACT, "not_counted", "a", 160, "artifact art"),
    CellClass(UNIDENTIFIED, "white_cell", "u", 10, "unknown"),
)  # fmt: skip
_USERS_OWN = CellClass("", "rare_white_cell", None, 80)

CLASSES = {row.name: row for row in _TABLE}
WHITE_CELLS = tuple(row.name for row in _TABLE if row.role == "white_cell")
PER_100_WHITE_CELLS = tuple(row.name for row in _TABLE if row.role == "per_100_white_cells")
NOT_COUNTED = tuple(row.name for row in _TABLE if row.role == "not_counted")
NO_INTACT_CELL = (*NOT_COUNTED, "smudge")
ABNORMAL = tuple(row.name for row in sorted(_TABLE, key=lambda row: row.urgency) if row.abnormal)
KEYS = {row.name: row.key for row in _TABLE}
_BY_NAME = {name: row.parent or row.name for row in _TABLE for name in (row.name, *row.other_names.split())}


def cell_class(label: str) -> CellClass:
    """A label's row. A class of the user's own model is a rare white cell."""
    return CLASSES.get(label, _USERS_OWN)


def counted_as(label: str) -> str:
    """The class that a label adds to: a subtype's parent, and otherwise itself."""
    return cell_class(label).parent or label


def is_white_cell(label: str) -> bool:
    """Whether a label belongs in the white-cell total. A class of the user's own does."""
    return label not in PER_100_WHITE_CELLS and label not in NOT_COUNTED


def class_name(typed: str) -> str:
    """Our name for a class as people write it (`Neutrophils`, `NEU`, `smudge cells`); any other is tidied."""
    tidy = "_".join(typed.casefold().replace("-", " ").replace("_", " ").split())
    stem = tidy.removesuffix("s").removesuffix("_cell")
    return _BY_NAME.get(tidy) or _BY_NAME.get(stem) or tidy


def urgency(label: str) -> tuple[int, str]:
    """A sort key, for the order of review."""
    return cell_class(label).urgency, label


def dealt(items: Iterable[Item], kind: Callable[[Item], Hashable]) -> list[Item]:
    """The first of each class, then the second of each, and so on."""
    piles: dict[Hashable, list[Item]] = {}
    for item in items:
        piles.setdefault(kind(item), []).append(item)
    return [item for turn in zip_longest(*piles.values()) for item in turn if item is not None]
