"""One contract for the simulator and every driver."""

import threading
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from brokers import wait_until
from emulators.rig import MOTORISED, move
from leukoscope.errors import HardwareError, MoveCancelledError
from leukoscope.hardware.clock import SystemClock
from leukoscope.hardware.protocols import Position
from leukoscope.instrument.assembly import assemble
from leukoscope.simulator.faults import Fault
from leukoscope.vision.registration import shift_px
from virtual import small_scope

NO_SLACK = Position(0, 0, 0)


@pytest.fixture(params=["simulator", *MOTORISED])
def rig(request, emulate):
    """A stage in real time, the place where it starts, and the truth about how far it has gone since."""
    if request.param == "simulator":
        scope = small_scope(clock=SystemClock(), backlash=NO_SLACK)
        stage, holding = scope.stage, lambda: scope.stage.holding
    else:
        board = {"settings": {1: 255, 22: 0}} if request.param == "grbl" else {}
        emulated = emulate(request.param, quick=False, board=board, backlash=NO_SLACK)
        if request.param == "step-dir":
            emulated.header.endstops_um = [-120, -120, -110]
        instrument = emulated.open()
        if instrument.loader.can_home:
            with mock.patch.object(emulated.clock, "sleep"):
                instrument.loader.home()
        scope, stage = emulated.scope, instrument.stage

        def holding():
            return emulated.board.energised

    start, true_start = np.array(stage.position()), np.array(scope.carriage.position())
    return SimpleNamespace(
        stage=stage,
        at=lambda *offset: Position(*(start + offset).tolist()),
        counted=lambda: list(stage.position() - start),
        truly=lambda: list(scope.carriage.position() - true_start),
        highest=lambda: scope.carriage.highest_z_um,
        true_start=true_start,
        holding=holding,
    )


def test_a_stage_passes_each_waypoint_and_arrives(rig):
    move(rig.stage, rig.at(40, 10, 22), rig.at(20, 30, 4))
    assert rig.counted() == pytest.approx([20, 30, 4])
    assert rig.truly() == pytest.approx([20, 30, 4])
    assert rig.highest() == pytest.approx(rig.true_start[2] + 22)
    assert not rig.stage.is_moving()


def test_a_move_to_nowhere_and_a_stop_at_rest_do_no_harm(rig):
    rig.stage.stop()
    rig.stage.wait()
    move(rig.stage)
    move(rig.stage, rig.at(0, 0, 0))
    move(rig.stage, rig.at(10, 0, 0))
    assert rig.truly() == pytest.approx([10, 0, 0])


def test_a_move_runs_in_the_background_until_another_thread_stops_it(rig):
    rig.stage.begin_move([rig.at(4900, 0, 0), rig.at(4900, 4000, 0)])
    assert rig.stage.is_moving()
    with pytest.raises(HardwareError, match="still moving"):
        rig.stage.begin_move([rig.at(0, 0, 0)])
    wait_until(lambda: rig.counted()[0] > 10)
    threading.Thread(target=rig.stage.stop).start()
    with pytest.raises(MoveCancelledError):
        rig.stage.wait()
    x, y, _ = rig.counted()
    assert 10 < x < 4900
    assert y == 0
    assert rig.truly() == pytest.approx([x, 0, 0], abs=1)
    move(rig.stage, rig.at(10 * round(x / 10) - 10, 20, 0))
    assert rig.truly() == pytest.approx(rig.counted())


def test_released_motors_cool_and_keep_their_place(rig):
    move(rig.stage, rig.at(10, 10, 2))
    assert rig.holding()
    rig.stage.release()
    assert not rig.holding()
    move(rig.stage, rig.at(20, 0, 4))
    assert rig.truly() == pytest.approx([20, 0, 4], abs=2)
    move(rig.stage, rig.at(30, 20, 6))
    assert rig.truly() == pytest.approx([30, 20, 6])


def test_closing_a_stage_stops_it(rig):
    rig.stage.begin_move([rig.at(4900, 0, 0)])
    rig.stage.close()
    rig.stage.close()
    assert not rig.stage.is_moving()
    assert rig.truly()[0] < 4900


@pytest.fixture(params=["simulator", "picamera2", "usb"])
def optics(request, emulate):
    options = {"backlash": NO_SLACK, "start_defocus_um": 0, "colour_cast": (0.5, 0.75, 1.0)}
    if request.param == "simulator":
        scope = small_scope(**options)
        return SimpleNamespace(
            scope=scope, camera=scope.camera, hang=lambda: scope.faults.add(Fault.HUNG_CAMERA)
        )
    emulated = emulate("manual", request.param, **options)
    emulated.be_impatient()
    return SimpleNamespace(
        scope=emulated.scope, camera=emulated.open().camera, hang=emulated.sensor.working.clear
    )


def test_frames_are_blue_green_red(optics):
    optics.scope.faults.add(Fault.NO_SLIDE)
    frame = optics.camera.capture()
    assert frame.dtype == np.uint8
    assert frame[140:160, 190:210].mean(axis=(0, 1)) == pytest.approx([120, 180, 240], abs=3)


def test_frames_have_no_padding(optics):
    frame = optics.camera.capture()
    assert frame.shape == (300, 400, 3)
    assert frame[:, -1].mean() > 60


def test_a_frame_shows_nothing_from_before_the_call(optics):
    before = optics.camera.capture()
    optics.scope.carriage.drive(Position(21, 0, 0))
    after = optics.camera.capture()
    assert shift_px(before, after, 0.35) == pytest.approx((60, 0), abs=1)
    assert np.abs(after.astype(int) - optics.scope.render()).mean() < 3


def test_a_hung_camera_fails_in_time_and_can_be_closed(optics):
    optics.camera.capture()
    optics.hang()
    with pytest.raises(HardwareError, match="no frame within"):
        optics.camera.capture()
    optics.camera.close()


@pytest.mark.parametrize("driver", ["simulator", "gpio", "sangaboard"])
def test_a_light_dims_and_goes_out_on_closing(driver, emulate):
    rig = emulate("sangaboard-1.0", light="external" if driver == "simulator" else driver)
    instrument = assemble(rig.config, None)
    rig.callback(instrument.close)
    light = rig.scope.light if driver == "simulator" else instrument.light
    levels = []
    for step in (lambda: light.set_brightness(1), lambda: light.set_brightness(0.25), light.close):
        step()
        levels.append(rig.board.led if driver == "sangaboard" else rig.scope.light.brightness)
    assert levels == [1, 0.25, 0]
