"""The calibration file."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, ValidationError, model_validator

from leukoscope.config.rig import Config
from leukoscope.config.section import Section
from leukoscope.durable import write_durably
from leukoscope.errors import ConfigError, LeukoscopeError
from leukoscope.hardware.protocols import Exposure, Position
from leukoscope.hardware.tuning import read_tuning, without_adaptation
from leukoscope.scan.microscope import Pace
from leukoscope.vision.flatfield import GRID, FlatField

Level = Annotated[float, Field(ge=0, le=255)]

_AXIS_KEYS = {"um_per_step", "invert"}
_KEYS_THAT_MATTER: dict[str, Any] = {
    "optics": {"magnification", "numerical_aperture", "um_per_px"},
    "camera": {"driver", "number", "size_px", "sensor_size_px", "bit_depth", "tuning_file", "pixel_format"},
    "light": {"driver", "brightness"},
    "stage": {"driver": True, "um_per_step": True, "x": _AXIS_KEYS, "y": _AXIS_KEYS, "z": _AXIS_KEYS},
}


class CalibrationError(LeukoscopeError):
    """A measurement failed, or showed a microscope that cannot give a sound count."""


class Calibration(Section):
    """All that `leukoscope calibrate` measured, and the settings under which it holds."""

    version: Literal[1, 2, 3] = 3
    """Version 1 has neither `exposure.controls` nor the camera's `tuning`. Versions 1 and 2 have no `pace`."""
    measured_at: datetime
    rig: dict[str, dict[str, Any]]
    exposure: Exposure
    size_px: tuple[int, int]
    usable_share: float = Field(gt=0, le=1)
    camera_to_stage: tuple[tuple[float, float], tuple[float, float]]
    backlash: Position
    saturation: list[list[Annotated[float, Field(gt=0, le=1)]]]
    glass: list[list[tuple[Level, Level, Level]]]
    pace: Pace | None = None
    """Set if frames taken in motion were as good as still ones."""
    why_no_pace: str = "this calibration did not try it"

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if np.shape(self.saturation) != GRID[::-1] or np.shape(self.glass)[:2] != GRID[::-1]:
            raise ValueError("a grid has the wrong size")
        if abs(np.linalg.det(self.camera_to_stage)) < 1e-6:
            raise ValueError("the matrix is singular")
        if (pace := self.pace) and not (
            0 < pace.um_per_s < 1e5
            and abs(pace.lag_s) < 1
            and abs(pace.stretch) < 0.2
            and 0.5 < pace.detail_share <= 1
        ):
            raise ValueError("the pace is out of range")
        return self

    def flat_field(self) -> FlatField:
        """The correction for this camera's frames."""
        return FlatField(self.size_px, np.array(self.glass), np.array(self.saturation), self.usable_share)


def rig_settings(config: Config) -> dict[str, dict[str, Any]]:
    """The settings whose change makes a calibration wrong."""
    simulator = {"simulator": {"rig"}} if config.simulated else {}
    settings = config.model_dump(mode="json", include=_KEYS_THAT_MATTER | simulator)
    if config.camera.driver == "picamera2":
        own = read_tuning(config.camera.tuning_file) if config.camera.tuning_file else None
        if own is None or without_adaptation(own) != own:
            settings["camera"]["tuning"] = "steadied"
    return settings


def calibration_path(config: Config) -> Path:
    """One file for each objective; the virtual microscope never overwrites a real one's."""
    name = config.simulator.rig if config.simulated else f"{config.optics.magnification}x"
    return config.state_dir / f"calibration-{name}.json"


def load_calibration(config: Config) -> Calibration:
    """The stored calibration, if it was made with these settings."""
    path = calibration_path(config)
    try:
        calibration = Calibration.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        raise ConfigError(f"{path} does not exist; run `leukoscope calibrate`") from None
    except ValidationError:
        raise ConfigError(f"{path} is damaged or of another version; run `leukoscope calibrate`") from None
    for table, settings in rig_settings(config).items():
        for key, value in settings.items():
            if calibration.rig.get(table, {}).get(key) != value:
                changed = "the camera's tuning" if key == "tuning" else f"{table}.{key}"
                raise ConfigError(f"{changed} has changed since {path} was made; run `leukoscope calibrate`")
    return calibration


def needed_calibration(config: Config) -> Calibration | None:
    """The same, except that the virtual microscope, whose optics are known, may do without."""
    known = config.simulated and not calibration_path(config).exists()
    return None if known else load_calibration(config)


def save_calibration(config: Config, calibration: Calibration) -> Path:
    """Store it where `load_calibration` looks, and keep the one that it replaces beside it."""
    path = calibration_path(config)
    if path.exists():
        write_durably(path.with_suffix(".previous.json"), path.read_bytes())
    write_durably(path, calibration.model_dump_json().encode())
    return path
