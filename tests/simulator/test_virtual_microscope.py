import dataclasses
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from leukoscope.hardware.protocols import Position
from leukoscope.simulator.clock import VirtualClock
from leukoscope.simulator.faults import Fault
from leukoscope.simulator.rigs import FLEXURE, LEADSCREW
from leukoscope.simulator.stage import leg_seconds
from leukoscope.simulator.truth import score
from leukoscope.vision.registration import shift_px
from leukoscope.vision.sharpness import sharpness
from virtual import scan, small_scope

ZERO = Position(0, 0, 0)


def move(scope, *waypoints):
    scope.stage.begin_move([Position(*waypoint) for waypoint in waypoints])
    scope.stage.wait()


def burn_cpu(seconds):
    until = time.process_time() + seconds
    while time.process_time() < until:
        pass


@pytest.mark.parametrize(
    ("rig", "end", "seconds"),
    [
        (LEADSCREW, (1000, 0, 0), 0.6),
        (LEADSCREW, (0, 50, 0), 0.1),
        (LEADSCREW, (0, 50, -100), 0.5),
        (FLEXURE, (1000, 300, 0), 12.5),
        (FLEXURE, (0, 0, 372), 6.0),
    ],
)
def test_moves_take_the_reference_time(rig, end, seconds):
    assert leg_seconds(rig, ZERO, Position(*end)) == pytest.approx(seconds)


def test_the_clock_charges_cpu_time_five_fold_except_the_simulators():
    clock = VirtualClock(5)
    burn_cpu(0.02)
    with clock.paused():
        burn_cpu(0.1)
    assert 0.1 <= clock.now_s() < 0.4


def test_the_stage_can_be_stopped_while_a_frame_is_drawn():
    scope = small_scope()
    scope.stage.begin_move([Position(1000, 0, 0)])
    stopper = threading.Thread(target=scope.stage.stop)
    with scope.clock.paused():
        stopper.start()
        stopper.join(30)
        assert not stopper.is_alive()
    assert not scope.stage.is_moving()


def test_a_reversal_loses_the_backlash():
    scope = small_scope(rig=FLEXURE)
    move(scope, (100, 0, 0))
    before = scope.view().centre_um[0]
    move(scope, (50, 0, 0))
    assert before - scope.view().centre_um[0] == pytest.approx(50 - 16)


def test_a_frame_is_blurred_until_the_stage_has_settled():
    scope = small_scope(start_defocus_um=0)
    move(scope, (20, 0, 0))
    early = scope.camera.capture()
    scope.clock.sleep(0.1)
    assert sharpness(early, 0.35) < 0.6 * sharpness(scope.camera.capture(), 0.35)


def test_a_fresh_frame_costs_the_rest_of_the_stale_one():
    scope = small_scope()
    scope.clock.sleep(0.01)
    scope.camera.capture()
    assert scope.clock.now_s() == pytest.approx(0.1)


def test_the_geometry_tells_how_the_view_follows_the_stage():
    scope = small_scope(rotation_deg=25, mirrored=True, backlash=ZERO, start_defocus_um=0, settle_s=0)
    before = scope.render()
    move(scope, (*(np.array(scope.geometry.camera_to_stage) @ (90, -40)), 0))
    assert shift_px(before, scope.render(), 0.35) == pytest.approx((90, -40), abs=1.5)


def test_the_flexure_rides_a_dome():
    scope = small_scope(rig=FLEXURE, tilt_um_per_mm=0, ripple_um=0, backlash=ZERO)
    defocus_um = []
    for x_um in (-3000, 0, 3000):
        move(scope, (x_um, 0, 0))
        defocus_um.append(scope.defocus_um())
    assert np.diff(defocus_um, 2) == pytest.approx(3000**2 / 75_000)


def test_the_corners_are_dim_until_corrected():
    scope = small_scope()
    scope.faults.add(Fault.NO_SLIDE)
    blank = scope.render()
    assert blank[:10, :10].mean() < 0.75 * blank[145:155, 195:205].mean()
    assert scope.for_scan().correct(blank)[:10, :10].mean(axis=(0, 1)) == pytest.approx([240] * 3, abs=4)


def test_the_marking_catches_a_bad_count():
    scope = small_scope()
    good = scan(scope, 20)
    inner = [cell for cell in good.cells if 60 < cell.x_px < 340 and 60 < cell.y_px < 240]
    dropped, doubled, moved = inner[:3]
    cells = [cell for cell in good.cells if cell is not dropped]
    cells += [doubled, dataclasses.replace(moved, x_px=moved.x_px + 9000)]
    marks = score(scope, dataclasses.replace(good, cells=tuple(cells))).to_json()
    assert (marks["missed"], marks["duplicates"], marks["invented"]) == (1, 1, 1)
    assert sum(marks["truth"].values()) == 20
    assert marks["labels_right"] < 20, "this finder calls every cell a neutrophil"


def test_the_manuals_example_runs():
    page = (Path(__file__).parents[2] / "docs/simulator.md").read_text(encoding="utf-8")
    names = {}
    exec(page.split("```python")[1].split("```")[0], names)
    assert names["result"].status == "complete"
