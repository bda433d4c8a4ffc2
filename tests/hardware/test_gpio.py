import itertools
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from emulators.rig import HOME_UM, move
from leukoscope.errors import HardwareError, MoveCancelledError
from leukoscope.hardware import gpio_pins
from leukoscope.hardware.protocols import Position


def gaps_ms(header):
    return 1000 * np.diff([time_s for time_s, _, _ in header.steps])


@pytest.fixture
def homed(emulate):
    rig = emulate("step-dir")
    loader = rig.open().loader
    loader.home()
    rig.header.steps.clear()
    return rig, loader


def test_the_drivers_stay_off_until_the_first_move(emulate):
    rig = emulate("step-dir")
    rig.open()
    assert (rig.header.pin(26).state, rig.header.steps) == (1, [])


def test_homing_retracts_z_before_anything_else_moves(emulate):
    rig = emulate("step-dir")
    rig.open().loader.home()
    axes = [axis for _, axis, _ in rig.header.steps]
    assert axes == sorted(axes, key=[2, 0, 1].index)
    assert rig.scope.carriage.highest_z_um == 0
    assert rig.motors_um == HOME_UM


def test_a_move_ramps_up_and_down_within_its_rate(homed):
    rig, loader = homed
    loader.jog(x_um=600)
    gaps = gaps_ms(rig.header)
    assert gaps.min() == pytest.approx(1.25)
    assert min(gaps[0], gaps[-1]) > 5
    assert (np.diff(gaps[:40]) < 1e-6).all()


def test_a_pause_is_not_made_up_with_a_burst(homed):
    rig, loader = homed
    rig.header.on_move = lambda place_um: rig.clock.sleep(0.05 * (len(rig.header.steps) == 100))
    loader.jog(x_um=600)
    assert gaps_ms(rig.header).max() == pytest.approx(50 + 1.25)
    assert gaps_ms(rig.header).min() == pytest.approx(1.25)


def oversleep(rig, overshoots_s):
    sleep = rig.clock.sleep
    rig.patch.setattr(rig.clock, "sleep", lambda seconds: sleep(max(seconds, 0) + next(overshoots_s)))


def test_the_rate_holds_although_every_sleep_overshoots(homed):
    rig, loader = homed
    oversleep(rig, iter(np.random.default_rng(0).uniform(0.0001, 0.0003, 2000)))
    loader.jog(x_um=2000)
    assert 1000 / gaps_ms(rig.header)[100:-100].mean() == pytest.approx(800, rel=0.002)


def test_no_pattern_of_delays_makes_a_burst(homed):
    rig, loader = homed
    oversleep(rig, iter(np.random.default_rng(0).choice([0, 0, 0.0002, 0.001, 0.005], 2000)))
    loader.jog(x_um=2000)
    for steps in (1, 2, 10):
        spans_ms = np.convolve(gaps_ms(rig.header), np.ones(steps), "valid")
        assert spans_ms.min() >= (steps - 0.25) * 1.25 - 1e-6


def test_a_delay_just_before_a_pulse_makes_no_burst(homed):
    rig, loader = homed
    changed = rig.header.changed

    def late(pin, level):
        rig.clock.sleep(0.003 * (level and len(rig.header.steps) == 100))
        changed(pin, level)

    rig.header.changed = late
    loader.jog(x_um=600)
    assert gaps_ms(rig.header).min() == pytest.approx(1.25)


def test_a_scan_is_planned_with_the_rate_that_a_busy_host_achieves(emulate):
    rig = emulate("28byj")
    instrument = rig.open_confirmed()
    assert instrument.begin_scan().xy_um_per_s == 1600
    oversleep(rig, itertools.repeat(0.002))
    instrument.loader.jog(x_um=4000)
    achieved_um_per_s = 2000 / np.median(gaps_ms(rig.header))
    assert achieved_um_per_s < 900
    assert instrument.begin_scan().xy_um_per_s == pytest.approx(achieved_um_per_s, rel=0.1)


@pytest.mark.parametrize("step_cost_s", [0, 0.01], ids=["idle host", "busy host"])
def test_a_cancel_brakes_within_200_ms(homed, step_cost_s):
    rig, loader = homed

    def each_step(place_um):
        rig.clock.sleep(step_cost_s)
        if len(rig.header.steps) == 200:
            # This is the stage's own thread, which cannot wait for itself to halt.
            with mock.patch("leukoscope.hardware.stepper_stage._HALT_TIMEOUT_S", 0):
                loader.stage.stop()

    rig.header.on_move = each_step
    with pytest.raises(MoveCancelledError):
        loader.jog(x_um=4000)
    assert 0.05 < rig.header.stepped_s - rig.header.steps[199][0] < 0.2
    assert loader.stage.position().x_um == 2 * len(rig.header.steps)


