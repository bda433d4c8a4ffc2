"""Opening the drivers that a rig file names. None ever stands in for another."""

import math
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from typing import TYPE_CHECKING

from leukoscope.config.rig import Config
from leukoscope.config.stages import LimitSettings, MotorisedSettings
from leukoscope.errors import ConfigError, HardwareError
from leukoscope.hardware.clock import SystemClock
from leukoscope.hardware.direction import ZDirection
from leukoscope.hardware.gpio_motors import GpioMotors
from leukoscope.hardware.gpio_pins import GpioLight, pin_factory
from leukoscope.hardware.grbl import Grbl
from leukoscope.hardware.loading import SlideLoader, travel_of
from leukoscope.hardware.pi_camera import PiCamera
from leukoscope.hardware.protocols import Camera, Clock, Exposure, Light, Stage
from leukoscope.hardware.sangaboard import Sangaboard, SangaboardLight
from leukoscope.hardware.stepper_stage import Motors, StepperStage
from leukoscope.hardware.usb_camera import UsbCamera

if TYPE_CHECKING:
    from leukoscope.simulator.virtual import VirtualMicroscope


class ExternalLight:
    """A lamp that has its own switch."""

    def set_brightness(self, fraction: float) -> None:
        """It stays as the operator set it."""

    def close(self) -> None:
        """There is nothing to release."""


class Parts:
    """Each part opens when it is first used, so that one can be tried while another is broken."""

    def __init__(self, config: Config, exposure: Exposure) -> None:
        self._config = config
        self._exposure = exposure
        self._opened = ExitStack()
        self.simulation: VirtualMicroscope | None = None
        if config.simulated:
            from leukoscope.instrument.simulated import open_simulation

            self.simulation = open_simulation(config.simulator)
        self.clock: Clock = self.simulation.clock if self.simulation else SystemClock()

    @cached_property
    def camera(self) -> Camera:
        """The camera, locked to the exposure."""
        settings = self._config.camera
        if settings.driver == "picamera2":
            return self._opened.enter_context(closing(PiCamera(settings, self._exposure)))
        if settings.driver == "usb":
            return self._opened.enter_context(closing(UsbCamera(settings, self._exposure)))
        assert self.simulation
        return self.simulation.camera

    @cached_property
    def loader(self) -> SlideLoader | None:
        """The stage, behind its limits; None for a manual one."""
        config = self._config
        if self.simulation:
            from leukoscope.instrument.simulated import simulated_loader

            return simulated_loader(self.simulation, config)
        if not self._motors or not config.limits:
            return None
        stage = self._opened.enter_context(closing(StepperStage(self._motors)))
        self._opened.callback(self._cool_before_closing, stage)
        homing = stage if self._motors.can_home else None
        _refuse_unsuited_limits(config.limits, homes=self._motors.can_home)
        direction = ZDirection(config.state_dir, config.stage, self._motors.board_settings)
        origin_file = config.state_dir / "origin.json"
        return SlideLoader(stage, homing, travel_of(config.limits), config.loading, origin_file, direction)

    @cached_property
    def light(self) -> Light:
        """The lamp."""
        settings = self._config.light
        if self.simulation:
            return self.simulation.light
        if settings.driver == "gpio":
            return self._opened.enter_context(
                closing(GpioLight(settings, pin_factory(self._config.gpio_chip)))
            )
        if settings.driver == "sangaboard":
            assert self.loader
            assert isinstance(self._motors, Sangaboard)
            return self._opened.enter_context(closing(SangaboardLight(self._motors)))
        return ExternalLight()

    @property
    def xy_um_per_s(self) -> float:
        """The stage's speed, by which a scan first guesses its length."""
        if self.simulation:
            return self.simulation.rig.xy_um_per_s
        return self._motors.xy_um_per_s if self._motors else math.inf

    def cool(self, stage: Stage) -> None:
        """Stop the motors, and switch them off unless the rig file says otherwise."""
        settings = self._config.stage
        stage.stop()
        if not isinstance(settings, MotorisedSettings) or settings.release_when_idle:
            stage.release()

    def close(self) -> None:
        """Close what was opened, the last first."""
        self._opened.close()

    def _cool_before_closing(self, stage: Stage) -> None:
        # A board holds its motors after its port closes. One that has failed has been reported already.
        with suppress(HardwareError):
            self.cool(stage)

    @cached_property
    def _motors(self) -> Motors | None:
        settings = self._config.stage
        if settings.driver == "gpio":
            return GpioMotors(settings, pin_factory(self._config.gpio_chip), self.clock)
        if settings.driver == "sangaboard":
            return Sangaboard(settings)
        if settings.driver == "grbl":
            return Grbl(settings)
        return None


def _refuse_unsuited_limits(limits: LimitSettings, *, homes: bool) -> None:
    """Limits meant to count from home would, counted from focus, let Z run far into the slide."""
    for key, (low, high) in limits:
        if homes and low < 0:
            raise ConfigError(f"this stage homes, so limits.{key} counts from home and cannot start below 0")
        if not homes and not low < 0 < high:
            raise ConfigError(
                f"this stage does not home, so limits.{key} counts from the confirmed focus and must span 0"
            )
