import dataclasses

import cv2
import numpy as np
import pytest

from leukoscope.config.scan import ScanSettings
from leukoscope.hardware.protocols import Limits
from leukoscope.scan.cancel import Cancel
from leukoscope.scan.focus_search import search_focus
from leukoscope.scan.frames import FrameGrabber
from leukoscope.scan.loop import scan_slide
from leukoscope.scan.motion import Mover
from leukoscope.simulator import optics
from leukoscope.simulator.faults import Fault
from leukoscope.simulator.optics import MOUNTS
from leukoscope.simulator.rigs import FLEXURE
from leukoscope.simulator.truth import exposure_of, score
from virtual import AtField, find_nuclei, scan, small_scope


def defocus_of_counted(scope, result):
    return np.abs([exposure_of(scope, field).defocus_um for field in result.fields if field.counted])


def out_of_focus(by_um, **changes):
    scope = small_scope(start_defocus_um=0, **changes)
    scope.carriage.lose_steps(0, 0, -by_um)
    return scope


def search(scope):
    microscope = scope.for_scan()
    mover = Mover(FrameGrabber(microscope, Cancel(), lambda _: None), microscope.stage, microscope.limits)
    return mover, search_focus(mover, mover.shoot_at(0.0), 1.0, 60.0)


@pytest.fixture
def harsher_noise(monkeypatch):
    """Noise that is strong, and correlated as a demosaiced sensor's is."""

    def add_noise(image, _, rng):
        noise = cv2.GaussianBlur(rng.standard_normal(image.shape, np.float32), (0, 0), 0.8)
        return cv2.add(image, 9 * noise, dtype=cv2.CV_8U)

    monkeypatch.setattr(optics, "add_noise", add_noise)


@pytest.mark.parametrize("mount", MOUNTS)
@pytest.mark.parametrize("by_um", [-55, -30, -4, -2, 0, 11, 30, 55])
def test_a_search_finds_focus_from_either_side(by_um, mount):
    scope = out_of_focus(by_um, rig=FLEXURE, mount=mount)
    assert search(scope)[1]
    assert abs(scope.defocus_um()) < 0.2


@pytest.mark.parametrize("mount", MOUNTS)
def test_cells_on_a_steep_field_are_each_read_at_their_own_focus(mount):
    scope = small_scope(size_px=(800, 600), per_mm2=300, tilt_um_per_mm=12, mount=mount)
    result = scan(scope, 100)
    marks = score(scope, result)
    assert (result.status, marks.duplicates, marks.missed) == ("complete", 0, [])
    assert marks.in_focus >= 98
    one_frame_each = tuple(dataclasses.replace(field, retaken=()) for field in result.fields)
    assert score(scope, dataclasses.replace(result, fields=one_frame_each)).in_focus < 90


@pytest.mark.parametrize("by_um", [3, 14, 17, 20])
@pytest.mark.parametrize("fault", [Fault.NO_SLIDE, Fault.STALLED_FOCUS])
def test_a_search_finds_nothing_when_there_is_no_peak(fault, by_um):
    scope = out_of_focus(by_um)
    scope.faults.add(fault)
    assert search(scope)[1] is None


@pytest.mark.parametrize("mount", MOUNTS)
def test_focus_is_predicted_over_a_dome_and_checked_in_every_field(mount):
    scope = small_scope(rig=FLEXURE, mount=mount, dome_radius_um=30_000)
    result = scan(scope, 110)
    assert np.ptp([exposure.view.centre_um[1] for exposure in scope.exposures]) > 2500
    assert defocus_of_counted(scope, result).max() < 1
    assert result.frames < 1.6 * len(result.fields)


@pytest.mark.parametrize("knock_um", [2.5, -2, -9, 14])
@pytest.mark.parametrize("mount", MOUNTS)
def test_a_knock_to_the_focus_is_noticed_through_noise(harsher_noise, knock_um, mount):
    scope = small_scope(mount=mount, size_px=(480, 400), um_per_px=0.21, per_mm2=300)
    result = scan(scope, 20, AtField(3, lambda: scope.carriage.lose_steps(0, 0, knock_um)))
    assert result.status == "complete"
    assert len(result.fields) > 6
    assert defocus_of_counted(scope, result).max() < 1


def test_a_shallow_oil_objective_is_kept_in_focus():
    scope = small_scope(depth_of_field_um=0.4)
    result = scan(scope, 40, depth_of_field_um=0.4)
    assert result.status == "complete"
    assert defocus_of_counted(scope, result).max() < 0.4


@pytest.mark.parametrize("focus_beyond_um", [1.2, 3, 9, 40])
@pytest.mark.parametrize("mount", MOUNTS)
def test_z_stops_at_its_limit_though_focus_lies_beyond(focus_beyond_um, mount):
    scope = out_of_focus(-2 - focus_beyond_um, tilt_um_per_mm=0, mount=mount)
    limits = Limits(scope.limits.low, scope.limits.high._replace(z_um=2.0))
    result = scan_slide(dataclasses.replace(scope.for_scan(), limits=limits), find_nuclei, ScanSettings(10))
    assert scope.carriage.highest_z_um == 2.0
    assert (result.status, result.cells) == ("incomplete", ())
    assert "focus lies" in result.reason
