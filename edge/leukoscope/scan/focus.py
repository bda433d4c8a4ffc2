"""Keeping focus from field to field, with as few extra frames as will do."""

import math

from leukoscope.scan.focus_search import Valley, search_focus
from leukoscope.scan.motion import Mover
from leukoscope.scan.shutter import Shot
from leukoscope.scan.surface import FocusSurface
from leukoscope.vision.sharpness import has_edges

# Lengths are in depths of field.
_TOLERANCE = 0.8
_MEASURING_ERROR = 0.12
_AIM_BELOW = 0.3
_FURTHEST_CORRECTION = 5.0
_CORRECTIONS = 3
_LIKE_COVERAGE = 0.13


class FocusKeeper:
    """Predicts each field's height, checks its frame, and refocuses only if that is soft.

    One search gives the parabola that softness follows in Z. After it, one frame tells how far off focus a
    field is, and a second tells on which side.
    """

    def __init__(self, mover: Mover, depth_um: float, range_um: float) -> None:
        self._mover, self._depth_um, self._range_um = mover, depth_um, range_um
        self._surface = FocusSurface()
        self._searched: Valley | None = None
        self._searched_coverage = self._searched_sharpness = self._floor = 0.0

    def predict(self, x_um: float, y_um: float) -> float:
        """The height to try first. It errs low, since a correction upwards needs no run-up."""
        if not self._surface:
            return self._mover.target.z_um
        return self._surface.predict(x_um, y_um) - _AIM_BELOW * self._depth_um

    def secure(self, shot: Shot) -> Shot | None:
        """This frame if it is sharp, or else a sharp one of the same field, or None if there is none."""
        # The parabola holds only for fields like the one that was searched.
        alike = abs(shot.coverage - self._searched_coverage) < _LIKE_COVERAGE
        if self._searched and alike and (sharp := self._correct(shot, self._searched)):
            return sharp
        found = search_focus(self._mover, shot, self._depth_um, self._range_um)
        if found is None:
            self._mover.shoot_at(shot.z_um)
            return None
        self._searched, self._floor = found.valley, found.valley.floor
        self._searched_coverage, self._searched_sharpness = found.shot.coverage, found.shot.sharpness
        self._note(found.valley.z_um)
        if abs(found.shot.z_um - found.valley.z_um) <= _TOLERANCE * self._depth_um:
            return found.shot
        return self._correct(self._mover.shoot_at(found.valley.z_um), found.valley)

    def _correct(self, shot: Shot, searched: Valley) -> Shot | None:
        curvature, tolerance_um = searched.curvature, _TOLERANCE * self._depth_um
        if not self._is_measurable(shot):
            return None
        self._floor = min(self._floor, shot.softness)
        off_um = math.sqrt((shot.softness - self._floor) / curvature)
        if off_um <= tolerance_um:
            self._note(shot.z_um, off_um)
            return shot
        if off_um > _FURTHEST_CORRECTION * self._depth_um:
            return None
        next_um = shot.z_um + off_um
        for _ in range(_CORRECTIONS):
            other = self._mover.shoot_at(next_um)
            apart_um = other.z_um - shot.z_um
            if abs(apart_um) < tolerance_um / 4 or not self._is_measurable(other):
                return None
            next_um = shot.z_um + apart_um / 2 + (shot.softness - other.softness) / (2 * curvature * apart_um)
            shot = min(shot, other, key=lambda candidate: candidate.softness)
            off_um = abs(next_um - shot.z_um)
            if off_um > _FURTHEST_CORRECTION * self._depth_um:
                return None
            if off_um <= tolerance_um:
                return shot if self._adopt(next_um, shot.softness - curvature * off_um**2, searched) else None
        return None

    def _is_measurable(self, shot: Shot) -> bool:
        return has_edges(shot.sharpness, self._searched_sharpness) and math.isfinite(shot.softness)

    def _adopt(self, z_um: float, floor: float, searched: Valley) -> bool:
        """Learn from a correction, unless its best is far softer than the search's: Z may not be moving."""
        if floor > searched.floor + searched.curvature * (_TOLERANCE * self._depth_um) ** 2 / 2:
            return False
        self._floor = (self._floor + max(floor, self._floor / 2)) / 2
        self._note(z_um)
        return True

    def _note(self, z_um: float, either_side_um: float = 0.0) -> None:
        x_um, y_um, _ = self._mover.target
        self._surface.add(x_um, y_um, z_um, math.hypot(either_side_um, _MEASURING_ERROR * self._depth_um))
