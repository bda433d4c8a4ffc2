import dataclasses
import math

import numpy as np
import pytest

from leukoscope.config.scan import ScanSettings
from leukoscope.hardware.protocols import Limits, Position
from leukoscope.model.classifier import load_model
from leukoscope.run import Listener
from leukoscope.scan.loop import finder_for, scan_slide
from leukoscope.scan.microscope import Geometry
from leukoscope.simulator.rigs import FLEXURE, SMALL
from leukoscope.simulator.smear import Smear
from leukoscope.simulator.truth import exposure_of, score
from virtual import AtField, document_of, find_nuclei, scan, small_scope


class Diary(Listener):
    def __init__(self):
        self.cells, self.places, self.progress = [], [], []

    def on_cell(self, cell, place_um):
        self.cells.append(cell)
        self.places.append(place_um)

    def on_progress(self, progress):
        self.progress.append(progress)


def assert_each_cell_counted_once(scope, result):
    marks = score(scope, result)
    assert (result.status, result.reason) == ("complete", None)
    assert (len(result.cells), marks.duplicates, marks.missed) == (result.target, 0, [])
    assert marks.invented <= 1 + result.target // 100, (
        "with no model, a rare heap of red cells passes for a cell"
    )
    return marks


@pytest.mark.parametrize(
    "changes",
    [{}, {"rig": FLEXURE}, {"rotation_deg": 90}, {"rotation_deg": -17, "mirrored": True}, {"per_mm2": 300}],
    ids=["leadscrew", "flexure", "turned", "skew and mirrored", "crowded"],
)
def test_each_cell_is_counted_once_and_in_focus(changes):
    scope = small_scope(**changes)
    assert assert_each_cell_counted_once(scope, scan(scope, 90)).in_focus == 90


def test_a_sparse_smear_is_counted():
    scope = small_scope(per_mm2=2, size_px=(560, 420))
    assert_each_cell_counted_once(scope, scan(scope, 3))


def test_a_scan_repeats_exactly():
    first, second = (scan(small_scope(seed=4), 10) for _ in range(2))
    assert (first.cells, first.fields, first.elapsed_s) == (second.cells, second.fields, second.elapsed_s)


@pytest.mark.parametrize("lost_um", [(0, 45), (0, -20), (40, 0), (-30, -45)])
def test_missed_steps_neither_double_nor_drop_a_cell(lost_um):
    scope = small_scope(per_mm2=400, travel_um=4000)
    result = scan(scope, 200, AtField(4, lambda: scope.carriage.lose_steps(*lost_um)))
    assert_each_cell_counted_once(scope, result)
    counted = [field for field in result.fields if field.counted]
    first_run = sorted(exposure_of(scope, field).view.centre_um[1] for field in counted[:10])
    assert np.diff(first_run).max() < 105 - 14, "a gap was left between two fields"


def test_a_calibration_that_is_a_little_off_is_absorbed():
    scope = small_scope(rotation_deg=1.5, travel_um=4000)
    microscope = dataclasses.replace(scope.for_scan(), geometry=Geometry.aligned(0.36, SMALL.backlash, 0.1))
    assert_each_cell_counted_once(scope, scan_slide(microscope, find_nuclei, ScanSettings(80)))


def test_a_cell_wider_than_the_overlap_gets_a_field_of_its_own():
    def find_giants(frame, um_per_px, field):
        height, width = frame.shape[:2]
        return [
            dataclasses.replace(c, cut=min(c.x_px, c.y_px, width - c.x_px, height - c.y_px) * um_per_px < 13)
            for c in find_nuclei(frame, um_per_px, field)
        ]

    scope = small_scope(per_mm2=300, travel_um=4000)
    result = scan(scope, 200, finder=find_giants, overlap_um=20)
    marks = score(scope, result)
    # Six µm in every 85 are seam, so some twenty cells straddle one. The last may lack a next field.
    assert len(marks.missed) <= 2
    assert marks.duplicates == 0
    assert not any(cell.cut for cell in result.cells)


@pytest.mark.parametrize("rig", [SMALL, FLEXURE], ids=["leadscrew", "flexure"])
@pytest.mark.parametrize("start", ["thick", "feathered"])
def test_the_scan_walks_to_the_monolayer(rig, start):
    scope = small_scope(rig=rig, start=start)
    result = scan(scope, 20)
    assert not result.fields[0].counted
    assert assert_each_cell_counted_once(scope, result).in_monolayer == 20


