"""The scan of a motorised stage. Each field is analysed while the stage moves to the next."""

from collections.abc import Generator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from leukoscope.config.scan import ScanSettings
from leukoscope.hardware.protocols import Position
from leukoscope.scan.ending import ScanEndedError
from leukoscope.scan.focus import Focused, FocusKeeper
from leukoscope.scan.frames import Retake, Shot
from leukoscope.scan.microscope import Geometry
from leukoscope.scan.mosaic import Mosaic, Placement
from leukoscope.scan.motion import Mover
from leukoscope.scan.seek import BARE_COVERAGE, seek_monolayer
from leukoscope.scan.sweep import Sweeper
from leukoscope.scan.tally import Tally
from leukoscope.scan.track import Battlement
from leukoscope.vision.image import Floats

_IGNORED_DRIFT_UM = 2.0
_FAILED_FIELDS = 6
_TRIES = 3
_GONE = "the smear has gone from view: there is no slide, or it has shifted"
_CANNOT_FOCUS = "cannot focus: focus lies beyond the Z limit, or the Z motor has stalled"


class _Look(NamedTuple):
    shot: Shot
    placement: Placement
    sharp: bool
    retakes: list[Retake]
    astray: bool = False
    """Taken in motion, and not where it was meant to be: so its speed, and with that its scale, is in doubt."""


