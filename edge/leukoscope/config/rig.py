"""The rig file as a whole."""

import dataclasses
import os
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PrivateAttr, ValidationInfo, field_validator, model_validator

from leukoscope.config.cameras import CameraSettings, LightSettings, Optics, PlainLightSettings
from leukoscope.config.lis import LisSection
from leukoscope.config.report import ReportSection
from leukoscope.config.scan import ScanSettings
from leukoscope.config.section import ConfigPath, Section, refuse_unknown_keys
from leukoscope.config.service import DeploySection, MqttSection, ServiceSection, StoreSection
from leukoscope.config.stages import LimitSettings, LoadingSettings, StageSettings
from leukoscope.config.web import WebSection

CONFIG_VERSION = 1


class SimulatorSettings(Section):
    """The virtual microscope and its smear."""

    rig: Literal["leadscrew", "flexure", "small"] = "leadscrew"
    seed: int = Field(default=0, ge=0, lt=2**32)
    cells: ConfigPath | None = None
    white_cells_per_mm2: float = Field(default=15, ge=0, le=1000)
    homes: bool = True
    real_time: bool = False


def _default_state_dir() -> Path:
    return Path(os.environ.get("STATE_DIRECTORY") or Path.home() / ".local/state/leukoscope")


class Config(Section):
    """One microscope: its parts, its limits, and how it scans and reports."""

    version: Literal[1]
    state_dir: ConfigPath = Field(default_factory=_default_state_dir)
    model: ConfigPath | None = None
    gpio_chip: int | None = Field(default=None, ge=0)
    optics: Optics = Optics()
    camera: CameraSettings
    stage: StageSettings
    light: LightSettings = PlainLightSettings()
    limits: LimitSettings | None = None
    loading: LoadingSettings = LoadingSettings()
    scan: ScanSettings = Field(default_factory=dict, validate_default=True)
    simulator: SimulatorSettings = SimulatorSettings()
    service: ServiceSection = ServiceSection()
    store: StoreSection = StoreSection()
    mqtt: MqttSection | None = None
    lis: LisSection | None = None
    deploy: DeploySection = DeploySection()
    web: WebSection = WebSection()
    report: ReportSection = ReportSection()

    _file: Path | None = PrivateAttr(default=None)

    def model_post_init(self, context: Any, /) -> None:
        self._file = (context or {}).get("file")

    @property
    def file(self) -> Path | None:
        """The rig file that this was read from."""
        return self._file

    @property
    def simulated(self) -> bool:
        """Whether this is the virtual microscope, which all that it makes must say."""
        return self.stage.driver == "simulated"

    @property
    def pins(self) -> list[int]:
        """Every GPIO pin that the stage and the light take."""
        pins = self.stage.pins if self.stage.driver == "gpio" else []
        return [*pins, self.light.pin] if self.light.driver == "gpio" else pins

    @property
    def uses_gpio(self) -> bool:
        """Whether anything is wired to the header, the start button included."""
        return bool(self.pins) or self.service.button_pin is not None

    @field_validator("scan", mode="before")
    @classmethod
    def _scan_follows_optics(cls, table: Any, info: ValidationInfo) -> Any:
        refuse_unknown_keys(table, [field.name for field in dataclasses.fields(ScanSettings)])
        if isinstance(table, dict) and "optics" in info.data:
            return {"depth_of_field_um": info.data["optics"].depth_of_field_um, **table}
        return table

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.simulated != (self.camera.driver == "simulated") or (self.simulated and self.pins):
            raise ValueError("simulated and real parts cannot be mixed in one rig")
        if self.light.driver == "sangaboard" and self.stage.driver != "sangaboard":
            raise ValueError('light.driver = "sangaboard" needs stage.driver = "sangaboard"')
        if self.limits is None and self.stage.driver not in {"simulated", "manual"}:
            raise ValueError("a motorised stage needs a [limits] table with x_um, y_um and z_um")
        for pin in self.pins:
            if [*self.pins, self.service.button_pin].count(pin) > 1 or pin == self.service.button_pin:
                raise ValueError(f"GPIO pin {pin} is used twice")
        return self
