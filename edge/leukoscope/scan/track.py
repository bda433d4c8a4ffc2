"""The battlement track: up one column of fields, a step aside, and down the next."""

from collections.abc import Callable

import numpy as np

from leukoscope.vision.image import Floats

_RUN_UM = 3000


class Battlement:
    """Offers places on a grid along the frame's axes, and hears whether each was monolayer.

    Only neighbours of monolayer fields are offered, so the track turns at the monolayer's border and goes
    round holes. It takes the nearest of them, which makes its runs follow the frame's short side: the least
    travel for a field. It finishes one band of runs before it opens the next.
    """

    def __init__(
        self, origin: Floats, step_um: Floats, heading: Floats, reachable: Callable[[Floats], bool]
    ) -> None:
        self._origin, self._reachable = origin, reachable
        self._step_um = np.where(heading < 0, -step_um, step_um)
        self._run_axis = int(np.argmin(step_um))
        self._run_fields = round(_RUN_UM / step_um.min())
        self._at = (0, 0)
        self._offered = {self._at}
        self._open = [self._at]

    def advance(self) -> Floats | None:
        """The next place, or None once the monolayer within reach is used up."""
        if not self._open:
            return None
        squares = np.array(self._open)
        bands = squares[:, self._run_axis] // self._run_fields
        leaves_band = bands != self._at[self._run_axis] // self._run_fields
        distances = np.hypot(*((squares - self._at) * self._step_um).T)
        self._at = self._open.pop(int(np.lexsort((distances, leaves_band))[0]))
        return self._place(self._at)

    def spread(self) -> None:
        """The last place was monolayer, so its neighbours are worth a look."""
        column, row = self._at
        for square in ((column + 1, row), (column, row + 1), (column - 1, row), (column, row - 1)):
            if square not in self._offered and self._reachable(self._place(square)):
                self._offered.add(square)
                self._open.append(square)

    def _place(self, square: tuple[int, int]) -> Floats:
        place: Floats = self._origin + square * self._step_um
        return place
