"""Sweeps through the emulated boards and the Pi camera's timestamps. These run in real time."""

import time

import pytest

from leukoscope.config.scan import ScanSettings
from leukoscope.hardware.protocols import Position
from leukoscope.scan.loop import scan_slide
from leukoscope.scan.microscope import Pace
from leukoscope.simulator.truth import score
from virtual import find_nuclei

BOARDS = ["grbl", "sangaboard-0.4", "sangaboard-1.0"]
# So slow that a busy host's delays leave frames in place.
SLOW = Pace(um_per_s=60.0, lag_s=0.0, stretch=0.014)


@pytest.mark.parametrize(
    "stage", ["grbl", *(pytest.param(board, marks=pytest.mark.acceptance) for board in BOARDS[1:])]
)
def test_a_sweep_counts_each_cell_once(emulate, stage):
    rig = emulate(stage, quick=False, frames_per_s=40, settle_s=0, start_defocus_um=0)
    rig.sensor.right_us = 200
    result = scan_slide(rig.open_confirmed(SLOW).begin_scan(), find_nuclei, ScanSettings(target_cells=7))
    marks = score(rig.scope, result)
    assert (result.status, marks.duplicates, marks.invented, marks.missed) == ("complete", 0, 0, [])
    assert result.swept_fields >= 2


@pytest.mark.parametrize("stage", BOARDS)
def test_a_paced_move_is_no_faster_than_asked_and_the_next_is_at_full_speed(emulate, stage):
    rig = emulate(stage, quick=False)
    mover = rig.open_confirmed().stage
    x_um, y_um, z_um = mover.position()
    began_s = time.monotonic()
    mover.begin_move([Position(x_um + 400, y_um + 300, z_um)], 50)
    time.sleep(0.5)
    mover.stop()
    assert 0 < rig.motors_um.x_um <= 40 * (time.monotonic() - began_s) + 4
    began_s = time.monotonic()
    mover.begin_move([Position(x_um + 400, y_um + 300, z_um)])
    mover.wait()
    assert time.monotonic() - began_s < 5


def test_gpio_motors_keep_to_a_pace(emulate):
    rig = emulate("28byj")
    stage, began_s = rig.open_confirmed().stage, rig.clock.now_s()
    stage.begin_move([Position(80, 60, 0)], 50)
    stage.wait()
    assert rig.clock.now_s() - began_s == pytest.approx(2, rel=0.1)
