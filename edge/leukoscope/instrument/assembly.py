"""One opened microscope: its parts, its calibration and its slide."""

from collections.abc import Callable
from typing import NamedTuple, Self

from leukoscope.config.rig import Config
from leukoscope.errors import MoveCancelledError
from leukoscope.hardware.protocols import Exposure, Position
from leukoscope.instrument.calibration_file import Calibration, needed_calibration
from leukoscope.instrument.parts import Parts
from leukoscope.scan.cancel import Cancel
from leukoscope.scan.microscope import Geometry, Microscope, unchanged
from leukoscope.vision.image import Image
from leukoscope.vision.sharpness import sharpness

_TYPICAL_PIXEL_UM = 8.4
"""A pixel's size times the magnification on a typical build: enough for a focus readout, and no more."""


class View(NamedTuple):
    """What the operator focuses by."""

    frame: Image
    sharpness: float
    position: Position | None


class Instrument:
    """Opening it moves nothing. After a fault of the hardware, close it and open another."""

    def __init__(self, config: Config, calibration: Calibration | None) -> None:
        """Without a calibration, a real instrument is good only for measuring one."""
        self.config = config
        self._parts = Parts(config, calibration.exposure if calibration else Exposure())
        self.simulation = self._parts.simulation
        self.clock = self._parts.clock
        self._lit = False
        self.geometry, self.correct = self._optics(calibration)
        try:
            self.loader = self._parts.loader
            self.stage = self.loader.stage if self.loader else None
            self._light = self._parts.light
            self.camera = self._parts.camera
        except BaseException:
            self._parts.close()
            raise

    def light_up(self) -> None:
        """Switch the lamp on, and let it settle."""
        if not self._lit:
            self._light.set_brightness(self.config.light.brightness)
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
            self.camera, self.stage, self.clock, limits, self.geometry, self.correct, self._parts.xy_um_per_s
        )

    def rest(self) -> None:
        """Switch the lamp off and let the motors cool."""
        self._lit = False
        self._light.set_brightness(0)
        if self.stage:
            self._parts.cool(self.stage)

    def close(self) -> None:
        """Stop, switch off, and release the hardware."""
        self._parts.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _optics(self, calibration: Calibration | None) -> tuple[Geometry, Callable[[Image], Image]]:
        ideal = self.simulation.for_scan() if self.simulation else None
        settle_s = ideal.geometry.settle_s if ideal else getattr(self.config.stage, "settle_s", 0.0)
        if calibration:
            return Geometry(
                calibration.camera_to_stage, calibration.backlash, settle_s
            ), calibration.flat_field()
        if ideal:
            return ideal.geometry, ideal.correct
        return Geometry.aligned(
            _TYPICAL_PIXEL_UM / self.config.optics.magnification, settle_s=settle_s
        ), unchanged


def open_instrument(config: Config) -> Instrument:
    """The instrument with its stored calibration."""
    return Instrument(config, needed_calibration(config))
