"""The scan of a manual stage: the user moves the slide, and each new, sharp field is counted once."""

import dataclasses
import math

import numpy as np

from leukoscope.config.scan import ScanSettings
from leukoscope.results.cell import Cell
from leukoscope.scan.microscope import CellFinder
from leukoscope.scan.mosaic import Placement
from leukoscope.scan.report import ScanEndedError
from leukoscope.scan.shutter import Shot, Shutter
from leukoscope.scan.tally import Tally
from leukoscope.vision.image import Floats, Image
from leukoscope.vision.registration import MIN_OVERLAP_UM, Matcher
from leukoscope.vision.sharpness import has_edges

MAX_FIELDS = 2000

_PAUSE_S = 0.1
_STILL_UM = 1.0
_STEADY_FOCUS = 0.08
_NEW_FIELD_UM = 20.0
_SOFTEST_UM2 = 0.15
_SOFTER_THAN_BEST = 1.45
_PALE_SMEAR_SHARPNESS = 8.0


def away_from_edges(find_cells: CellFinder) -> CellFinder:
    """A finder that treats cells near the frame's edge as cut.

    Two frames that both count a cell then share enough to be registered, however the user moved between them.
    """

    def find(frame: Image, um_per_px: float, field: int) -> list[Cell]:
        height, width = frame.shape[:2]
        margin_px = MIN_OVERLAP_UM / 2 / um_per_px
        return [
            dataclasses.replace(cell, cut=True)
            if min(cell.x_px, cell.y_px, width - cell.x_px, height - cell.y_px) < margin_px
            else cell
            for cell in find_cells(frame, um_per_px, field)
        ]

    return find


class ManualScan:
    """With no motors to say where the slide is, a field is compared with every field counted before it."""

    def __init__(self, shutter: Shutter, settings: ScanSettings, tally: Tally) -> None:
        self._shutter, self._settings, self._tally = shutter, settings, tally
        self._patterns: list[Image] = []
        self._centres: list[Floats] = []
        self._least_softness, self._most_sharpness = math.inf, _PALE_SMEAR_SHARPNESS

    def run(self) -> None:
        """Return when the target is reached; raise if it cannot be."""
        shot = self._shutter.take()
        settled_on: Shot | None = None
        while not self._tally.is_complete:
            self._shutter.microscope.clock.sleep(_PAUSE_S)
            before, shot = shot, self._shutter.take()
            if not self._is_ready(before, shot) or (
                settled_on and _moved_um(settled_on, shot) < _NEW_FIELD_UM
            ):
                continue
            settled_on = shot
            if placement := self._place(shot):
                if len(self._patterns) == MAX_FIELDS:
                    raise ScanEndedError("limit", self._tally.too_few(f"in the limit of {MAX_FIELDS} fields"))
                self._patterns.append(shot.pattern)
                self._centres.append(placement.centre_um)
                self._tally.add(shot, placement, counted=True)

    def _is_ready(self, before: Shot, shot: Shot) -> bool:
        """Whether the hand is off the knobs, over sharp monolayer. The phase tells the user what is amiss."""
        if not self._settings.is_monolayer(shot.coverage):
            self._tally.phase = "seeking"
            return False
        self._most_sharpness = max(self._most_sharpness, shot.sharpness)
        softness = shot.softness if has_edges(shot.sharpness, self._most_sharpness) else math.inf
        self._least_softness = min(self._least_softness, softness)
        sharp = softness <= min(_SOFTEST_UM2, _SOFTER_THAN_BEST * self._least_softness)
        self._tally.phase = "counting" if sharp else "focusing"
        steady = math.isclose(shot.softness, before.softness, rel_tol=_STEADY_FOCUS)
        return sharp and steady and _moved_um(before, shot) < _STILL_UM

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
