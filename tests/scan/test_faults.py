import dataclasses
import os
import signal
import threading

import pytest

from leukoscope.config.scan import ScanSettings
from leukoscope.errors import ConfigError
from leukoscope.hardware.clock import SystemClock
from leukoscope.hardware.protocols import Limits
from leukoscope.scan.cancel import Cancel
from leukoscope.scan.loop import scan_slide
from leukoscope.simulator.faults import Fault
from leukoscope.simulator.rigs import FLEXURE
from leukoscope.simulator.smear import Smear
from leukoscope.simulator.truth import score
from virtual import AtField, document_of, find_nuclei, scan, small_scope


def assert_cells_were_kept(scope, result, cause, words):
    assert (result.status, result.cause) == ("incomplete", cause)
    assert words in result.reason
    assert not scope.stage.is_moving()
    marks, document = score(scope, result), document_of(result)
    assert len(marks.found) == marks.in_focus == document["total"] > 0
    assert document["reason"] == result.reason
    assert "short_count" in document["flags"]


@pytest.mark.parametrize(
    ("fault", "cause", "words"),
    [
        (Fault.NO_SLIDE, "slide", "no slide"),
        (Fault.LAMP_OFF, "hardware", "lamp is off"),
        (Fault.STALLED_MOTOR, "hardware", "motor has stalled"),
        (Fault.STALLED_FOCUS, "slide", "cannot focus"),
        (Fault.ENDSTOP, "hardware", "endstop"),
        (Fault.UNPLUGGED, "hardware", "unplugged"),
        (Fault.BOARD_RESET, "hardware", "reset"),
        (Fault.HUNG_CAMERA, "hardware", "no frame"),
    ],
)
def test_a_fault_stops_the_scan_keeps_its_cells_and_is_named(fault, cause, words):
    scope = small_scope(rig=FLEXURE, dome_radius_um=30_000)
    result = scan(scope, 500, AtField(6, lambda: scope.faults.add(fault)))
    assert_cells_were_kept(scope, result, cause, words)


@pytest.mark.parametrize("start", ["monolayer", "thick"])
def test_an_unmoving_image_is_noticed_within_two_moves(start):
    scope = small_scope(start=start)
    scope.faults.add(Fault.STALLED_MOTOR)
    result = scan(scope)
    assert "does not follow the stage" in result.reason
    assert len(result.fields) <= 2
    assert score(scope, result).duplicates == 0


@pytest.mark.parametrize(("thickness", "words"), [(0, "it is blank"), (0.15, "too thin"), (3.5, "too thick")])
def test_a_smear_with_no_monolayer_gives_no_cells(thickness, words):
    scope = small_scope(smear=Smear(0, 150, thickness=thickness), travel_um=5000)
    result = scan(scope)
    assert (result.status, result.cause, result.cells) == ("incomplete", "slide", ())
    assert words in result.reason


@pytest.mark.parametrize(
    ("limit", "words"),
    [({"max_time_s": 6}, "time limit of 6 s"), ({"max_area_mm2": 0.1}, "area limit of 0.1 mm²")],
)
def test_too_few_cells_within_a_limit(limit, words):
    scope = small_scope()
    result = scan(scope, 500, **limit)
    assert_cells_were_kept(scope, result, "limit", words)
    assert result.reason.startswith(f"too few cells: {len(result.cells)} of 500")
    assert result.elapsed_s < 7


def test_a_cancel_from_another_thread_halts_the_move_under_way():
    scope, cancel = (
        small_scope(clock=SystemClock(), xy_um_per_s=1.0, backlash=(0, 0, 0), per_mm2=400),
        Cancel(),
    )
    canceller = threading.Timer(0.05, cancel.request, ["cancelled by the operator"])
    result = scan(scope, 500, AtField(0, canceller.start), cancel)
    assert_cells_were_kept(scope, result, "cancelled", "by the operator")
    assert scope.stage.position().y_um < 40, "the move of 81 µm went on"


def test_a_cancel_before_the_scan_moves_nothing():
    scope, cancel = small_scope(), Cancel()
    cancel.request()
    assert scan(scope, cancel=cancel).cause == "cancelled"
    assert (scope.stage.position(), len(scope.exposures)) == ((0, 0, 0), 0)


@pytest.mark.parametrize(("number", "words"), [(signal.SIGINT, "Ctrl-C"), (signal.SIGTERM, "SIGTERM")])
def test_a_signal_ends_the_scan_and_not_the_program(number, words):
    scope, cancel, before = small_scope(), Cancel(), signal.getsignal(number)
    with cancel.on_signals():
        result = scan(scope, 500, AtField(6, lambda: os.kill(os.getpid(), number)), cancel)
    assert_cells_were_kept(scope, result, "cancelled", words)
    assert signal.getsignal(number) == before


def raising(error):
    def action():
        raise error

    return action


def test_a_full_disk_in_the_observer_ends_the_scan():
    scope = small_scope()
    result = scan(scope, 500, AtField(6, raising(OSError("No space left on device"))))
    assert_cells_were_kept(scope, result, "error", "No space left")


def test_a_bug_is_not_swallowed_but_motion_stops():
    scope = small_scope()
    with pytest.raises(ZeroDivisionError):
        scan(scope, 500, AtField(1, raising(ZeroDivisionError())))
    assert not scope.stage.is_moving()


@pytest.mark.parametrize("lacking", ["limits", "room"])
def test_a_stage_without_limits_or_outside_them_does_not_move(lacking):
    scope = small_scope()
    limits = None if lacking == "limits" else Limits(scope.limits.low._replace(x_um=50), scope.limits.high)
    result = scan_slide(dataclasses.replace(scope.for_scan(), limits=limits), find_nuclei)
    assert "limits" in result.reason
    assert (scope.stage.position(), len(scope.exposures)) == ((0, 0, 0), 0)


@pytest.mark.parametrize(
    "wrong", [{"target_cells": 0}, {"max_time_s": float("nan")}, {"min_coverage": 0.7}, {"overlap_um": 5}]
)
def test_a_setting_out_of_range_is_named(wrong):
    with pytest.raises(ConfigError, match=next(iter(wrong))):
        ScanSettings(**wrong)


def test_an_overlap_too_large_for_the_field_is_named():
    assert "overlap_um" in scan(small_scope(), overlap_um=80).reason