class MotorisedScan:
    """Joins the planners to the stage. Places are the mosaic's: on the slide, along the frame's axes."""

    def __init__(
        self, mover: Mover, geometry: Geometry, settings: ScanSettings, tally: Tally, sweeper: Sweeper | None
    ) -> None:
        self._mover, self._settings, self._tally, self._sweeper = mover, settings, tally, sweeper
        self._to_stage, self._to_frame = geometry.turn, np.linalg.inv(geometry.turn)
        self._focus = FocusKeeper(mover, geometry, settings)
        self._mosaic = Mosaic()
        self._leeway_um = settings.overlap_um / 3
        self._drift_um = np.zeros(2)
        self._failures = self._blurred = 0
        self._last_sharp: Floats | None = None

    def run(self) -> None:
        """Return when the target is reached; raise if it cannot be."""
        self._mover.begin(self._mover.target)
        look = self._look()
        route = self._route(look)
        with suppress(StopIteration):
            place = next(route)
            while True:
                self._set_off(place, look)
                self._analyse(look)
                if self._tally.is_complete:
                    return
                look = self._look(place)
                place = route.send(look)
        self._mover.wait()
        self._analyse(look)
        if not self._tally.is_complete:
            reason = self._tally.too_few("in all the monolayer within the stage's limits")
            blurred = f"; cannot focus on {self._blurred} fields" if self._blurred else ""
            raise ScanEndedError("slide", reason + blurred)

    def _route(self, look: _Look) -> Generator[Floats, _Look, None]:
        origin = look.placement.centre_um
        if not self._is_counted(look):
            self._tally.phase = "seeking"
            origin, look = yield from self._seek(look)
        self._tally.phase = "counting"
        step_um = look.shot.size_um - self._settings.overlap_um
        track = Battlement(origin, step_um, self._settings.ideal_coverage, self._reachable)
        straddlers, revisited = self._tally.seen.straddlers, 0
        while (place := track.advance()) is not None:
            look = yield from self._visit(place, look)
            if self._is_counted(look):
                track.spread(look.shot.coverage)
            while revisited < len(straddlers):
                look = yield straddlers[revisited]
                revisited += 1
            if self._failures >= _FAILED_FIELDS:
                look = yield from self._retrace(look)
        yield from self._retrace(look)

    def _visit(self, place: Floats, look: _Look) -> Generator[Floats, _Look, _Look]:
        """Take a field at this place. Steps lost on the way would leave a gap, so try again if need be."""
        for _ in range(_TRIES):
            if look.placement.bridge_um is not None:
                look = yield look.placement.bridge_um
            if np.abs(look.placement.centre_um - place).max() > self._leeway_um:
                look = yield place
        return look

    def _seek(self, look: _Look) -> Generator[Floats, _Look, tuple[Floats, _Look]]:
        start, coverage = self._to_stage @ look.placement.centre_um, look.shot.coverage * look.sharp
        walk = seek_monolayer(
            start, coverage, lambda xy: self._reachable(self._to_frame @ xy), self._settings
        )
        try:
            place = next(walk)
            while True:
                look = yield self._to_frame @ place
                if self._blurred >= _FAILED_FIELDS:
                    raise ScanEndedError("slide", _CANNOT_FOCUS)
                place = walk.send(look.shot.coverage * look.sharp)
        except StopIteration as arrival:
            return self._to_frame @ arrival.value, look
        except ScanEndedError:
            yield from self._retrace(look)
            raise

    def _retrace(self, look: _Look) -> Generator[Floats, _Look, _Look]:
        """Go back to the last sharp field. If it is still so, the failures since were only the smear's edge."""
        if self._last_sharp is None or not self._failures:
            return look
        look = yield self._last_sharp
        if not look.sharp:
            raise ScanEndedError("slide", _GONE if look.shot.coverage < BARE_COVERAGE else _CANNOT_FOCUS)
        return look

    def _set_off(self, place: Floats, last: _Look) -> None:
        # Following every jitter of registration would reverse an idle axis, and cost a run-up each field.
        if not last.astray and np.abs(self._mosaic.drift_um - self._drift_um).max() > _IGNORED_DRIFT_UM:
            self._drift_um = self._mosaic.drift_um
        x_um, y_um = self._motors_um(place).tolist()
        target = Position(x_um, y_um, self._focus.predict(x_um, y_um))
        across_um, down_um = (place - last.placement.centre_um).tolist()
        step_um = last.shot.size_um[1] - self._settings.overlap_um
        # Only the next field of a run is swept, since only that is sure to have a neighbour to be placed by.
        is_next = max(abs(across_um), abs(abs(down_um) - step_um)) <= self._leeway_um
        sweeper = self._sweeper if is_next and self._is_counted(last) else None
        if not (sweeper and sweeper.begin(target, downwards=down_um > 0)):
            self._mover.begin(target._replace(z_um=self._focus.aim(target.z_um)))

    def _look(self, place: Floats | None = None) -> _Look:
        if place is not None and self._sweeper and self._sweeper.is_under_way:
            return self._look_in_motion(place, self._sweeper)
        return self._look_at_rest(self._mover.shoot())

    def _look_in_motion(self, place: Floats, sweeper: Sweeper) -> _Look:
        first, spares = sweeper.shoot()
        stands = self._mover.stands
        sharp = self._focus.secure_swept(first, spares)
        if sharp is None:
            look = self._look_at_rest(self._mover.shoot_at(first.z_um))
            # What is no better at rest, such as the smear's edge, says nothing against sweeping.
            if look.sharp:
                sweeper.note("spoilt")
            return look
        look = self._placed(first, sharp)
        if look.shot.in_motion:
            off_um = np.abs(look.placement.centre_um - place).max()
            look = look._replace(astray=off_um > self._leeway_um or look.placement.bridge_um is not None)
        sweeper.note("spoilt" if look.astray else "went back" if self._mover.stands != stands else "good")
        return look

    def _look_at_rest(self, first: Shot) -> _Look:
        # Bare glass beside a sharp field is the smear's edge or a hole, and not worth a search.
        at_edge = self._tally.phase == "counting" and not self._failures and first.coverage < BARE_COVERAGE
        return self._placed(first, None if at_edge else self._focus.secure(first))

    def _placed(self, first: Shot, sharp: Focused | None) -> _Look:
        self._failures = 0 if sharp else self._failures + 1
        self._blurred += not sharp and first.coverage >= BARE_COVERAGE
        shot, retakes = sharp or (first, [])
        placement = self._mosaic.place(shot, self._to_frame @ self._mover.target[:2], sharp is not None)
        if sharp:
            self._last_sharp = placement.centre_um
        return _Look(shot, placement, sharp is not None, retakes)

    def _analyse(self, look: _Look) -> None:
        self._tally.add(
            look.shot, look.placement, self._is_counted(look), look.retakes, self._mover.notice_rest
        )

    def _is_counted(self, look: _Look) -> bool:
        usable = look.sharp and not look.astray and look.placement.bridge_um is None
        return usable and self._settings.is_monolayer(look.shot.coverage)

    def _motors_um(self, place: Floats) -> Floats:
        # Rounded, so that a last-digit difference does not pass for a move in minus.
        motors: Floats = (self._to_stage @ (place + self._drift_um)).round(2)
        return motors

    def _reachable(self, place: Floats) -> bool:
        low, high = self._mover.reach
        motors = self._motors_um(place)
        return bool((motors >= low[:2]).all() and (motors <= high[:2]).all())
