"""No stage makes a large move until an operator has seen which way Z runs."""

import io
import tomllib
from pathlib import Path

import pytest

from emulators.rig import MOTORISED
from leukoscope.cli.main import main
from leukoscope.errors import LimitError
from leukoscope.hardware.loading import TRIAL_UM
from leukoscope.hardware.safe_stage import NotReadyError

PROFILES = Path(__file__).parents[2] / "firmware_config"


def watch_and_answer(rig, loader):
    """An operator who says what the objective really did."""
    before_um = rig.motors_um.z_um
    loader.try_z()
    (loader.came_closer if rig.motors_um.z_um > before_um else loader.went_away)()


@pytest.mark.parametrize("stage", MOTORISED)
def test_a_reversed_motor_strays_no_further_than_a_small_move(emulate, stage):
    rig = emulate(stage)
    rig.z_wiring = -1
    instrument = rig.open(confirm_direction=False)
    loader = instrument.loader
    large = (loader.retract, loader.load, loader.home, loader.confirm, loader.extend_limits)
    for step in (*large, instrument.begin_scan):
        with pytest.raises(NotReadyError, match="which way Z runs"):
            step()
    assert rig.motors_um == (0, 0, 0)
    loader.jog(z_um=-30)
    for jog in ({"z_um": -30}, {"z_um": 90}, {"x_um": 60}):
        with pytest.raises(LimitError, match="within 50 µm until the direction of Z is confirmed"):
            loader.jog(**jog)
    for _ in range(3):
        with pytest.raises(NotReadyError, match=r"wrong way; .*(invert|\$3)"):
            watch_and_answer(rig, loader)
    assert rig.scope.carriage.highest_z_um <= TRIAL_UM
    assert list(loader.steps) == ["try_z", "came_closer", "went_away"]


@pytest.mark.parametrize("stage", MOTORISED)
def test_the_direction_is_confirmed_once(emulate, stage):
    rig = emulate(stage)
    with rig.open(confirm_direction=False) as first:
        with pytest.raises(NotReadyError, match="move Z a little first"):
            first.loader.went_away()
        watch_and_answer(rig, first.loader)
        first.loader.retract()
        assert rig.motors_um.z_um <= -100
    assert rig.open(confirm_direction=False).loader.direction_confirmed


@pytest.mark.parametrize("homing_sides", [0, 7])
def test_a_board_with_its_own_soft_limits_can_be_tried_before_it_homes(emulate, homing_sides):
    rig = emulate("grbl", board={"settings": {1: 255, 20: 1, 23: homing_sides}})
    instrument = rig.open(confirm_direction=False)
    instrument.rest()
    for _ in range(2):
        instrument.loader.try_z()
    watch_and_answer(rig, instrument.loader)
    with pytest.raises(NotReadyError, match="home it first"):
        instrument.loader.jog(z_um=1)
    instrument.loader.retract()
    assert instrument.loader.state == "retracted"


def test_the_small_move_keeps_within_a_tight_z_limit(emulate):
    rig = emulate("28byj")
    rig.edit("[-200, 70]", "[-200, 20]")
    rig.z_wiring = -1
    rig.open(confirm_direction=False).loader.try_z()
    assert 10 < rig.scope.carriage.highest_z_um <= 20


@pytest.mark.parametrize(
    ("stage", "change"),
    [
        ("sangaboard-1.0", lambda rig: rig.edit("[stage]", "[stage]\ninvert_z = true")),
        ("28byj", lambda rig: rig.edit("[16, 19, 20, 21]", "[21, 20, 19, 16]")),
        ("step-dir", lambda rig: rig.edit("um_per_step = 0.5", "um_per_step = 0.25")),
        ("grbl", lambda rig: rig.board.settings.update({3: 4})),
        ("grbl", lambda rig: rig.board.settings.update({23: 4})),
        ("grbl", lambda rig: (rig.config.state_dir / "z-direction.json").write_text("{")),
    ],
)
def test_a_changed_stage_is_asked_about_again(emulate, stage, change):
    rig = emulate(stage)
    rig.open_confirmed().close()
    change(rig)
    loader = rig.open(confirm_direction=False).loader
    assert (loader.direction_confirmed, loader.state) == (False, "unconfirmed")


@pytest.mark.parametrize(("changed", "z_um"), [(False, -5), (True, -200)])
def test_the_last_focus_outlives_a_first_confirmation_but_not_a_changed_stage(emulate, changed, z_um):
    rig = emulate("step-dir")
    rig.open_confirmed().close()
    if changed:
        rig.edit("pull_off_um = 100", "pull_off_um = 100\nsteps_per_s = 700")
    else:
        (rig.config.state_dir / "z-direction.json").unlink()
    loader = rig.open(confirm_direction=False).loader
    watch_and_answer(rig, loader)
    loader.retract()
    loader.load()
    assert rig.motors_um.z_um == z_um


@pytest.mark.parametrize("name", ["openflexure-40x", "openflexure-100x"])
def test_the_openflexure_profiles_retract_with_positive_steps(emulate, name):
    """On that microscope, positive steps lead away from the slide."""
    inverted = tomllib.loads((PROFILES / f"{name}.toml").read_text())["stage"]["invert_z"]
    rig = emulate("sangaboard-1.0")
    rig.z_wiring = -1
    rig.edit("[stage]", f"[stage]\ninvert_z = {str(inverted).lower()}")
    loader = rig.open(confirm_direction=False).loader
    watch_and_answer(rig, loader)
    loader.retract()
    assert (rig.scope.carriage.highest_z_um, rig.motors_um.z_um) == (0, -145)


@pytest.mark.parametrize(
    ("words", "typed", "shown", "z_um"),
    [
        (["scan"], "away\nyes\n", "standard input has ended", 0),
        (["scan"], "\ncloser\n", "wrong way; change stage.z.invert", 0),
        (["calibrate"], "\n\naway\n", "wrong way; change stage.z.invert", 0),
        (["calibrate"], "\n\n Closer \n", "Put the slide on the stage", -100),
        (["scan", "--loaded"], "", "which way Z runs", 0),
    ],
)
def test_the_commands_ask_before_they_retract(emulate, monkeypatch, capsys, words, typed, shown, z_um):
    rig = emulate("28byj")
    rig.open(confirm_direction=False).close()
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    assert main([*words, "--config", str(rig.path)]) != 0
    assert shown in capsys.readouterr().err
    assert rig.motors_um.z_um == z_um
