"""Where each field really lies, by registering it with the fields that it overlaps.

Places are in µm along the frame's axes. They rest on the images, so missed steps do not shift them.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np

from leukoscope.errors import HardwareError
from leukoscope.scan.frames import Shot
from leukoscope.vision.image import Floats, Image
from leukoscope.vision.registration import MIN_OVERLAP_UM, Matcher

_KEPT_PATTERNS = 256
_SLIP_FIELDS = 8
_LEAST_COVERAGE = 0.12
_LEAST_STRIP_UM = 14.0


@dataclass(frozen=True)
class Placement:
    """A field's place on the slide, and among the earlier fields."""

    centre_um: Floats
    neighbours: dict[int, Floats]
    """For each earlier field that overlaps it, by number: that field's centre, seen from this one's."""
    registered: bool
    """False where the place rests on the motors' count alone."""
    bridge_um: Floats | None = None
    """Set if the field should overlap another and does not. It is then lost, and must not be counted.

    A field taken at this place, halfway to that other, will find the way again.
    """


class Mosaic:
    """Places the fields of a motorised scan, numbered from zero in the order given."""

    def __init__(self) -> None:
        self._centres = np.empty((0, 2))
        self._patterns: dict[int, Image] = {}
        self._slips: deque[Floats] = deque(maxlen=_SLIP_FIELDS)
        self._was_lost = False
        self.drift_um: Floats = np.zeros(2)
        """How far the motors' count has run ahead of the slide."""

    def place(self, shot: Shot, motors_um: Floats, sharp: bool) -> Placement:
        """Place the next field. Raises HardwareError if the slide has stopped following the motors."""
        number, expected = len(self._centres), motors_um - self.drift_um
        # On bare glass or a blur, dust in the optics would register as a slide that never moves.
        has_pattern = sharp and shot.coverage >= _LEAST_COVERAGE
        anchor = self._anchor(shot, expected) if has_pattern else None
        measured = self._register(shot, anchor) if has_pattern else None
        # After a bridge that fails as well, the motors' count is all there is.
        self._was_lost = lost = anchor is not None and measured is None and not self._was_lost
        centre = expected if measured is None else measured
        self.drift_um = motors_um - centre
        self._check_slip(expected - centre, shot)
        offsets = self._centres - centre
        overlapping = np.flatnonzero((np.abs(offsets) < shot.size_um).all(axis=1)).tolist()
        self._centres = np.vstack([self._centres, centre])
        if has_pattern and not lost:
            self._patterns[number] = shot.pattern
        self._patterns.pop(number - _KEPT_PATTERNS, None)
        bridge = centre + offsets[anchor] / 2 if lost else None
        return Placement(centre, {n: offsets[n] for n in overlapping}, measured is not None, bridge)

    def _anchor(self, shot: Shot, expected: Floats) -> int | None:
        """The earliest field that should overlap well. Matching it keeps errors from adding up along a run."""
        numbers = np.array(list(self._patterns), int)
        shared = np.clip(shot.size_um - np.abs(self._centres[numbers] - expected), 0, None)
        enough = numbers[(shared.prod(axis=1) > MIN_OVERLAP_UM**2) & (shared.min(axis=1) > _LEAST_STRIP_UM)]
        return int(enough[0]) if len(enough) else None

    def _register(self, shot: Shot, anchor: int | None) -> Floats | None:
        """The place by the anchor, or else by the last field, wherever that was: it may show a stall."""
        matcher = Matcher(shot.pattern)
        for number in dict.fromkeys([anchor, max(self._patterns, default=None)]):
            if number is not None and (move := matcher.moved_from(self._patterns[number])) is not None:
                centre: Floats = self._centres[number] + move * shot.size_um
                return centre
        return None

    def _check_slip(self, slip_um: Floats, shot: Shot) -> None:
        self._slips.append(slip_um)
        if np.hypot(*np.sum(self._slips, axis=0)) > 1.1 * shot.size_um.min():
            raise HardwareError(
                "the image does not follow the stage: a motor has stalled, the stage is at the end of "
                "its travel, or the calibration is wrong"
            )
