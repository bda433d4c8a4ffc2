"""Imaging in motion, on the virtual microscope."""

import dataclasses
import json
import math
from functools import cache

import numpy as np
import pytest

from leukoscope.cli.main import main
from leukoscope.config.rig import Config
from leukoscope.config.scan import ScanSettings
from leukoscope.hardware.protocols import Limits
from leukoscope.hardware.safe_stage import SafeStage
from leukoscope.instrument.calibration.pace import NoPaceError, measure_pace
from leukoscope.scan.cancel import Cancel
from leukoscope.scan.loop import scan_slide
from leukoscope.simulator.faults import Fault
from leukoscope.simulator.rigs import FLEXURE, SMALL
from leukoscope.simulator.truth import score
from virtual import AtField, find_nuclei, small_scope

CONFIG = Config.model_validate(
    {"version": 1, "camera": {"driver": "simulated"}, "stage": {"driver": "simulated"}}
)


@cache
def pace_of(rig=SMALL, **changes):
    scope = small_scope(7, rig, start_defocus_um=0, **changes)
    return measure_pace(scope.for_scan(), CONFIG, lambda _: None)


def sweep(scope, target=20, listener=None, cancel=None, pace=None, parts=None, **settings):
    microscope = dataclasses.replace(scope.for_scan(), pace=pace or pace_of(), **parts or {})
    return scan_slide(
        microscope, find_nuclei, ScanSettings(target_cells=target, **settings), listener, cancel
    )


def assert_right(scope, result):
    marks = score(scope, result)
    assert (result.status, marks.duplicates, marks.invented, marks.missed) == ("complete", 0, 0, [])
    assert marks.in_focus >= len(marks.pairs) - 1


def change(scope, **changes):
    scope.rig = dataclasses.replace(scope.rig, **changes)


def test_calibration_finds_the_readout_and_the_stage_s_lag():
    pace, height_um = pace_of(), SMALL.size_px[1] * SMALL.um_per_px
    assert pace.stretch == pytest.approx(pace.um_per_s * SMALL.readout_s / height_um, abs=0.005)
    assert pace.lag_s == pytest.approx((pace.um_per_s / SMALL.xy_um_per_s2 - SMALL.readout_s) / 2, abs=0.002)


def test_a_longer_exposure_slows_the_sweep_to_keep_blur_under_0_3_um():
    assert pace_of(exposure_s=1.1e-3).um_per_s == pytest.approx(0.3 / 1.1e-3)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"shake_um": 1.0}, "shakes"),
        ({"exposure_s": 2e-3}, "more light"),
        ({"size_px": (300, 400)}, "higher"),
    ],
)
def test_calibration_refuses_a_rig_whose_moving_frames_would_be_poor(changes, named):
    with pytest.raises(NoPaceError, match=named):
        pace_of(**changes)


def test_calibration_passes_nothing_against_a_blurred_still_frame():
    microscope = small_scope(7, start_defocus_um=0).for_scan()
    unsettled = dataclasses.replace(microscope.geometry, settle_s=0)
    with pytest.raises(NoPaceError, match=r"no sharp field|proves nothing"):
        measure_pace(dataclasses.replace(microscope, geometry=unsettled), CONFIG, lambda _: None)


def test_calibration_refuses_a_stage_that_sets_off_at_uneven_times():
    scope, rng = small_scope(7, start_defocus_um=0), np.random.default_rng(0)
    begin_move = scope.stage.begin_move
    scope.stage.begin_move = lambda *move: (scope.clock.sleep(rng.uniform(0, 0.04)), begin_move(*move))
    with pytest.raises(NoPaceError):
        measure_pace(scope.for_scan(), CONFIG, lambda _: None)


@pytest.mark.parametrize(
    ("rig", "mount", "turned"),
    [
        (SMALL, "mounted", {}),
        (SMALL, "dry", {"rotation_deg": 7, "mirrored": True}),
        (FLEXURE, "dry", {"rotation_deg": -95}),
    ],
)
def test_a_sweep_counts_each_cell_once_and_in_focus_along_runs_in_both_directions(rig, mount, turned):
    scope = small_scope(3, rig, per_mm2=100, mount=mount, **turned)
    low, high = scope.limits
    short_runs = Limits(low._replace(x_um=-350, y_um=-350), high._replace(x_um=350, y_um=350))
    result = sweep(scope, 22, pace=pace_of(rig, **turned), parts={"limits": short_runs})
    assert_right(scope, result)
    assert result.sweep_ended is None
    assert result.swept_fields > len(result.fields) / 2
    steps_um = np.diff([field.centre_um for field in result.fields], axis=0) @ scope.rig.turn[:, 1]
    assert min((steps_um > 50).sum(), (steps_um < -50).sum()) >= 5


