import pytest

from brokers import wait_until
from emulators.rig import move
from leukoscope.errors import HardwareError, MoveCancelledError
from leukoscope.hardware.protocols import Position


@pytest.mark.parametrize("firmware", ["0.4", "0.5", "1.0"])
def test_each_firmware_moves_and_releases_after_a_slow_start(emulate, firmware):
    rig = emulate(f"sangaboard-{firmware}", board={"boot_s": 2.0})
    instrument = rig.open()
    instrument.loader.jog(300, -170, 11)
    instrument.rest()
    assert (rig.motors_um, rig.board.energised) == ((300, -170, 11), False)


def test_a_board_with_no_stop_command_is_never_deaf_for_long(emulate):
    rig = emulate("sangaboard-0.4", quick=False)
    stage = rig.open().stage
    stage.begin_move([stage.limits.high])
    wait_until(lambda: len(rig.board.move_durations_s) > 1)
    stage.stop()
    with pytest.raises(MoveCancelledError):
        stage.wait()
    assert max(rig.board.move_durations_s) <= 0.12
    assert not rig.board.moving
    assert rig.motors_um.x_um < 2000


def test_a_board_that_never_answers_is_named_with_what_to_check(emulate):
    rig = emulate("sangaboard-1.0")
    rig.be_impatient()
    rig.board.silent = True
    with pytest.raises(HardwareError, match=rf"{rig.board.port} did not answer `version`.*firmware.*UART"):
        rig.open()


def test_unknown_firmware_is_refused(emulate):
    with pytest.raises(HardwareError, match=r"firmware 0\.3"):
        emulate("sangaboard-0.3").open()


def test_counters_that_changed_behind_our_back_are_a_lost_position(emulate):
    rig = emulate("sangaboard-1.0")
    loader = rig.open().loader
    rig.board.counters = [0, 0, 0]
    with pytest.raises(HardwareError, match="position is lost"):
        loader.jog(z_um=5)
    assert rig.motors_um == (0, 0, 0)


def test_a_move_that_ends_short_is_a_fault(emulate):
    rig = emulate("sangaboard-1.0", quick=False)
    stage = rig.open().stage
    stage.begin_move([Position(*stage.limits.high)])
    wait_until(lambda: rig.motors_um.x_um > 0)
    rig.board.moving = False
    with pytest.raises(HardwareError, match="did not arrive"):
        stage.wait()


def test_z_can_be_reversed(emulate):
    rig = emulate("sangaboard-1.0")
    rig.edit("[stage]", "[stage]\ninvert_z = true")
    stage = rig.open().stage
    x, y, z = stage.position()
    move(stage, (x + 3, y, z + 10))
    assert (rig.motors_um, stage.position()) == ((3, 0, -10), (x + 3, y, z + 10))


def test_a_board_with_no_led_output_says_so(emulate):
    with pytest.raises(HardwareError, match="no LED output"):
        emulate("sangaboard-0.4", light="sangaboard").open()


def test_a_port_in_use_or_missing_is_explained(emulate):
    rig = emulate("sangaboard-1.0")
    rig.open()
    with pytest.raises(HardwareError, match="another program holds it"):
        rig.open()
    rig.edit(rig.board.port, "no-such-port")
    with pytest.raises(HardwareError, match="no-such-port: it does not exist"):
        rig.open()


def test_a_failed_opening_lets_go_of_the_port(emulate):
    rig = emulate("sangaboard-1.0", light="sangaboard")
    rig.sensor.plugged_in = False
    with pytest.raises(HardwareError, match="camera cannot be opened"):
        rig.open()
    assert rig.board.led == 0
    rig.sensor.plugged_in = True
    assert rig.open().view().frame.shape == (300, 400, 3)
    assert rig.board.led == 1
