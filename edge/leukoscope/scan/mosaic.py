"""Where each field really lies, by registering it with the fields that it overlaps.

Places are in µm along the frame's axes. They rest on the images, so missed steps do not shift them.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np

from leukoscope.errors import HardwareError
from leukoscope.scan.shutter import Shot
from leukoscope.vision.image import Floats, Image
from leukoscope.vision.registration import Matcher

_KEPT_PATTERNS = 256
_SLIP_FIELDS = 8
_LEAST_COVERAGE = 0.12


@dataclass(frozen=True)
class Placement:
    """A field's place on the slide, and among the earlier fields."""

    centre_um: Floats
    neighbours: dict[int, Floats]
    """For each earlier field that overlaps it, by number: that field's centre, seen from this one's."""
    registered: bool
    """False where the place rests on the motors' count alone."""


class Mosaic:
    """Places the fields of a motorised scan, numbered from zero in the order given."""

    def __init__(self) -> None:
        self._centres = np.empty((0, 2))
        self._patterns: dict[int, Image] = {}
        self._slips: deque[Floats] = deque(maxlen=_SLIP_FIELDS)
        self.drift_um: Floats = np.zeros(2)
        """How far the motors' count has run ahead of the slide."""

    def place(self, shot: Shot, motors_um: Floats, sharp: bool) -> Placement:
        """Place the next field. Raises HardwareError if the slide has stopped following the motors."""
        number, expected = len(self._centres), motors_um - self.drift_um
        # On bare glass or a blur, dust in the optics would register as a slide that never moves.
        has_pattern = sharp and shot.coverage >= _LEAST_COVERAGE
        measured = self._register(shot, expected) if has_pattern else None
        centre = expected if measured is None else measured
        self.drift_um = motors_um - centre
        self._slips.append(expected - centre)
        if np.hypot(*np.sum(self._slips, axis=0)) > 1.1 * shot.size_um.min():
            raise HardwareError(
                "the image does not follow the stage: a motor has stalled, the stage is at the end of "
                "its travel, or the calibration is wrong"
            )
        offsets = self._centres - centre
        overlapping = np.flatnonzero((np.abs(offsets) < shot.size_um).all(axis=1)).tolist()
        self._centres = np.vstack([self._centres, centre])
        if has_pattern:
            self._patterns[number] = shot.pattern
        self._patterns.pop(number - _KEPT_PATTERNS, None)
        return Placement(centre, {other: offsets[other] for other in overlapping}, measured is not None)

    def _register(self, shot: Shot, expected: Floats) -> Floats | None:
        """Match the last field, which shows a stall, and the nearest other, which stops errors adding up."""
        numbers = np.array(list(self._patterns), int)
        shared = np.clip(shot.size_um - np.abs(self._centres[numbers[:-1]] - expected), 0, None).prod(axis=1)
        others = [numbers[shared.argmax()]] if shared.any() else []
        matcher = Matcher(shot.pattern)
        moves = {number: matcher.moved_from(self._patterns[number]) for number in [*others, *numbers[-1:]]}
        centres = [self._centres[n] + move * shot.size_um for n, move in moves.items() if move is not None]
        return centres[0] if centres else None