def test_cells_on_a_steep_slide_are_read_from_frames_at_their_own_heights():
    scope = small_scope(1, tilt_um_per_mm=18)
    result = sweep(scope)
    marks = score(scope, result)
    assert (len(marks.pairs), marks.duplicates, marks.missed) == (20, 0, [])
    assert marks.in_focus >= len(marks.found)
    assert result.swept_fields >= 8
    assert sum(len(field.retaken) for field in result.fields) >= 2


def test_a_scan_whose_frames_turn_soft_goes_back_to_stopping_and_says_so():
    scope = small_scope(2)
    result = sweep(scope, 25, AtField(3, lambda: change(scope, shake_um=1.0)))
    assert_right(scope, result)
    assert "soft or out of place" in result.sweep_ended
    assert result.swept_fields == 3


def test_frames_that_come_out_of_place_are_not_counted():
    scope = small_scope(2)
    result = sweep(scope, pace=dataclasses.replace(pace_of(), lag_s=pace_of().lag_s + 0.04))
    assert_right(scope, result)
    assert result.sweep_ended
    assert result.swept_fields == 0


@pytest.mark.parametrize("how", ["no pace", "switched off", "slower stage", "longer exposure"])
def test_the_stage_stops_at_whole_fields_unless_its_pace_holds(how):
    scope = small_scope(exposure_s=2e-3 if how == "longer exposure" else 2e-4)
    microscope = dataclasses.replace(
        scope.for_scan(),
        pace=None if how == "no pace" else pace_of(),
        xy_um_per_s=100 if how == "slower stage" else 2000,
    )
    result = scan_slide(microscope, find_nuclei, ScanSettings(target_cells=4, sweep=how != "switched off"))
    assert (result.status, result.swept_fields, result.fields[0].size_px) == ("complete", 0, SMALL.size_px)


def test_a_sweep_stays_within_tight_limits():
    scope = small_scope(4, rotation_deg=10)
    low, high = scope.limits
    limits = Limits(low._replace(x_um=-150, y_um=-230), high._replace(x_um=150, y_um=230, z_um=15))
    result = sweep(scope, 500, parts={"limits": limits, "stage": SafeStage(scope.stage, limits)})
    assert result.cause == "slide"
    assert result.reason.startswith("too few cells")
    assert result.swept_fields >= 4
    assert score(scope, result).duplicates == 0


def during_a_sweep(scope, action):
    def act():
        scope.clock.sleep(0.1)
        assert scope.stage.is_moving()
        action()

    return AtField(4, act)


def test_a_cancel_halts_a_sweep_at_once():
    scope, cancel, asked = small_scope(), Cancel(), []

    def request():
        cancel.request()
        asked.append(scope.stage.position())

    result = sweep(scope, 100, during_a_sweep(scope, request), cancel)
    assert (result.cause, len(result.fields)) == ("cancelled", 5)
    assert math.dist(scope.stage.position(), asked[0]) == 0


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        (Fault.STALLED_MOTOR, "does not follow"),
        (Fault.ENDSTOP, "endstop"),
        (Fault.HUNG_CAMERA, "no frame"),
        (Fault.LAMP_OFF, "dark"),
        (Fault.NO_SLIDE, "gone from view"),
    ],
)
def test_a_fault_during_a_sweep_ends_it_with_no_cell_counted_twice(fault, named):
    scope = small_scope()
    result = sweep(scope, 100, during_a_sweep(scope, lambda: scope.faults.add(fault)))
    marks = score(scope, result)
    assert named in result.reason
    assert (marks.duplicates, marks.invented) == (0, 0)
    assert not scope.stage.is_moving()


@pytest.mark.parametrize("lost_um", [(0, 6), (15, -20), (0, 45), (0, -40)])
def test_steps_lost_during_a_sweep_lose_and_double_no_cell(lost_um):
    scope = small_scope(5, per_mm2=300)
    assert_right(scope, sweep(scope, 30, AtField(4, lambda: scope.carriage.lose_steps(*lost_um))))


def test_the_scan_command_sweeps_once_calibrated_and_stops_on_a_version_2_calibration(tmp_path, capsys):
    rig = tmp_path / "rig.toml"
    rig.write_text(
        'version = 1\nstate_dir = "."\nstore.min_free_mb = 0\ncamera.driver = "simulated"\nstage.driver = "simulated"\n'
        'simulator = { rig = "small", white_cells_per_mm2 = 150 }'
    )

    def printed_by(*command):
        assert main([*command, "--config", str(rig), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    assert printed_by("calibrate")["sweep_um_per_s"] == pytest.approx(0.08 * 105 / 0.025, rel=0.1)
    assert printed_by("scan", "--target", "8")["scan"]["swept_fields"] >= 2
    path = tmp_path / "calibration-small.json"
    stored = {key: value for key, value in json.loads(path.read_text()).items() if "pace" not in key}
    path.write_text(json.dumps(stored | {"version": 2}))
    assert "swept_fields" not in printed_by("scan", "--target", "8")["scan"]
