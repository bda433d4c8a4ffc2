"""Keeping every white cell in focus, with as few extra frames as will do."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leukoscope.config.scan import ScanSettings
from leukoscope.scan.focus_curve import KNOCK
from leukoscope.scan.focus_search import Found, search_focus
from leukoscope.scan.frames import Plane, Retake, Shot, Spare
from leukoscope.scan.microscope import Geometry
from leukoscope.scan.motion import Mover
from leukoscope.scan.surface import FocusSurface, Heights
from leukoscope.vision.image import Floats
from leukoscope.vision.locate import locate_cells
from leukoscope.vision.registration import Matcher
from leukoscope.vision.sharpness import has_edges

# Lengths are in depths of field.
_TOLERANCE = 0.95
_MEASURING_ERROR = 0.12
_AIM_BELOW = 0.3
_PROBE = 0.7
_LONGEST_GUESS = 1.2
_SPARE_REACH = 1.2

_SURE_ERRORS = 1.5
_MOST_FRAMES = 5
_AROUND_UM = 65.0
_CELL_UM = 14.0
_SAME_VIEW_UM = 2.5
# In frame sizes from its centre: the places whose heights are remembered, and those that are likeliest to be off.
_ANCHORS = np.array([(0, 0), (-1, -1), (-1, 1), (1, -1), (1, 1)]) / 3
_CORNERS = 1.4 * _ANCHORS[1:]


class Focused(NamedTuple):
    """A field's frame, and further ones for any cells that lie too high or too low for it."""

    shot: Shot
    retakes: list[Retake]


class FocusKeeper:
    """Predicts each field's relief, corrects that from its frame, and takes more frames for cells that need them."""

    def __init__(self, mover: Mover, geometry: Geometry, settings: ScanSettings) -> None:
        self._mover, self._to_stage, self._settings = mover, geometry.turn, settings
        self._depth_um = settings.depth_of_field_um
        self._surface = FocusSurface()
        self._searched: Found | None = None

    def predict(self, x_um: float, y_um: float) -> float:
        """The likeliest height of focus."""
        return self._surface.predict(x_um, y_um) if self._surface else self._mover.target.z_um

    def aim(self, likeliest_um: float) -> float:
        """The height to stop at. It errs low, so that a soft frame is likely to need the way with no run-up."""
        return likeliest_um - _AIM_BELOW * self._depth_um * bool(self._surface)

    def secure_swept(self, shot: Shot, spares: Sequence[Spare]) -> Focused | None:
        """As `secure`, for a frame taken in motion. It goes back only for cells that no spare shows sharply."""
        focused = self._follow(shot, self._searched, spares) if self._searched else None
        if focused and all(_is_same_view(focused.shot, retake.shot) for retake in focused.retakes):
            return focused
        return None

    def secure(self, shot: Shot) -> Focused | None:
        """Sharp frames of this still frame's field, itself if it will do; or None if there are none."""
        if self._searched and (focused := self._follow(shot, self._searched)):
            return focused
        found = search_focus(self._mover, shot, self._depth_um, self._settings.focus_range_um)
        if found is None:
            self._mover.shoot_at(shot.z_um)
            return None
        self._searched = found
        tiles_um = found.shot.tiles_um[found.curve.seen]
        self._note(found.curve.heights_um, _MEASURING_ERROR * self._depth_um, tiles_um)
        return self._follow(found.shot, found)

    def _follow(self, first: Shot, searched: Found, spares: Sequence[Spare] = ()) -> Focused | None:
        """None if the frames belie the curve, as when focus is far off, Z does not move or the smear has changed."""
        shots, spares, cells_px = [first], list(spares), None
        fixed_um = np.vstack([first.tiles_um, first.size_um * np.vstack([_CORNERS, _ANCHORS])])
        centre = len(fixed_um) - len(_ANCHORS)
        places_um, searched_in = fixed_um, None
        while True:
            if not has_edges(shots[-1].contrast, searched.shot.contrast / 2):
                return None
            heights = self._heights(places_um, shots, searched)
            if heights is None:
                return None
            off_um = _off_um(heights.mean_um, places_um, [shot.plane for shot in shots])
            served = off_um + _SURE_ERRORS * heights.error_um[:, None] <= _TOLERANCE * self._depth_um
            shaken = served & np.column_stack(
                [_is_soft_in_motion(shot, places_um, searched) for shot in shots]
            )
            if shaken[centre, 0]:
                return None
            served, off_um = served & ~shaken, np.where(shaken, np.inf, off_um)
            if cells_px is None and served[centre].any() and not served.all(axis=0).any():
                whole = np.array([shot.plane.is_whole for shot in shots])
                searched_in = int(np.where(whole, off_um[centre], np.inf).argmin())
                # The stage is waiting, so no time goes on a field that will not be counted.
                counts = self._settings.is_monolayer(shots[off_um[centre].argmin()].coverage)
                doubtful_um = places_um[~served[:, searched_in]]
                cells_px = _cells_px(shots[searched_in], doubtful_um) if counts else np.empty((0, 2))
                places_um = np.vstack([fixed_um, cells_px * first.um_per_px - first.size_um / 2])
                if len(cells_px):
                    continue
            needed = np.r_[centre, len(fixed_um) : len(places_um)]
            waiting = needed[~served[needed].any(axis=1)]
            at_rest_um = np.array([shot.z_um for shot in shots if not shot.in_motion])
            if not len(waiting) or len(at_rest_um) == _MOST_FRAMES:
                break
            wanted_um = heights.mean_um[waiting]
            spare_off_um = _off_um(wanted_um, places_um[waiting], [spare.plane for spare in spares])
            # Either spare tells on which side focus lies, however far off it is.
            reach_um = np.inf if len(shots) == 1 else _SPARE_REACH * self._depth_um
            if spare_off_um.min(initial=np.inf) < reach_um:
                shots.append(spares.pop(spare_off_um.min(axis=0).argmin()).take())
            else:
                shots.append(self._mover.shoot_at(self._next_um(wanted_um, at_rest_um)))
        if centre in waiting:
            return None
        anchors = slice(centre, len(fixed_um))
        error_um = np.hypot(heights.error_um[anchors], _MEASURING_ERROR * self._depth_um)
        self._note(heights.mean_um[anchors], error_um, fixed_um[anchors])
        # A spare lacks part of the field, so cannot be its main frame.
        main = searched_in if first.in_motion else None
        cells_px = np.empty((0, 2)) if cells_px is None else cells_px
        return _share_out(shots, served[needed], off_um[needed], cells_px, main)

    def _heights(self, places_um: Floats, shots: list[Shot], searched: Found) -> Heights | None:
        x_um, y_um, _ = self._mover.target
        expected = self._surface.across(x_um, y_um, places_um @ self._to_stage.T)
        just_swept = shots[0] is searched.shot
        return expected if just_swept else searched.curve.refine(expected, shots)

    def _next_um(self, wanted_um: Floats, taken_um: Floats) -> float:
        """The height that serves the lowest places; or, if that has been tried, one that will tell more."""
        lowest = wanted_um[wanted_um <= wanted_um.min() + _TOLERANCE * self._depth_um]
        z_um = (lowest.min() + lowest.max()) / 2
        if np.abs(taken_um - z_um).min(initial=np.inf) < _PROBE * self._depth_um / 2:
            z_um = taken_um.max() + _PROBE * self._depth_um
        if len(taken_um) == 1:  # one frame may mistake the side, and a second from far off would tell nothing
            z_um = max(z_um, taken_um[0] - _LONGEST_GUESS * self._depth_um)
        return float(z_um)

    def _note(self, heights_um: Floats, error_um: Floats | float, places_um: Floats) -> None:
        x_um, y_um, _ = self._mover.target
        offsets_um = places_um @ self._to_stage.T
        if self._surface:
            expected = self._surface.across(x_um, y_um, offsets_um)
            surprise_um = float(np.median(heights_um - expected.mean_um))
            if abs(surprise_um) > max(4 * expected.error_um.max(), KNOCK * self._depth_um):
                self._surface.lift(surprise_um)
        self._surface.add(x_um, y_um, heights_um, error_um, offsets_um)


