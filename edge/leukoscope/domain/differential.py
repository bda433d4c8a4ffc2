"""The differential: a tally of labels by the laboratory's rules."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, NotRequired

from typing_extensions import TypedDict

from leukoscope.domain.classes import CLASSES, PER_100_WHITE_CELLS, WHITE_CELLS, counted_as, is_white_cell
from leukoscope.domain.interval import interval95_percent
from leukoscope.domain.keywords import Keywords, Natural


class Differential(TypedDict):
    """The tally."""

    total: Natural
    counts: dict[str, Natural]
    """White cells by class."""
    percent: dict[str, float | None]
    """Null where there are no cells."""
    interval95: dict[str, Annotated[list[float], Keywords(minItems=2, maxItems=2)]]
    """Exact binomial limits, in percent."""
    per_100_wbc: dict[str, float | None]
    """Classes outside the total."""
    subtypes: NotRequired[dict[str, Natural]]
    """Bands and the stages of immature granulocytes that a reviewer named. `counts` includes them."""


def differential(labels: Iterable[str]) -> Differential:
    """Smudges and erythroblasts stay outside the total. With no white cell every share is None, not zero."""
    named = Counter(labels)
    seen = Counter(map(counted_as, named.elements()))
    own_classes = sorted(label for label in seen if is_white_cell(label) and label not in WHITE_CELLS)
    counts = {label: seen[label] for label in (*WHITE_CELLS, *own_classes)}
    total = sum(counts.values())

    def per_100(label: str) -> float | None:
        return round(100 * seen[label] / total, 2) if total else None

    tally: Differential = {
        "total": total,
        "counts": counts,
        "percent": {label: per_100(label) for label in counts},
        "interval95": {
            label: [round(limit, 4) for limit in interval95_percent(count, total)]
            for label, count in counts.items()
        },
        "per_100_wbc": {label: per_100(label) for label in PER_100_WHITE_CELLS},
    }
    if subtypes := {label: named[label] for label, row in CLASSES.items() if row.parent and named[label]}:
        tally["subtypes"] = subtypes
    return tally
