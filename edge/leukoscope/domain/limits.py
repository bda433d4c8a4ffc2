"""A laboratory's critical limits. `doctor` reads them with the rig file, so this module must not need numpy."""

from collections.abc import Mapping
from typing import NamedTuple

WBC = "wbc"


class Limits(NamedTuple):
    """Each is by class, `wbc` or `platelet`. The defaults are the usual ones for adults."""

    below_10e9_per_l: Mapping[str, float] = {"neutrophil": 0.5, WBC: 1, "platelet": 20}
    above_10e9_per_l: Mapping[str, float] = {WBC: 50, "platelet": 1000}
    above_percent: Mapping[str, float] = {"blast": 0}
    reference_10e9_per_l: Mapping[str, tuple[float, float]] = {}
    """A count within its reference range raises none of ISLH's flags: infants have many lymphocytes."""


USUAL_LIMITS = Limits()
