"""Opening the drivers that a rig file names. None ever stands in for another."""

import math
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cached_property

from leukoscope.config.rig import Config
from leukoscope.config.stages import LimitSettings
from leukoscope.errors import ConfigError, HardwareError
from leukoscope.hardware.clock import SystemClock
from leukoscope.hardware.direction import ZDirection
from leukoscope.hardware.gpio_motors import GpioMotors
from leukoscope.hardware.gpio_pins import GpioLight, pin_factory
from leukoscope.hardware.grbl import Grbl
from leukoscope.hardware.loading import SlideLoader, travel_of
from leukoscope.hardware.pi_camera import PiCamera
from leukoscope.hardware.protocols import Camera, Exposure, Light, Stage
from leukoscope.hardware.sangaboard import Sangaboard, SangaboardLight
from leukoscope.hardware.stepper_stage import Motors, StepperStage
from leukoscope.hardware.usb_camera import UsbCamera
from leukoscope.instrument.assembly import Instrument
from leukoscope.instrument.calibration.file import Calibration
from leukoscope.scan.microscope import Geometry, unchanged
from leukoscope.vision.image import Image

_TYPICAL_PIXEL_UM = 8.4
"""A pixel's size times the magnification on a typical build: enough for a focus readout, and no more."""


class ExternalLight:
    """A lamp that has its own switch."""

    def set_brightness(self, fraction: float) -> None:
        """It stays as the operator set it."""

    def close(self) -> None:
        """There is nothing to release."""


class RealInstrument(Instrument):
    """A microscope of real parts."""

    def __init__(self, config: Config, calibration: Calibration | None) -> None:
        super().__init__(config, calibration, SystemClock())
        self._exposure = calibration.exposure if calibration else Exposure()

    @cached_property
    def camera(self) -> Camera:
        settings = self.config.camera
        if settings.driver == "picamera2":
            return self._opened.enter_context(closing(PiCamera(settings, self._exposure)))
        assert settings.driver == "usb"
        return self._opened.enter_context(closing(UsbCamera(settings, self._exposure)))

    @cached_property
    def loader(self) -> SlideLoader | None:
        config = self.config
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
        settings = self.config.light
        if settings.driver == "gpio":
            return self._opened.enter_context(
                closing(GpioLight(settings, pin_factory(self.config.gpio_chip)))
            )
        if settings.driver == "sangaboard":
            assert self.loader
            assert isinstance(self._motors, Sangaboard)
            return self._opened.enter_context(closing(SangaboardLight(self._motors)))
        return ExternalLight()

    @property
    def xy_um_per_s(self) -> float:
        return self._motors.xy_um_per_s if self._motors else math.inf

    def _uncalibrated_optics(self) -> tuple[Geometry, Callable[[Image], Image]]:
        um_per_px = _TYPICAL_PIXEL_UM / self.config.optics.magnification
        return Geometry.aligned(um_per_px, settle_s=getattr(self.config.stage, "settle_s", 0.0)), unchanged

    def _cool_before_closing(self, stage: Stage) -> None:
        # A board holds its motors after its port closes. One that has failed has been reported already.
        with suppress(HardwareError):
            self._cool(stage)

    @cached_property
    def _motors(self) -> Motors | None:
        settings = self.config.stage
        if settings.driver == "gpio":
            return GpioMotors(settings, pin_factory(self.config.gpio_chip), self.clock)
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
