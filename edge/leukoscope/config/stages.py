"""The rig file's `[stage]`, `[limits]` and `[loading]` tables."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from leukoscope.config.section import ConfigPath, Section

MAX_STEPS_PER_S = 1000
"""What Python can time on a Pi, and what a 28BYJ-48 can follow."""

Pin = Annotated[int, Field(ge=2, le=27)]
"""A GPIO number (BCM), not a position on the header."""

StepSize = Annotated[float, Field(ge=0.001, le=50)]


class ManualStageSettings(Section):
    """The operator moves the slide."""

    driver: Literal["manual"]


class SimulatedStageSettings(Section):
    """The virtual microscope's stage."""

    driver: Literal["simulated"]


class MotorisedSettings(Section):
    """What every real stage with motors has."""

    settle_s: float = Field(default=0.3, ge=0, le=5)
    release_when_idle: bool = True


class SangaboardSettings(MotorisedSettings):
    """The OpenFlexure motor board."""

    driver: Literal["sangaboard"]
    port: ConfigPath
    um_per_step: tuple[StepSize, StepSize, StepSize] = (0.08, 0.08, 0.062)
    invert_z: bool = False
    steps_per_s: int = Field(default=MAX_STEPS_PER_S, ge=50, le=MAX_STEPS_PER_S)
    timeout_s: float = Field(default=2.0, gt=0, le=30)


class GrblSettings(MotorisedSettings):
    """A board that runs GRBL 1.1. Step sizes, speeds and homing are the board's own settings."""

    driver: Literal["grbl"]
    port: ConfigPath
    timeout_s: float = Field(default=2.0, gt=0, le=30)


class GpioAxis(Section):
    """One motor: a step/dir driver, or the four coils of a 28BYJ-48."""

    step_pin: Pin | None = None
    dir_pin: Pin | None = None
    coil_pins: tuple[Pin, Pin, Pin, Pin] | None = None
    um_per_step: StepSize
    invert: bool = False
    endstop_pin: Pin | None = None
    travel_um: float | None = Field(default=None, gt=0, le=500_000)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        given = (self.step_pin is not None, self.dir_pin is not None, self.coil_pins is not None)
        if given not in {(True, True, False), (False, False, True)}:
            raise ValueError("give either step_pin and dir_pin, or coil_pins")
        if self.endstop_pin is not None and self.travel_um is None:
            raise ValueError("an axis with an endstop_pin needs travel_um, which bounds the search for it")
        return self


class GpioStageSettings(MotorisedSettings):
    """Three stepper motors driven from the Pi's header."""

    driver: Literal["gpio"]
    x: GpioAxis
    y: GpioAxis
    z: GpioAxis
    enable_pin: Pin | None = None
    steps_per_s: int = Field(default=800, ge=50, le=MAX_STEPS_PER_S)
    steps_per_s2: int = Field(default=8000, ge=500, le=1_000_000)
    pull_off_um: float = Field(default=500, gt=0, le=5000)

    @property
    def axes(self) -> tuple[GpioAxis, GpioAxis, GpioAxis]:
        """X, Y and Z."""
        return self.x, self.y, self.z

    @property
    def pins(self) -> list[int]:
        """Every pin that the stage takes."""
        pins = [self.enable_pin]
        for axis in self.axes:
            pins += [axis.step_pin, axis.dir_pin, axis.endstop_pin, *(axis.coil_pins or ())]
        return [pin for pin in pins if pin is not None]

    @model_validator(mode="after")
    def _endstops_all_or_none(self) -> Self:
        # The limits would otherwise change their meaning when one endstop is left out.
        if len({axis.endstop_pin is None for axis in self.axes}) > 1:
            raise ValueError("give an endstop_pin to all three axes, or to none")
        return self


StageSettings = Annotated[
    ManualStageSettings | SimulatedStageSettings | SangaboardSettings | GrblSettings | GpioStageSettings,
    Field(discriminator="driver"),
]


def _ascending(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] >= span[1]:
        raise ValueError("write [low, high], with low less than high")
    return span


Span = Annotated[tuple[float, float], AfterValidator(_ascending)]


class LimitSettings(Section):
    """The soft limits: from home if the stage can home, otherwise from the confirmed origin."""

    x_um: Span
    y_um: Span
    z_um: Span


class LoadingSettings(Section):
    """How far the objective backs away while a slide is changed."""

    retract_um: float = Field(default=500, gt=0, le=50_000)
    stop_short_um: float = Field(default=20, ge=0, le=50_000)
