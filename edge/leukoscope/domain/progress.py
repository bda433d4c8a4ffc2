"""How far a scan has come."""

from typing import Literal, NamedTuple

Phase = Literal["focusing", "seeking", "counting"]


class Progress(NamedTuple):
    """The count so far, and an estimate of what is left. `cells` are white cells."""

    phase: Phase
    cells: int
    target: int
    fields: int
    fields_left: int
    area_mm2: float
    elapsed_s: float
    time_left_s: float
