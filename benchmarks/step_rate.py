"""The step rate that the GPIO driver sustains on this machine, on mock pins: idle, and during analysis."""

import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
from gpiozero.pins.mock import MockFactory

from leukoscope.config.file import load_config
from leukoscope.hardware.clock import SystemClock
from leukoscope.hardware.gpio_motors import GpioMotors
from leukoscope.hardware.stepper_stage import StepperStage
from leukoscope.simulator.rigs import LEADSCREW
from leukoscope.simulator.smear import Smear
from leukoscope.simulator.virtual import VirtualMicroscope
from leukoscope.vision.locate import locate_cells

PROFILE = Path(__file__).parents[1] / "firmware_config/gpio-steppers.toml"
STEPS, RAMP_STEPS = 3000, 100


def step_gaps_s(work: Callable[[], object]) -> np.ndarray:
    """Between the steps of one move at full speed, while the main thread does this work."""
    settings, pins = load_config(PROFILE).stage, MockFactory()
    with closing(StepperStage(GpioMotors(settings, pins, SystemClock()))) as stage:
        stage.begin_move([stage.position()._replace(x_um=STEPS * settings.x.um_per_step)])
        while stage.is_moving():
            work()
        stage.wait()
        changes = pins.pin(settings.x.step_pin).states
        rises_s = np.cumsum([change.timestamp for change in changes])[[bool(c.state) for c in changes]]
    return np.diff(rises_s)[RAMP_STEPS:-RAMP_STEPS]


def main() -> None:
    frame = VirtualMicroscope(LEADSCREW, Smear(seed=0, white_cells_per_mm2=40)).render()
    loads = {"idle": lambda: time.sleep(0.1), "analysing": lambda: locate_cells(frame, LEADSCREW.um_per_px)}
    print(f"{load_config(PROFILE).stage.steps_per_s} steps/s asked, on mock pins\n")
    print("| Host | Steps/s | Shortest gap, ms | Longest, ms |\n|---|---|---|---|")
    for name, work in loads.items():
        gaps_ms = 1000 * step_gaps_s(work)
        print(f"| {name} | {1000 / gaps_ms.mean():.0f} | {gaps_ms.min():.2f} | {gaps_ms.max():.1f} |")


if __name__ == "__main__":
    main()
