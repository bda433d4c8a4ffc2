import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from brokers import wait_until
from emulators.rig import HOME_UM, move
from leukoscope.errors import HardwareError, MoveCancelledError
from leukoscope.hardware.grbl_replies import parse_setting
from leukoscope.hardware.protocols import Position
from leukoscope.hardware.safe_stage import NotReadyError

NO_HOMING = {"settings": {22: 0}}


@contextmanager
def while_homing(rig, loader):
    rig.board.homing_s = 1e6
    with ThreadPoolExecutor() as pool:
        homing = pool.submit(loader.home)
        wait_until(lambda: rig.board.state == "Home")
        yield homing


@pytest.mark.parametrize(
    "settings",
    [{}, {10: 0}, {13: 1}, {10: 0, 13: 1}, {23: 5}],
    ids=["machine position", "work position", "inches", "work position in inches", "homing to the low ends"],
)
def test_positions_count_from_home_however_the_board_reports_them(emulate, settings):
    rig = emulate("grbl", board={"settings": settings})
    loader = rig.open().loader
    loader.home()
    assert loader.stage.position() == (0, 0, 0)
    move(loader.stage, (100, 50, 20.125))
    assert loader.stage.position() == pytest.approx((100, 50, 20.125))
    expected_um = (HOME_UM.x_um + 100, HOME_UM.y_um + 50, HOME_UM.z_um + 20.125)
    assert rig.motors_um == pytest.approx(expected_um, abs=2.54 if settings.get(13) else 0.01)


def test_a_board_that_homes_moves_nothing_until_it_has(emulate):
    rig = emulate("grbl", board={"settings": {1: 255}})
    instrument = rig.open()
    instrument.rest()
    with pytest.raises(NotReadyError, match="home it first"):
        instrument.loader.jog(z_um=10)
    assert rig.board.lines == ["$$", "$SLP"]


@pytest.mark.parametrize("switches", ["Z", "XYZ"])
@pytest.mark.parametrize("step", ["home", "retract", "go_to_origin"])
def test_an_open_z_switch_never_sends_the_objective_towards_the_slide(emulate, step, switches):
    rig = emulate("grbl", board={"settings": {1: 255}})
    rig.open_confirmed().close()
    rig.board.open_switches = switches
    loader = rig.open().loader
    for _ in range(2):
        with pytest.raises(HardwareError, match="Z endstop is open before homing; check its wire"):
            getattr(loader, step)()
    assert rig.motors_um == pytest.approx((0, 0, 0))
    rig.board.open_switches = ""
    loader.home()
    assert rig.motors_um == pytest.approx(HOME_UM)


def test_a_wire_that_breaks_during_homing_costs_one_pull_off_and_no_second(emulate):
    rig = emulate("grbl")
    loader = rig.open().loader
    with while_homing(rig, loader) as homing:
        rig.board.open_switches, rig.board.homing_s = "Z", 0
    assert "check the switches and their wires (ALARM:8)" in str(homing.exception())
    with pytest.raises(HardwareError, match="Z endstop is open"):
        loader.home()
    assert rig.motors_um.z_um == pytest.approx(100)


def fail_to_home(rig, instrument):
    rig.board.homing_alarm = 9
    instrument.loader.home()


def hit_an_endstop(rig, instrument):
    instrument.loader.home()
    rig.board.hit_endstop()
    instrument.loader.jog(x_um=10)


def hit_an_endstop_at_rest(rig, instrument):
    instrument.loader.home()
    rig.board.hit_endstop()
    instrument.rest()


def restart_asleep(rig, instrument):
    instrument.rest()
    rig.board.restart()
    instrument.rest()


@pytest.mark.parametrize("mishap", [fail_to_home, hit_an_endstop, hit_an_endstop_at_rest, restart_asleep])
def test_the_motors_cool_after_an_alarm(emulate, mishap):
    rig = emulate("grbl", board={"settings": {1: 255}})
    with rig.open() as instrument, pytest.raises(HardwareError):
        mishap(rig, instrument)
    assert not rig.board.energised


