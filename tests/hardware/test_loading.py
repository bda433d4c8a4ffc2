import io
import os
import signal
import threading
from contextlib import nullcontext
from unittest import mock

import pytest

from brokers import wait_until
from emulators.rig import HOME_UM
from leukoscope.cli.loading import prompt_loading
from leukoscope.config.file import load_config
from leukoscope.errors import ConfigError, InputError, LimitError, MoveCancelledError
from leukoscope.hardware.safe_stage import NotReadyError
from leukoscope.instrument.assembly import open_instrument
from leukoscope.scan.cancel import Cancel


def test_retract_load_focus_confirm(emulate):
    rig = emulate("28byj")
    instrument = rig.open()
    loader, seen = instrument.loader, []
    for step in (loader.retract, loader.retract, loader.load, lambda: loader.jog(20, 0, 8), loader.confirm):
        with pytest.raises(NotReadyError, match="no slide is confirmed"):
            instrument.begin_scan()
        step()
        seen.append((loader.state, rig.motors_um.z_um))
    assert seen == [("retracted", -100), ("retracted", -100), ("focusing", -5), ("focusing", 3), ("ready", 3)]
    loader.jog(100, 100, -10)
    instrument.begin_scan()
    assert rig.motors_um == (20, 0, 3)


def test_limits_count_from_the_confirmed_origin(emulate):
    loader = emulate("28byj").open().loader
    with pytest.raises(LimitError):
        loader.jog(z_um=71)
    loader.jog(200, -100, 30)
    loader.confirm()
    assert loader.stage.limits == ((-4800, -5100, -170), (5200, 4900, 100))
    loader.jog(300, 0, -10)
    loader.confirm()
    assert loader.stage.limits == ((-4800, -5100, -180), (5200, 4900, 90))


def test_a_stage_that_cannot_home_must_be_confirmed_again_after_a_restart(emulate):
    rig = emulate("sangaboard-0.4")
    rig.open_confirmed().close()
    with pytest.raises(NotReadyError, match="no slide is confirmed"):
        rig.open().begin_scan()
    assert rig.board.move_durations_s == []


def test_a_stage_that_homes_finds_its_origin_again_and_moves_only_when_asked(emulate):
    rig = emulate("grbl")
    first = rig.open_confirmed()
    first.loader.jog(300, 200, -20)
    first.close()
    second = rig.open()
    assert rig.motors_um == pytest.approx((300, 200, -20))
    second.begin_scan()
    assert rig.motors_um == pytest.approx((0, 0, 0))


def test_a_slide_changed_before_a_restart_is_not_taken_as_confirmed(emulate):
    rig = emulate("grbl")
    first = rig.open_confirmed()
    first.loader.retract()
    first.close()
    loader = rig.open().loader
    with pytest.raises(NotReadyError):
        loader.go_to_origin()
    with pytest.raises(NotReadyError, match="home it first"):
        loader.confirm()
    loader.retract()
    with pytest.raises(NotReadyError, match="retracted"):
        loader.confirm()
    loader.load()
    assert rig.motors_um == pytest.approx((0, 0, -5))


def test_the_first_slide_is_met_at_mid_travel_with_z_still_retracted(emulate):
    rig = emulate("step-dir")
    loader = rig.open().loader
    loader.retract()
    loader.load()
    assert rig.motors_um == (HOME_UM.x_um + 2500, HOME_UM.y_um + 2500, HOME_UM.z_um)


@pytest.mark.parametrize(("homes", "named"), [(1, "must span 0"), (0, "cannot start below 0")])
def test_limits_written_for_the_other_kind_of_stage_are_refused(emulate, homes, named):
    rig = emulate("grbl", board={"settings": {22: homes}})
    rig.board.settings[22] = 1 - homes
    with pytest.raises(ConfigError, match=named):
        rig.open()


def test_closing_stops_the_motors_and_lets_them_cool(emulate):
    rig = emulate("sangaboard-1.0", quick=False)
    with rig.open() as instrument:
        instrument.stage.begin_move([instrument.stage.limits.high])
        wait_until(lambda: rig.board.moving)
    assert (rig.board.moving, rig.board.energised) == (False, False)


def test_a_damaged_origin_is_named(emulate, tmp_path):
    rig = emulate("grbl")
    rig.open_confirmed().close()
    (tmp_path / "state/origin.json").write_text('{"version": 1, "position": [0, 0, NaN], "confirmed": true}')
    with pytest.raises(ConfigError, match=r"origin\.json is damaged"):
        rig.open()


def test_a_scan_cancelled_before_it_began_moves_nothing(emulate):
    rig, cancel = emulate("28byj"), Cancel()
    instrument = rig.open_confirmed()
    instrument.loader.jog(x_um=50)
    cancel.request()
    with pytest.raises(MoveCancelledError):
        instrument.begin_scan(cancel)
    assert rig.motors_um.x_um == 50


@pytest.mark.parametrize(("release", "energised"), [("true", False), ("false", True)])
def test_resting_puts_out_the_lamp_and_cools_the_motors_unless_told_not_to(emulate, release, energised):
    rig = emulate("step-dir", light="gpio")
    rig.edit("[stage]", f"[stage]\nrelease_when_idle = {release}")
    instrument = rig.open_confirmed()
    instrument.begin_scan()
    assert rig.scope.light.brightness == 1
    instrument.rest()
    assert (rig.scope.light.brightness, rig.header.energised) == (0, energised)


