"""The names of the cell classes, and the part that each plays in a differential."""

UNIDENTIFIED = "unidentified"
ARTEFACT = "artefact"
REACTIVE_LYMPHOCYTE = "reactive_lymphocyte"
OTHER = "other"

WHITE_CELLS = (
    "neutrophil",
    "lymphocyte",
    "monocyte",
    "eosinophil",
    "basophil",
    "immature_granulocyte",
    "blast",
    UNIDENTIFIED,
)
REVIEWERS_CLASSES = (REACTIVE_LYMPHOCYTE, "plasma_cell", OTHER)
"""White cells too, but the shipped model does not know them."""
PER_100_WHITE_CELLS = ("smudge", "erythroblast")
NOT_COUNTED = ("platelet", ARTEFACT)
NO_INTACT_CELL = (*NOT_COUNTED, "smudge")
ABNORMAL = ("blast", "immature_granulocyte")
"""No prior, and no adapting to a site, may pass one of these as a normal cell."""
OUR_CLASSES = (*WHITE_CELLS, *REVIEWERS_CLASSES, *PER_100_WHITE_CELLS, *NOT_COUNTED)


def is_white_cell(label: str) -> bool:
    """Whether a label belongs in the white-cell total. A class of the user's own does."""
    return label not in PER_100_WHITE_CELLS and label not in NOT_COUNTED


_OTHER_NAMES = {
    "neutrophil": "ne neu neut neutro sne bne seg segmented band segmented_neutrophil band_neutrophil ngs ngb pmn",
    "lymphocyte": "ly lym lymph lympho lyt",
    "monocyte": "mo mon mono",
    "eosinophil": "eo eos eosino",
    "basophil": "ba bas baso",
    "immature_granulocyte": "ig immature promyelocyte myelocyte metamyelocyte pmy my mmy",
    "blast": "bl myeloblast lymphoblast",
    "smudge": "smu broken basket smudged",
    "erythroblast": "nrbc erb normoblast nucleated_red nucleated_red_blood nucleated_rbc",
    "platelet": "plt thrombocyte giant_platelet",
    ARTEFACT: "artifact art",
    UNIDENTIFIED: "unknown",
}
_BY_NAME = {name: label for label, names in _OTHER_NAMES.items() for name in (label, *names.split())}


def class_name(typed: str) -> str:
    """Our name for a class as people write it (`Neutrophils`, `NEU`, `smudge cells`); any other is tidied."""
    tidy = "_".join(typed.casefold().replace("-", " ").replace("_", " ").split())
    stem = tidy.removesuffix("s").removesuffix("_cell")
    return _BY_NAME.get(tidy) or _BY_NAME.get(stem) or tidy
