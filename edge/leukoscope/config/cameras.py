"""The rig file's `[camera]`, `[light]` and `[optics]` tables."""

from typing import Annotated, Literal

from pydantic import Field

from leukoscope.config.section import ConfigPath, Section
from leukoscope.config.stages import Pin

GREEN_UM = 0.55

Pixels = Annotated[int, Field(ge=64, le=5000)]


class SimulatedCameraSettings(Section):
    """The virtual microscope's camera."""

    driver: Literal["simulated"]


class PiCameraSettings(Section):
    """A Raspberry Pi camera module."""

    driver: Literal["picamera2"]
    number: int = Field(default=0, ge=0)
    size_px: tuple[Pixels, Pixels]
    sensor_size_px: tuple[Pixels, Pixels] | None = None
    bit_depth: Literal[8, 10, 12] = 10
    tuning_file: ConfigPath | None = None
    timeout_s: float = Field(default=3.0, gt=0, le=30)


class UsbCameraSettings(Section):
    """A USB Video Class camera."""

    driver: Literal["usb"]
    device: ConfigPath
    size_px: tuple[Pixels, Pixels]
    pixel_format: Literal["MJPG", "YUYV"] = "MJPG"
    latency_frames: int = Field(default=2, ge=1, le=20)
    timeout_s: float = Field(default=5.0, gt=0, le=30)


CameraSettings = Annotated[
    SimulatedCameraSettings | PiCameraSettings | UsbCameraSettings, Field(discriminator="driver")
]


class _LightSettings(Section):
    brightness: float = Field(default=1.0, gt=0, le=1)
    warm_up_s: float = Field(default=0.2, ge=0, le=10)


class PlainLightSettings(_LightSettings):
    """A lamp with its own switch, or the one on the Sangaboard's constant-current output."""

    driver: Literal["external", "sangaboard"] = "external"


class GpioLightSettings(_LightSettings):
    """An LED dimmed by pulses on a GPIO pin."""

    driver: Literal["gpio"]
    pin: Pin
    frequency_hz: int = Field(default=5000, ge=100, le=10_000)


LightSettings = Annotated[PlainLightSettings | GpioLightSettings, Field(discriminator="driver")]


class Optics(Section):
    """The objective, as engraved on its barrel."""

    magnification: int = Field(default=40, ge=1, le=200)
    numerical_aperture: float = Field(default=0.65, ge=0.25, le=1.5)
    um_per_px: float | None = Field(default=None, ge=0.01, le=2.0)

    @property
    def depth_of_field_um(self) -> float:
        """How far to either side of focus a field is still sharp: three quarters of λn / NA²."""
        refractive_index = 1.515 if self.numerical_aperture > 0.95 else 1.0
        return round(0.75 * GREEN_UM * refractive_index / self.numerical_aperture**2, 1)
