"""The findings that ask a person to look at the slide."""

from collections import Counter
from collections.abc import Sequence

from leukoscope.domain.cell import Cell
from leukoscope.domain.classes import NOT_COUNTED, UNIDENTIFIED, counted_as, is_white_cell

ROUTINE_COUNT = 100
_IMMATURE_SHARE = 0.02
_UNIDENTIFIED_SHARE = 0.05
_REACTIVE_SHARE = 0.05
_SMUDGE_SHARE = 0.10
_UNREADABLE_SHARE = 0.25

CRITICAL_VALUE = "critical_value"
# ISLH's thresholds for looking at an adult's film, in 10⁹/L. `domain.alerts` applies them.
FLAGGED_ABOVE = {
    "leukocytosis": ("wbc", 30.0),
    "neutrophilia": ("neutrophil", 20.0),
    "lymphocytosis": ("lymphocyte", 5.0),
    "monocytosis": ("monocyte", 1.5),
    "eosinophilia": ("eosinophil", 2.0),
    "basophilia": ("basophil", 0.5),
}
FLAGGED_BELOW = {"leukopenia": ("wbc", 4.0), "neutropenia": ("neutrophil", 1.0)}

MEANINGS = {
    CRITICAL_VALUE: "a count is past the laboratory's critical limit; tell the clinician at once",
    "short_count": "fewer white cells were counted than the routine 100, or than the scan's target",
    "blasts": "at least one cell looks like a blast",
    "immature_granulocytes": "over 2% of the white cells look immature, or a myelocyte or promyelocyte was seen",
    "plasma_cells": "at least one plasma cell was seen",
    "reactive_lymphocytes": "over 5% of the white cells are reactive lymphocytes",
    "erythroblasts": "nucleated red cells were seen",
    "smudge_rich": "over 10 smudges per 100 white cells; lymphocytes may be undercounted",
    "clumps": "white cells lie in clumps that could not be taken apart; they are undercounted",
    "many_unidentified": "over 5% of the white cells could not be identified",
    "unreadable": "stain, focus or magnification is beyond what can be read; do not rely on this differential",
    **{
        flag: f"{'the WBC is' if name == 'wbc' else f'{name}s are'} {side} {limit:g} ×10⁹/L"
        for side, flagged in (("over", FLAGGED_ABOVE), ("under", FLAGGED_BELOW))
        for flag, (name, limit) in flagged.items()
    },
}


def flags_for(cells: Sequence[Cell], target: int = ROUTINE_COUNT) -> list[str]:
    """The names, from `MEANINGS`, of the flags that these cells raise."""
    cells = [cell for cell in cells if cell.label not in NOT_COUNTED]
    seen = Counter(counted_as(cell.label) for cell in cells)
    total = sum(count for label, count in seen.items() if is_white_cell(label))
    raised = {
        "short_count": total < max(target, ROUTINE_COUNT),
        "blasts": seen["blast"] > 0,
        "immature_granulocytes": seen["immature_granulocyte"] > _IMMATURE_SHARE * total
        or any(cell.label in ("myelocyte", "promyelocyte") for cell in cells),
        "plasma_cells": seen["plasma_cell"] > 0,
        "reactive_lymphocytes": seen["reactive_lymphocyte"] > _REACTIVE_SHARE * total,
        "erythroblasts": seen["erythroblast"] > 0,
        "smudge_rich": seen["smudge"] > _SMUDGE_SHARE * total,
        "clumps": any(cell.clumped for cell in cells),
        "many_unidentified": seen[UNIDENTIFIED] > _UNIDENTIFIED_SHARE * total,
        "unreadable": sum(not cell.readable for cell in cells) > _UNREADABLE_SHARE * len(cells),
    }
    return [name for name, is_raised in raised.items() if is_raised]
