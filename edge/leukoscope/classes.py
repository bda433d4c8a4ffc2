"""The names of the cell classes, and the part that each plays in a differential."""

UNIDENTIFIED = "unidentified"
ARTEFACT = "artefact"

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
PER_100_WHITE_CELLS = ("smudge", "erythroblast")
NOT_COUNTED = ("platelet", ARTEFACT)


def is_white_cell(label: str) -> bool:
    """Whether a label belongs in the white-cell total. A class of the user's own does."""
    return label not in PER_100_WHITE_CELLS and label not in NOT_COUNTED