def _cells_px(shot: Shot, doubtful_um: Floats) -> Floats:
    """The white cells around these places. The rest of the frame is left for later."""
    box_um = np.array([doubtful_um.min(axis=0) - _AROUND_UM, doubtful_um.max(axis=0) + _AROUND_UM])
    (left, top), (right, bottom) = np.maximum((box_um + shot.size_um / 2) / shot.um_per_px, 0).astype(int)
    located = locate_cells(shot.kept[top:bottom, left:right], shot.um_per_px)
    return np.array([(left + at.x_px, top + at.y_px) for at in located if not at.cut]).reshape(-1, 2)


def _off_um(heights_um: Floats, places_um: Floats, planes: Sequence[Plane]) -> Floats:
    """How far off focus each place is, in a column for each frame; infinite where the frame does not show it."""
    taken_um = np.reshape([plane.at(places_um, _CELL_UM) for plane in planes], (-1, len(places_um))).T
    return np.where(np.isnan(taken_um), np.inf, np.abs(heights_um[:, None] - taken_um))


def _is_soft_in_motion(shot: Shot, places_um: Floats, searched: Found) -> Floats:
    """Rows are exposed in turn, so a jolt can blur one cell of a frame whose others are sharp."""
    if not shot.in_motion:
        return np.zeros(len(places_um), bool)
    own_tiles = np.linalg.norm(places_um[:, None] - shot.tiles_um, axis=2).argmin(axis=1)
    soft: Floats = searched.curve.soft_tiles(shot)[own_tiles]
    return soft


def _is_same_view(first: Shot, second: Shot) -> bool:
    moved = Matcher(second.pattern).moved_from(first.pattern)
    return moved is not None and bool(np.hypot(*moved * first.size_um) <= _SAME_VIEW_UM)


def _share_out(
    shots: list[Shot], served: Floats, off_um: Floats, cells_px: Floats, main: int | None
) -> Focused:
    """Rows are the frame's centre and then each cell; columns are shots. A main one is chosen to serve the centre."""
    if main is None:
        whole = np.array([shot.plane.is_whole for shot in shots])
        main = int(np.argmax(whole * served[0] * (served.sum(axis=0) + 1 / (1 + off_um.max(axis=0)))))
    own = np.where(served[1:, main], main, off_um[1:].argmin(axis=1))
    others = sorted(set(own.tolist()) - {main})
    retakes = [Retake(shots[number], cells_px[own == number]) for number in others]
    shot = shots[main] if served[0, main] else replace(shots[main], sharper=shots[off_um[0].argmin()])
    return Focused(shot, retakes)