def test_the_estimate_comes_first_and_holds():
    scope, diary = small_scope(per_mm2=15, size_px=(560, 420), rig=FLEXURE), Diary()
    result = scan(scope, 25, diary)
    first = diary.progress[0]
    assert first.fields == 0
    assert first.fields_left == pytest.approx(len(result.fields), rel=0.5)
    assert first.time_left_s == pytest.approx(result.elapsed_s, rel=0.5)
    late = next(progress for progress in diary.progress if progress.cells >= 15)
    assert late.elapsed_s + late.time_left_s == pytest.approx(result.elapsed_s, rel=0.3)
    assert (diary.progress[-1].cells, diary.progress[-1].time_left_s) == (25, 0)


def test_the_scan_stops_at_its_target():
    scope, diary = small_scope(per_mm2=400), Diary()
    result = scan(scope, 25, diary)
    assert document_of(result)["total"] == len(diary.cells) == 25
    assert result.cells[-1].field == result.fields[-1].number
    assert scope.exposures[-1].captured_s == result.fields[-1].captured_s
    assert not scope.stage.is_moving()


def test_a_field_is_analysed_while_the_stage_moves():
    def seconds(analysis_s):
        scope = small_scope(rig=FLEXURE)

        def slow_finder(*arguments):
            scope.clock.sleep(analysis_s)
            return find_nuclei(*arguments)

        return scan(scope, 20, finder=slow_finder).elapsed_s

    # A move takes over a second, so only the last field's analysis shows.
    assert seconds(0.9) - seconds(0) == pytest.approx(0.9, abs=0.06)


def test_the_observer_learns_where_cells_lie_and_only_it_keeps_patches():
    scope, diary = small_scope(rotation_deg=30), Diary()
    result = scan(scope, 12, diary, finder=finder_for(load_model()))
    assert all(cell.patch is not None for cell in diary.cells)
    assert all(cell.patch is None for cell in result.cells)
    true_places = [(true.x_um, true.y_um) for _, true in score(scope, result).pairs]
    assert np.ptp(np.subtract(diary.places, true_places), axis=0).max() < 8


def test_a_smudge_rich_slide_is_flagged():
    scope = small_scope(smear=Smear(0, 150, mix={"lymphocyte": 70, "neutrophil": 10, "smudge": 40}))
    document = document_of(scan(scope, 30, finder=finder_for(load_model())))
    assert document["total"] == 30
    assert "smudge_rich" in document["flags"]


def test_a_cropping_correction_shrinks_the_step():
    scope = small_scope(size_px=(480, 380))
    full = scope.for_scan()
    microscope = dataclasses.replace(full, correct=lambda frame: full.correct(frame)[40:-40, 40:-40])
    result = scan_slide(microscope, find_nuclei, ScanSettings(30))
    assert_each_cell_counted_once(scope, result)
    assert math.dist(*(field.centre_um for field in result.fields[:2])) == pytest.approx(105 - 24, abs=1)


def test_a_patch_of_smear_on_bare_glass_is_used_up_and_not_taken_for_a_lost_slide():
    class Patch(Smear):
        def thickness(self, x_um, y_um):
            return 0.8 * (np.hypot(x_um - middle[0], y_um - middle[1]) < 260)

    scope = small_scope(smear=Patch(0, 0))
    middle = scope.view().centre_um
    result = scan(scope)
    assert result.reason.startswith("too few cells: 0 of 30 in all the monolayer")
    assert result.area_mm2 == pytest.approx(np.pi * 0.26**2, rel=0.25)


def test_limits_that_hold_one_field_give_its_cells():
    scope = small_scope(per_mm2=400)
    limits = Limits(Position(-20, -20, -100), Position(20, 20, 50))
    result = scan_slide(dataclasses.replace(scope.for_scan(), limits=limits), find_nuclei)
    assert (result.cause, len(result.fields)) == ("slide", 1)
    assert result.cells


def test_the_area_is_that_of_the_fields_together():
    scope = small_scope(per_mm2=0)
    low, high = Position(-12, -12, -100), Position(250, 250, 50)
    microscope = dataclasses.replace(scope.for_scan(), limits=Limits(low, high))
    result = scan_slide(microscope, find_nuclei)
    assert len(result.fields) == 3 * 4
    assert result.area_mm2 == pytest.approx((140 + 2 * 116) * (105 + 3 * 81) / 1e6, rel=0.02)
    assert result.reason == "too few cells: 0 of 200 in all the monolayer within the stage's limits"
