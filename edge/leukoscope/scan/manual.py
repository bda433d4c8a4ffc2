"""The scan of a manual stage: the user moves the slide, and each new, sharp field is counted once."""

import math
from statistics import median

import numpy as np

from leukoscope.config.scan import ScanSettings
from leukoscope.errors import HardwareError
from leukoscope.scan.ending import ScanEndedError
from leukoscope.scan.frames import FrameGrabber, Shot
from leukoscope.scan.mosaic import Placement
from leukoscope.scan.tally import Tally
from leukoscope.vision.image import Floats, Image
from leukoscope.vision.registration import MIN_OVERLAP_UM, Matcher
from leukoscope.vision.sharpness import has_edges

MAX_FIELDS = 2000

_PAUSE_S = 0.1
_STILL_UM = 1.0
_NEW_FIELD_UM = 20.0
_HOLD_S = 5.0
_CLEARLY_SHARPER = 1.02
_USUAL_CRISPNESS_SHARE = 0.7
_PALE_SMEAR_CONTRAST = 8.0


class ManualScan:
    """With no motors to say where the slide is, a field is compared with every field counted before it.

    A hand that is turning the focus passes through frames that would do before it reaches the best. So a field is
    counted from its sharpest frame, once the slide has moved on or no better frame has come for a while.
    """

    def __init__(self, grabber: FrameGrabber, settings: ScanSettings, tally: Tally) -> None:
        self._grabber, self._settings, self._tally = grabber, settings, tally
        # Two frames that both count a cell then share enough to be registered, however the user moved between them.
        tally.margin_um = MIN_OVERLAP_UM / 2
        self._patterns: list[Image] = []
        self._centres: list[Floats] = []
        self._crispnesses: list[float] = []
        self._best: Shot | None = None
        self._settled_on: Shot | None = None
        self._improved_s, self._has_moved = 0.0, False

    def run(self) -> None:
        """Return when the target is reached; raise if it cannot be."""
        try:
            shot = self._grabber.take()
            while not self._tally.is_complete:
                self._grabber.microscope.clock.sleep(_PAUSE_S)
                before, shot = shot, self._grabber.take()
                rests = _moved_um(before, shot) < _STILL_UM
                self._has_moved |= not rests
                if self._is_sharp_monolayer(shot) and rests:
                    self._consider(shot)
                if shot.captured_s - self._improved_s > _HOLD_S:
                    self._count_best()
        except (ScanEndedError, HardwareError):
            self._count_best()
            if not self._tally.is_complete:
                raise

    def _is_sharp_monolayer(self, shot: Shot) -> bool:
        """If it is not, the phase tells the user what is amiss."""
        if not self._settings.is_monolayer(shot.coverage):
            self._tally.phase = "seeking"
            return False
        least = _USUAL_CRISPNESS_SHARE * median(self._crispnesses or [0.0])
        sharp = has_edges(shot.contrast, _PALE_SMEAR_CONTRAST) and shot.crispness > least
        self._tally.phase = "counting" if sharp else "focusing"
        return sharp

    def _consider(self, shot: Shot) -> None:
        # Frames of a dry smear from either side of focus may not register, so a new field needs a move that was seen.
        field = self._best or self._settled_on
        if field and self._has_moved and _moved_um(field, shot) >= _NEW_FIELD_UM:
            self._count_best()
            self._settled_on = None
        if self._settled_on:
            return
        if not self._best or shot.sharpness > _CLEARLY_SHARPER * self._best.sharpness:
            self._improved_s = shot.captured_s
        if not self._best or shot.sharpness > self._best.sharpness:
            self._best, self._has_moved = shot, False

    def _count_best(self) -> None:
        shot, self._best = self._best, None
        if shot is None or self._tally.is_complete:
            return
        self._settled_on = shot
        if placement := self._place(shot):
            if len(self._patterns) == MAX_FIELDS:
                raise ScanEndedError("limit", self._tally.too_few(f"in the limit of {MAX_FIELDS} fields"))
            self._patterns.append(shot.pattern)
            self._centres.append(placement.centre_um)
            self._crispnesses.append(shot.crispness)
            self._tally.add(shot, placement, counted=True)

    def _place(self, shot: Shot) -> Placement | None:
        """None if the field has been counted already."""
        matcher, neighbours = Matcher(shot.pattern), {}
        for number, pattern in enumerate(self._patterns):
            if (move := matcher.moved_from(pattern)) is not None:
                neighbours[number] = -move * shot.size_um
                if np.hypot(*neighbours[number]) < _NEW_FIELD_UM:
                    return None
        places = [self._centres[number] - offset for number, offset in neighbours.items()]
        # A field that touches no other has no known place. It goes to the right of them all, for maps' sake.
        apart = np.array([max((x for x, _ in self._centres), default=0.0) + 1.5 * shot.size_um[0], 0.0])
        return Placement(places[0] if places else apart, neighbours, registered=True)


def _moved_um(before: Shot, after: Shot) -> float:
    move = Matcher(after.pattern).moved_from(before.pattern)
    return math.inf if move is None else float(np.hypot(*move * after.size_um))
