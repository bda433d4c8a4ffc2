"""Frames of one field from below focus to above it, by which a developer can judge optics and focus measure."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import cv2

from leukoscope.config.rig import Config
from leukoscope.errors import ConfigError
from leukoscope.instrument.assembly import Instrument, assemble
from leukoscope.instrument.calibration.file import needed_calibration
from leukoscope.scan.cancel import Cancel
from leukoscope.scan.frames import FrameGrabber, Shot
from leukoscope.scan.motion import Mover

_PLANES_EACH_SIDE = 8
_SIDE_PX = 640


class Plane(NamedTuple):
    """The middle of a raw frame. Its height counts from the confirmed focus; a manual stage has none."""

    z_um: float | None
    sharpness: float
    png: bytes


def open_as_it_is(config: Config) -> Instrument:
    """With its calibration if that holds. A rig that cannot be calibrated needs a bug report most."""
    try:
        return assemble(config, needed_calibration(config)).open()
    except ConfigError:
        return assemble(config, calibration=None).open()


def sweep(instrument: Instrument, turn_knob: Callable[[], bool]) -> Iterator[Plane]:
    """Step through the confirmed focus and return to it. On a manual stage, go on while `turn_knob` is true."""
    cancel = Cancel()
    microscope = instrument.begin_scan(cancel)
    grabber = FrameGrabber(microscope, cancel, lambda _: None)
    if not (microscope.stage and microscope.limits):
        for _ in range(2 * _PLANES_EACH_SIDE + 1):
            if not turn_knob():
                break
            yield _plane(grabber.take(), None)
        return
    mover, settings = Mover(grabber, microscope.stage, microscope.limits), instrument.config.scan
    focus_um = mover.target.z_um
    # Never nearer to the slide than a scan's own search may go.
    step_um = min(settings.depth_of_field_um, settings.focus_range_um / _PLANES_EACH_SIDE)
    for step in range(-_PLANES_EACH_SIDE, _PLANES_EACH_SIDE + 1):
        if mover.reach.low.z_um <= (z_um := focus_um + step * step_um) <= mover.reach.high.z_um:
            yield _plane(mover.shoot_at(z_um), round(step * step_um, 3))
    mover.shoot_at(focus_um)


def _plane(shot: Shot, z_um: float | None) -> Plane:
    top, left = (max(length - _SIDE_PX, 0) // 2 for length in shot.frame.shape[:2])
    middle = shot.frame[top : top + _SIDE_PX, left : left + _SIDE_PX]
    return Plane(z_um, float(shot.sharpness), cv2.imencode(".png", middle)[1].tobytes())
