"""The battlement track: along one run of fields, a step aside, and back along the next."""

from collections.abc import Callable

import numpy as np

from leukoscope.vision.image import Floats

_RUN_UM = 3000
_MISSES_TO_LEAVE_RUN = 3

Square = tuple[int, int]
"""A run's number, and a field's number along it."""


class Battlement:
    """Offers places on a grid along the frame's axes, and hears which were monolayer.

    Only neighbours of monolayer fields are offered, so the track turns at the monolayer's border and goes
    round holes. Runs follow the frame's short side, which is the least travel for a field. One band of runs
    is finished before the next is opened.
    """

    def __init__(
        self, origin: Floats, step_um: Floats, ideal_coverage: float, reachable: Callable[[Floats], bool]
    ) -> None:
        self._origin, self._ideal, self._reachable = origin, ideal_coverage, reachable
        self._steps_um = np.diag(step_um)[np.argsort(-step_um)]
        self._run_fields = round(_RUN_UM / step_um.min())
        self._at: Square = (0, 0)
        self._offered, self._open = {self._at}, [self._at]
        self._put_off: list[Square] = []
        self._misses = 0
        self._first_runs: tuple[list[float], list[float]] = ([], [])

    def advance(self) -> Floats | None:
        """The next place, or None once the monolayer within reach is used up."""
        if self._misses == _MISSES_TO_LEAVE_RUN:
            self._put_off_run(self._at[0])
        if not self._open:
            self._open, self._put_off = self._put_off, []
        if not self._open:
            return None
        squares = np.array(self._open)
        leaves_band = squares[:, 1] // self._run_fields != self._at[1] // self._run_fields
        distances = np.hypot(*((squares - self._at) @ self._steps_um).T)
        self._at = self._open.pop(int(np.lexsort((distances, leaves_band))[0]))
        self._misses += 1
        return self._place(self._at)

    def spread(self, coverage: float) -> None:
        """The last place was monolayer, so its neighbours are worth a look."""
        self._misses = 0
        run, field = self._at
        for square in ((run + 1, field), (run, field + 1), (run - 1, field), (run, field - 1)):
            if square not in self._offered and self._reachable(self._place(square)):
                self._offered.add(square)
                self._open.append(square)
        if run in (0, 1):
            first, second = self._first_runs
            self._first_runs[run].append(coverage)
            # Two runs show which way the smear thins. Turning now is cheaper than turning at its border.
            if run == 1 and len(second) == len(first) == self._run_fields:
                trend = np.mean(second) - np.mean(first)
                if trend * (self._ideal - np.mean(first + second)) < 0:
                    self._put_off_run(2)

    def _put_off_run(self, run: int) -> None:
        """Leave what is open of this run until nothing better is left."""
        self._put_off += [square for square in self._open if square[0] == run]
        self._open = [square for square in self._open if square[0] != run]

    def _place(self, square: Square) -> Floats:
        place: Floats = self._origin + square @ self._steps_um
        return place
