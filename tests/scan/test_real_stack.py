"""One real field of a dry smear at ten heights. Its white cells are sharpest in plane 5, and nearly so in 4 and 6."""

import numpy as np
import pytest

from leukoscope.config.scan import ScanSettings
from leukoscope.hardware.protocols import Limits, Position
from leukoscope.images import read_image
from leukoscope.run import Listener
from leukoscope.scan.cancel import Cancel
from leukoscope.scan.focus import FocusKeeper
from leukoscope.scan.frames import FrameGrabber
from leukoscope.scan.loop import scan_slide
from leukoscope.scan.microscope import Geometry, Microscope
from leukoscope.scan.motion import Mover
from leukoscope.simulator import optics
from leukoscope.simulator.scene import View, paint
from leukoscope.simulator.smear import Smear
from leukoscope.vision.sharpness import contrast, sharpness
from virtual import find_nuclei, small_scope

UM_PER_PX = 0.21
SHARP = {4, 5, 6}
PARTS = {
    "whole": np.s_[:, :],
    "left, no white cell": np.s_[:, :352],
    "right, no white cell": np.s_[:, 576:],
    "top right, no white cell": np.s_[:360, 768:],
    "bottom right, no white cell": np.s_[360:, 768:],
    "band between the white cells": np.s_[100:450, :],
    "around the neutrophil": np.s_[:360, 200:600],
    "around the eosinophil": np.s_[320:680, 250:650],
}


@pytest.fixture
def stack(data):
    return [read_image(data / f"fields/focus/plane{number}.jpg") for number in range(10)]


@pytest.fixture(params=PARTS)
def planes(request, stack):
    return [np.ascontiguousarray(plane[PARTS[request.param]]) for plane in stack]


def number_of(frame, planes):
    return next(number for number, plane in enumerate(planes) if np.array_equal(plane, frame))


class Camera:
    def __init__(self, capture):
        self.capture = capture


def test_the_bar_is_highest_where_the_white_cells_are_sharpest(planes):
    assert np.argmax([sharpness(plane, UM_PER_PX) for plane in planes]) in SHARP


@pytest.mark.parametrize(("start", "step_um"), [(0, 0.4), (9, 0.4), (2, -0.4), (7, -0.4), (5, 1.0)])
def test_the_search_settles_where_the_white_cells_are_sharpest(planes, start, step_um):
    """The planes' spacing and order in Z are not known. Past either end, the last plane stays in view."""
    scope = small_scope(backlash=Position(0, 0, 0))
    camera = Camera(lambda: planes[int(np.clip(round(start + scope.stage.position().z_um / step_um), 0, 9))])
    limits = Limits(Position(-1, -1, -30), Position(1, 1, 30))
    microscope = Microscope(camera, scope.stage, scope.clock, limits, Geometry.aligned(UM_PER_PX))
    mover = Mover(FrameGrabber(microscope, Cancel(), lambda _: None), scope.stage, limits)
    focused = FocusKeeper(mover, microscope.geometry, ScanSettings()).secure(mover.shoot_at(0.0))
    shots = [focused.shot, *(retake.shot for retake in focused.retakes)]
    assert {number_of(shot.frame, planes) for shot in shots} <= SHARP


@pytest.mark.parametrize("order", [range(10), range(9, -1, -1)])
def test_a_hand_that_turns_through_focus_has_the_sharpest_plane_counted(planes, order):
    frames, cancel, counted = [planes[number] for number in order for _ in range(3)], Cancel(), []

    def capture():
        if len(frames) == 1:
            cancel.request()
        return frames.pop(0)

    class Watcher(Listener):
        def on_field(self, field, picture):
            counted.append(number_of(picture(), planes))

    microscope = Microscope(Camera(capture), None, small_scope().clock, None, Geometry.aligned(UM_PER_PX))
    scan_slide(microscope, find_nuclei, ScanSettings(max_coverage=0.75), Watcher(), cancel)
    assert len(counted) == 1
    assert counted[0] in SHARP


def test_a_simulated_dry_smear_changes_through_focus_as_the_real_one_does(stack):
    field = paint(Smear(0, thickness=0.9), View((0, 0), (640, 480), UM_PER_PX, np.eye(2)))
    simulated = [optics.defocus(field, 0.4 * (number - 5), UM_PER_PX, mount="dry") for number in range(10)]
    real, ours = (np.array([contrast(frame, UM_PER_PX) for frame in frames]) for frames in (stack, simulated))
    assert ours / ours[5] == pytest.approx(real / real[5], abs=0.25)
