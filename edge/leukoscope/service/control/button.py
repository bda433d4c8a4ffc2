"""A push button between a GPIO pin and ground, which starts a scan."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from leukoscope.domain.request import ScanRequest
from leukoscope.errors import LeukoscopeError
from leukoscope.hardware.gpio_pins import claiming_pins, pin_factory
from leukoscope.service.control.controller import Controller

log = logging.getLogger(__name__)


@contextmanager
def start_button(pin: int, controller: Controller) -> Iterator[None]:
    """Within this block, a press starts a scan. A button that is already down does not."""

    def on_press() -> None:
        try:
            controller.start(ScanRequest())
        except LeukoscopeError as error:
            log.warning("the button started no scan: %s", error)

    factory = pin_factory(controller.config.gpio_chip)
    with claiming_pins() as gpiozero:
        button = gpiozero.Button(pin, bounce_time=0.05, pin_factory=factory)
    with button:
        button.when_pressed = on_press
        yield