def test_an_endstop_halts_the_move_at_once_and_homing_backs_off_it(homed):
    rig, loader = homed
    loader.jog(x_um=400)
    rig.header.endstops_um[0] = -100
    with pytest.raises(HardwareError, match="X endstop tripped"):
        loader.jog(x_um=-400)
    assert rig.motors_um.x_um == -100
    with pytest.raises(HardwareError, match="X endstop tripped"):
        loader.jog(y_um=10)
    loader.home()
    assert (rig.motors_um.x_um, loader.stage.position()) == (0, (0, 0, 0))


def test_a_cut_z_wire_never_sends_the_objective_towards_the_slide(emulate):
    rig = emulate("step-dir")
    rig.header.cut_wires = {13}
    with pytest.raises(HardwareError, match="Z endstop is open"):
        rig.open().loader.home()
    assert rig.header.steps == []


def test_a_cut_x_wire_is_named(emulate):
    rig = emulate("step-dir")
    rig.header.cut_wires = {5}
    with pytest.raises(HardwareError, match="X endstop stays open"):
        rig.open().loader.home()


def test_the_search_for_an_endstop_is_bounded(emulate):
    rig = emulate("step-dir")
    rig.header.endstops_um[2] = -1e9
    with pytest.raises(HardwareError, match="no Z endstop within 1100 µm"):
        rig.open().loader.home()
    assert rig.motors_um == (0, 0, -1100)


def test_an_axis_can_be_reversed(emulate):
    rig = emulate("28byj")
    rig.edit("um_per_step = 0.5", "um_per_step = 0.5, invert = true")
    move(rig.open().stage, Position(6, -8, 10))
    assert rig.motors_um == (6, -8, -10)


def test_pins_in_use_are_named_and_closing_frees_them(emulate):
    rig = emulate("step-dir", light="gpio")
    first = rig.open()
    with pytest.raises(HardwareError, match=r"cannot claim a GPIO pin.*GPIO26"):
        rig.open()
    first.close()
    assert rig.open().loader.can_home


LGPIO = """
open(".lgd-nfy0", "w").close()
SET_PULL_NONE = BOTH_EDGES = RISING_EDGE = FALLING_EDGE = 0
LABELS = {0: "gpio-brcmstb@107d508500", 4: "gpio-brcmstb@107d517c00", 15: "pinctrl-rp1"}
class error(Exception): pass
def gpiochip_open(chip):
    if chip not in LABELS: raise error("can not open gpiochip")
    return chip
def gpio_get_chip_info(handle): return [0, 54, f"gpiochip{handle}", LABELS[handle]]
def gpiochip_close(handle): pass
"""


@pytest.fixture
def lgpio(tmp_path, monkeypatch):
    """The source of a stand-in lgpio, under gpiozero's real factory."""
    for chip in (0, 4, 15):
        (tmp_path / f"gpiochip{chip}").touch()
    monkeypatch.setattr(gpio_pins, "DEVICES", tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "lgpio.py").write_text(LGPIO)
    yield tmp_path / "lgpio.py"
    gpio_pins.pin_factory.cache_clear()
    for module in ("lgpio", "gpiozero.pins.lgpio"):
        sys.modules.pop(module, None)


def test_the_chip_is_found_by_label_or_by_override(lgpio):
    assert gpio_pins.pin_factory(None).chip == 15
    assert gpio_pins.pin_factory(4).chip == 4


def test_no_other_chip_or_backend_stands_in(lgpio):
    (lgpio.parent / "gpiochip15").unlink()
    with pytest.raises(HardwareError, match=r"gpiochip0 is gpio-brcmstb.*set gpio_chip"):
        gpio_pins.pin_factory(None)
    with pytest.raises(HardwareError, match="cannot open gpiochip9"):
        gpio_pins.pin_factory(9)


def test_a_gpiozero_that_ignores_the_chip_is_refused(lgpio):
    gpio_pins.pin_factory(0)
    with (
        mock.patch("gpiozero.pins.lgpio.LGPIOFactory.chip", 4),
        pytest.raises(HardwareError, match="opened gpiochip4, not gpiochip15"),
    ):
        gpio_pins.pin_factory(None)


def test_lgpio_makes_its_pipe_outside_the_working_directory(lgpio, tmp_path, monkeypatch):
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    gpio_pins.pin_factory(None)
    assert (Path.cwd().name, list(Path.cwd().iterdir())) == ("cwd", [])


def test_a_missing_pipe_is_explained(lgpio):
    lgpio.write_text("open('.lgd-nfy-3', 'rb')")
    with pytest.raises(HardwareError, match=r"\.lgd-nfy-3.*working directory"):
        gpio_pins.pin_factory(None)


def test_an_empty_lgpio_is_explained(lgpio):
    lgpio.write_text("")
    with pytest.raises(HardwareError, match=r"empty stub.*apt install python3-lgpio"):
        gpio_pins.pin_factory(None)