def test_the_motors_cool_when_the_camera_fails_to_open(emulate):
    rig = emulate("grbl", board={"settings": {1: 255}})
    rig.sensor.plugged_in = False
    with pytest.raises(HardwareError, match="camera"):
        rig.open()
    assert not rig.board.energised


def test_the_port_is_held_open_and_a_later_greeting_means_a_lost_position(emulate):
    rig = emulate("grbl")
    loader = rig.open_confirmed().loader
    rig.board.restart()
    where = rig.motors_um
    for call in (lambda: loader.jog(z_um=10), loader.stage.position):
        with pytest.raises(HardwareError, match="was reset, so its position is lost"):
            call()
    assert (rig.board.openings, rig.motors_um) == (1, where)
    loader.go_to_origin()
    assert rig.board.lines.count("$H") == 2
    assert rig.motors_um == pytest.approx((0, 0, 0))


def test_resting_after_a_fault_does_not_hide_its_cause(emulate):
    rig = emulate("grbl", board={"settings": {1: 255}})
    instrument = rig.open_confirmed()
    rig.board.hit_endstop()
    with pytest.raises(HardwareError, match="hit an endstop"):
        instrument.loader.jog(x_um=10)
    rig.board.unplug()
    instrument.rest()
    with pytest.raises(HardwareError, match="hit an endstop"):
        instrument.stage.position()


def test_a_board_that_does_not_reset_on_opening_is_asked_to_and_woken(emulate):
    rig = emulate("grbl", board={"resets_on_open": False, **NO_HOMING})
    rig.be_impatient()
    rig.board.state = "Sleep"
    rig.open().loader.jog(x_um=10)
    assert rig.motors_um == pytest.approx((10, 0, 0))


def test_an_old_version_is_refused(emulate):
    with pytest.raises(HardwareError, match=r"0\.9j; flash GRBL 1\.1"):
        emulate("grbl", board={"version": "0.9j"}).open()


def test_a_step_size_of_zero_is_refused(emulate):
    with pytest.raises(HardwareError, match=r"no usable setting \$102"):
        emulate("grbl", board={"settings": {102: 0}}).open()


def test_a_fast_sluggish_stage_is_run_slowly_enough_to_stop_in_time(emulate):
    rig = emulate("grbl", quick=False, board={"settings": {22: 0, 110: 3000.0, 120: 5.0}})
    stage = rig.open().stage
    stage.begin_move([Position(4900, 0, 0)])
    wait_until(lambda: rig.motors_um.x_um > 100)
    stage.stop()
    with pytest.raises(MoveCancelledError):
        stage.wait()
    assert rig.board.braking_times_s == [pytest.approx(0.12, abs=0.005)]
    assert stage.position() == pytest.approx(rig.motors_um, abs=1)
    # A reset before the hold was complete would have raised an alarm.
    assert rig.board.state == "Idle"


def test_cancelled_homing_leaves_the_stage_unhomed(emulate):
    rig = emulate("grbl")
    loader = rig.open_confirmed().loader
    with while_homing(rig, loader) as homing:
        loader.stage.stop()
    assert isinstance(homing.exception(), MoveCancelledError)
    assert not rig.board.moving
    with pytest.raises(NotReadyError):
        loader.jog(x_um=1)


def test_failed_homing_is_explained(emulate):
    rig = emulate("grbl")
    rig.board.homing_alarm = 9
    with pytest.raises(HardwareError, match="found no endstop"):
        rig.open().loader.home()


def test_the_shipped_settings_suit_the_driver(emulate):
    lines = (Path(__file__).parents[2] / "firmware_config/grbl/settings.txt").read_text().splitlines()[1:]
    settings = dict(parse_setting(re.sub(r" ;.*", "", line)) for line in lines)
    rig = emulate("grbl", board={"settings": settings | {10: 1, 23: 0}})
    instrument = rig.open_confirmed()
    assert rig.motors_um == pytest.approx((0, 0, 0))
    instrument.rest()
    assert rig.board.state == "Sleep"