@pytest.mark.parametrize(("homes", "state"), [("true", "ready"), ("false", "unconfirmed")])
def test_the_simulated_stage_loads_slides_too(tmp_path, homes, state):
    (tmp_path / "rig.toml").write_text(
        'version = 1\nstate_dir = "."\ncamera.driver = "simulated"\nstage.driver = "simulated"\n'
        f'simulator = {{ rig = "small", homes = {homes} }}'
    )
    with open_instrument(load_config(tmp_path / "rig.toml")) as instrument:
        assert instrument.loader.state == state
        if instrument.loader.can_home:
            instrument.loader.home()
            assert instrument.stage.position().z_um == instrument.stage.limits.low.z_um
        instrument.loader.retract()
        blurred = instrument.view().sharpness
        instrument.loader.load()
        assert instrument.view().position == (0, 0, -20)
        assert instrument.view().sharpness > blurred


def prompt(instrument, monkeypatch, typed):
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    prompt_loading(instrument)


def test_the_terminal_takes_moves_as_people_type_them(emulate, monkeypatch, capsys):
    rig = emulate("28byj")
    instrument = rig.open()
    prompt(instrument, monkeypatch, "\nz 2\n\nZ+1.5\r\n x -10 \nz 1,5\nwhat\n\nz 500\n\nOK\n")
    assert (instrument.loader.state, rig.motors_um) == ("ready", (-10, 0, 0.5))
    shown = capsys.readouterr()
    assert shown.out == ""
    assert "sharpness" in shown.err
    assert shown.err.count("outside the soft limits") == 1


def test_only_the_operator_can_extend_the_limits(emulate, monkeypatch):
    rig = emulate("28byj")
    prompt(rig.open(), monkeypatch, "\nz 60\nz 60\nextend\nz 60\nok\n")
    assert rig.motors_um.z_um == 115


@pytest.mark.parametrize("typed", ["", "\nz 1\n", "\nquit\n"])
def test_an_operator_who_leaves_has_confirmed_nothing(emulate, monkeypatch, typed):
    instrument = emulate("28byj").open()
    with pytest.raises(InputError):
        prompt(instrument, monkeypatch, typed)
    assert instrument.loader.state != "ready"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_a_move_at_the_prompt(emulate, monkeypatch, number):
    rig = emulate("sangaboard-1.0", quick=False)
    rig.edit("retract_um = 100", "retract_um = 5")
    instrument = rig.open()

    def interrupt():
        wait_until(lambda: rig.motors_um.x_um > 10)
        os.kill(os.getpid(), number)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        prompt(instrument, monkeypatch, "\nx 4900\n")
    wait_until(lambda: not rig.board.moving)
    assert rig.motors_um.x_um < 4900


@pytest.mark.parametrize(("step", "state"), [("retract", "retracted"), ("load", "focusing")])
def test_a_state_is_claimed_only_on_arrival(emulate, step, state):
    rig = emulate("28byj")
    loader, on_the_way = rig.open_confirmed().loader, set()
    if step == "load":
        loader.retract()
    drive, start = rig.header.on_move, len(rig.header.steps)

    def stop_early(place_um):
        drive(place_um)
        on_the_way.add(loader.state)
        if len(rig.header.steps) == start + 20:
            # This is the stage's own thread, which cannot wait for itself to halt.
            with mock.patch("leukoscope.hardware.stepper_stage._HALT_TIMEOUT_S", 0):
                loader.stage.stop()

    rig.header.on_move = stop_early
    with pytest.raises(MoveCancelledError):
        getattr(loader, step)()
    assert (loader.state, loader.steps["load"]) == ("unconfirmed", False)
    loader.retract()
    assert rig.motors_um.z_um == -100
    getattr(loader, step)()
    assert (on_the_way, loader.state) == ({"unconfirmed"}, state)


def test_homing_withdraws_the_confirmation_for_good(emulate):
    rig = emulate("step-dir")
    with rig.open_confirmed() as instrument:
        instrument.loader.home()
        assert instrument.loader.state == "retracted"
        for step in (instrument.begin_scan, instrument.loader.confirm):
            with pytest.raises(NotReadyError):
                step()
        instrument.loader.load()
        assert rig.motors_um == (0, 0, -5)
    assert rig.open().loader.state == "unconfirmed"


def test_an_objective_jogged_closer_is_no_longer_retracted(emulate):
    loader = emulate("28byj").open().loader
    loader.retract()
    loader.jog(x_um=10, z_um=-5)
    assert loader.state == "retracted"
    loader.jog(z_um=90)
    assert loader.state == "unconfirmed"


def test_an_objective_with_no_room_to_retract_is_not_called_retracted(emulate):
    rig = emulate("28byj")
    loader = rig.open().loader
    loader.jog(z_um=-190)
    with pytest.raises(LimitError, match="extend the limits"):
        loader.retract()
    assert loader.state == "unconfirmed"
    loader.extend_limits()
    loader.retract()
    assert rig.motors_um.z_um == -290


@pytest.mark.parametrize(("stage", "own"), [("28byj", "extend_limits"), ("step-dir", "home")])
def test_only_the_steps_that_would_be_taken_are_offered(emulate, stage, own):
    loader = emulate(stage).open().loader
    for step in ("load", "confirm", "retract", "confirm", own, "load", own, "load", "confirm"):
        assert list(loader.steps) == ["retract", "load", "confirm", own]
        with nullcontext() if loader.steps[step] else pytest.raises(NotReadyError):
            getattr(loader, step)()
    assert loader.state == "ready"
