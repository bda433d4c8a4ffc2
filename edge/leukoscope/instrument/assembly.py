"""One microscope: its parts, its calibration and its slide."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

from leukoscope.config.rig import Config
from leukoscope.config.stages import MotorisedSettings
from leukoscope.errors import MoveCancelledError
from leukoscope.hardware.loading import SlideLoader
from leukoscope.hardware.protocols import Camera, Clock, Light, Position, Stage
from leukoscope.hardware.safe_stage import SafeStage
from leukoscope.instrument.calibration.file import Calibration, needed_calibration
from leukoscope.scan.cancel import Cancel
from leukoscope.scan.microscope import Geometry, Microscope
from leukoscope.vision.image import Image
from leukoscope.vision.sharpness import sharpness

if TYPE_CHECKING:
    from leukoscope.instrument.calibration.procedure import Operator


class View(NamedTuple):
    """What the operator focuses by."""

    frame: Image
    sharpness: float
    position: Position | None


class Instrument(ABC):
    """Each part opens when first used, so that one can be tried while another is broken. Opening moves nothing.

    After a fault of the hardware, close it and assemble another.
    """

    def __init__(self, config: Config, calibration: Calibration | None, clock: Clock) -> None:
        self.config, self.clock = config, clock
        self._opened = ExitStack()
        self._lit = False
        self._pace = calibration.pace if calibration else None
        self.geometry, self.correct = self._uncalibrated_optics()
        if calibration:
            self.geometry = Geometry(
                calibration.camera_to_stage, calibration.backlash, self.geometry.settle_s
            )
            self.correct = calibration.flat_field()

    @cached_property
    @abstractmethod
    def camera(self) -> Camera:
        """The camera, locked to the calibrated exposure."""

    @cached_property
    @abstractmethod
    def loader(self) -> SlideLoader | None:
        """The stage, behind its limits; None for a manual one."""

    @cached_property
    @abstractmethod
    def light(self) -> Light:
        """The lamp."""

    @property
    @abstractmethod
    def xy_um_per_s(self) -> float:
        """The stage's speed, by which a scan first guesses its length."""

    @abstractmethod
    def _uncalibrated_optics(self) -> tuple[Geometry, Callable[[Image], Image]]:
        """The best that is known without a calibration."""

    @property
    def stage(self) -> SafeStage | None:
        """None for a manual one."""
        return self.loader.stage if self.loader else None

    @property
    def awaits_a_slide(self) -> bool:
        """Whether a scan from the terminal begins with the steps of loading."""
        return self.loader is not None

    def operator(self, person: "Operator") -> "Operator":
        """Whoever handles the slide during a calibration."""
        return person

    def open(self) -> Self:
        """Open every part, or none."""
        try:
            _ = self.loader, self.light, self.camera
        except BaseException:
            self.close()
            raise
        return self

    def light_up(self) -> None:
        """Switch the lamp on, and let it settle."""
        if not self._lit:
            self.light.set_brightness(self.config.light.brightness)
            self.clock.sleep(self.config.light.warm_up_s)
            self._lit = True

    def view(self) -> View:
        """A corrected frame of what is under the objective now."""
        self.light_up()
        frame = self.correct(self.camera.capture())
        position = self.stage.position() if self.stage else None
        return View(frame, sharpness(frame, self.geometry.um_per_px), position)

    def check_ready(self) -> None:
        """Raise NotReadyError if a scan would be refused. Nothing moves."""
        if self.loader:
            self.loader.check_ready()

    def begin_scan(self, cancel: Cancel | None = None) -> Microscope:
        """Light the lamp, home if need be, and go to the confirmed origin."""
        self.check_ready()
        self.light_up()
        cancel = cancel or Cancel()
        with cancel.halting(self.stage):
            if cancel.reason:
                raise MoveCancelledError(cancel.reason)
            if self.loader:
                self.loader.go_to_origin()
        limits = self.stage.limits if self.stage else None
        return Microscope(
            self.camera,
            self.stage,
            self.clock,
            limits,
            self.geometry,
            self.correct,
            self.xy_um_per_s,
            self._pace,
        )

    def rest(self) -> None:
        """Switch the lamp off and let the motors cool."""
        self._lit = False
        self.light.set_brightness(0)
        if self.stage:
            self._cool(self.stage)

    def close(self) -> None:
        """Stop, switch off, and release the hardware."""
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _cool(self, stage: Stage) -> None:
        """Stop the motors, and switch them off unless the rig file says otherwise."""
        settings = self.config.stage
        stage.stop()
        if not isinstance(settings, MotorisedSettings) or settings.release_when_idle:
            stage.release()


def assemble(config: Config, calibration: Calibration | None) -> Instrument:
    """The instrument of a rig file, with no part open. Without a calibration, a real one can only measure one."""
    if config.simulated:
        from leukoscope.instrument.simulated import SimulatedInstrument

        return SimulatedInstrument(config, calibration)
    from leukoscope.instrument.drivers import RealInstrument

    return RealInstrument(config, calibration)


def open_instrument(config: Config) -> Instrument:
    """The instrument, open, with its stored calibration."""
    return assemble(config, needed_calibration(config)).open()
