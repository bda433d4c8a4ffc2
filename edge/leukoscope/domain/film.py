"""Red cells and platelets: what the device counted, and the estimate that a reviewer may accept."""

from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING

from typing_extensions import TypedDict

from leukoscope.domain.figures import as_typed, rounded
from leukoscope.domain.keywords import Natural
from leukoscope.vision.image import Floats

if TYPE_CHECKING:
    from leukoscope.domain.result import Details

FEWEST_RED_CELLS = 1000
"""The usual manual method counts as many. Among fewer, a low platelet count cannot be told from a normal one."""


class FilmCount(TypedDict):
    """How many were seen in the monolayer fields that were measured. Nobody has checked these."""

    red_cells: Natural
    platelets: Natural
    platelet_clumps: Natural
    fields: Natural
    area_mm2: float


class PlateletEstimate(TypedDict):
    """As a reviewer accepted it."""

    per_1000_red_cells: float
    rbc_10e12_per_l: float | None
    """The red-cell count, measured elsewhere."""
    platelets_10e9_per_l: float | None
    lower_bound: bool
    """True where platelets lie in clumps, which cannot be counted."""


@dataclass(frozen=True, eq=False)
class FilmMarks:
    """Where one field's red cells, platelets and clumps lie: each is n × 2, as x and y in its pixels."""

    red_cells: Floats
    platelets: Floats
    platelet_clumps: Floats
    area_mm2: float
    free_red_cells: int
    """Those that touch no other. The more there are, the better the field shows their shapes."""

    def add_to(self, details: "Details") -> None:
        """Join the result's `film`."""
        film = details.setdefault(
            "film", FilmCount(red_cells=0, platelets=0, platelet_clumps=0, fields=0, area_mm2=0.0)
        )
        film["red_cells"] += len(self.red_cells)
        film["platelets"] += len(self.platelets)
        film["platelet_clumps"] += len(self.platelet_clumps)
        film["fields"] += 1
        film["area_mm2"] = round(film["area_mm2"] + self.area_mm2, 5)


def platelet_estimate(
    film: FilmCount | None, rbc_10e12_per_l: float | None, clumps_seen: bool
) -> PlateletEstimate | None:
    """None where too few red cells were measured. `clumps_seen` is the reviewer's word."""
    if not film or film["red_cells"] < FEWEST_RED_CELLS:
        return None
    per_1000 = Fraction(1000 * film["platelets"], film["red_cells"])
    return {
        "per_1000_red_cells": rounded(per_1000, 1),
        "rbc_10e12_per_l": rbc_10e12_per_l,
        "platelets_10e9_per_l": rbc_10e12_per_l and rounded(per_1000 * as_typed(rbc_10e12_per_l), 0),
        "lower_bound": clumps_seen or film["platelet_clumps"] > 0,
    }
