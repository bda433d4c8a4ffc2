"""The checks that open things: the model, the hardware and the broker."""

from contextlib import ExitStack, closing
from functools import cached_property

from leukoscope.config.broker import BrokerError
from leukoscope.config.rig import Config
from leukoscope.config.service import MqttSection
from leukoscope.errors import HardwareError, ModelError
from leukoscope.instrument.assembly import Instrument, assemble
from leukoscope.instrument.calibration.file import Calibration, needed_calibration
from leukoscope.instrument.calibration.light import DARKEST_LEVEL
from leukoscope.instrument.calibration.summary import summarise
from leukoscope.model.classifier import Model, load_model
from leukoscope.service.deploy.models import InstalledModels
from leukoscope.service.mqtt.connection import Connection
from leukoscope.vision.patch import background_colour


def model_in_use(config: Config | None) -> Model:
    """The model that a scan would use. Loading runs its self-test."""
    return InstalledModels(config.state_dir, config.model).current() if config else load_model()


def check_model(config: Config | None) -> str:
    """The model's identity."""
    try:
        return "{id} ({recipe})".format(**model_in_use(config).identity)
    except ModelError as error:
        raise ModelError(f"{error}; copy or deploy the model again") from None


def check_broker(settings: MqttSection) -> str:
    """Connect and leave, under a client id of our own so that the service keeps its connection."""
    with closing(Connection(settings.broker())) as connection:
        try:
            connection.open()
        except BrokerError as error:
            raise BrokerError(
                f"{error}; check that it runs, and the address and password in [mqtt]"
            ) from None
        return f"{connection.broker} accepts this device"


class Trial(ExitStack):
    """The parts of a rig, tried one by one and closed together."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self._config = config
        self._calibration: Calibration | None = None

    @cached_property
    def _instrument(self) -> Instrument:
        return self.enter_context(assemble(self._config, self._calibration))

    def calibration(self) -> str:
        """Its scale and date."""
        self._calibration = calibration = needed_calibration(self._config)
        if not calibration:
            return "the virtual microscope needs none"
        return f"{summarise(calibration)['um_per_px']} µm/px, measured on {calibration.measured_at:%Y-%m-%d}"

    def stage(self) -> str:
        """Whether it answers, and may be moved."""
        driver, loader = self._config.stage.driver, self._instrument.loader
        if not loader:
            return "manual: the operator moves the slide"
        state = "pins are free" if driver == "gpio" else "answers"
        if not loader.direction_confirmed:
            raise HardwareError(
                f"{driver} {state}, but the direction of Z is not confirmed yet; run `leukoscope calibrate`"
            )
        return f"{driver} {state}; it {'homes on endstops' if loader.can_home else 'has no endstops'}"

    def light(self) -> str:
        """Switch it on, for the camera's sake too."""
        settings = self._config.light
        self._instrument.light.set_brightness(settings.brightness)
        self._instrument.clock.sleep(settings.warm_up_s)
        return "not switched by Leukoscope" if settings.driver == "external" else f"{settings.driver} is on"

    def camera(self) -> str:
        """Take a frame. Its brightness means something only at a calibrated exposure."""
        frame = self._instrument.camera.capture()
        level = float(background_colour(frame).max())
        if self._calibration and level < DARKEST_LEVEL:
            raise HardwareError("the picture is dark; check the lamp, and that nothing blocks the light")
        return (
            f"{self._config.camera.driver}: {frame.shape[1]} × {frame.shape[0]} px, level {level:.0f} of 255"
        )
