"""Reaching the Pi's header through lgpio, and an LED on it."""

import contextlib
import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from leukoscope.config.cameras import GpioLightSettings
from leukoscope.errors import HardwareError
from leukoscope.hardware.libraries import load_library

DEVICES = Path("/dev")

PinFactory = Any
"""A gpiozero pin factory; the package has no types."""


@functools.cache
def pin_factory(chip: int | None) -> PinFactory:
    """lgpio's factory on the header's chip; gpiozero's own choice would fall back with a mere warning.

    It is made once and never closed, because gpiozero's factories share their pins.
    """
    # Importing lgpio makes a pipe in the working directory, which a service or its user may not write to.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        lgpio = load_library("lgpio")
    if not hasattr(lgpio, "gpiochip_open"):
        raise HardwareError(
            "lgpio is an empty stub; `pip uninstall lgpio`, and `sudo apt install python3-lgpio`"
        )
    chip = _header_chip(lgpio) if chip is None else chip
    too_old = "this gpiozero may ignore the choice of chip: `pip install -U 'gpiozero>=2.0.1.post3'`"
    try:
        factory = load_library("gpiozero.pins.lgpio").LGPIOFactory(chip=chip)
    except (lgpio.error, load_library("gpiozero").GPIOZeroError) as error:
        raise HardwareError(f"cannot open gpiochip{chip}: {error}; check gpio_chip, or {too_old}") from error
    if factory.chip != chip:
        factory.close()
        raise HardwareError(f"gpiozero opened gpiochip{factory.chip}, not gpiochip{chip}; {too_old}")
    return factory


def _header_chip(lgpio: Any) -> int:
    """The chip's number has changed between kernels, but its label has not."""
    seen = []
    for device in sorted(DEVICES.glob("gpiochip[0-9]*")):
        number = int(device.name.removeprefix("gpiochip"))
        try:
            handle = lgpio.gpiochip_open(number)
        except lgpio.error:
            seen.append(f"{device.name} cannot be opened")
            continue
        label = lgpio.gpio_get_chip_info(handle)[3]
        lgpio.gpiochip_close(handle)
        if label.startswith("pinctrl-"):
            return number
        seen.append(f"{device.name} is {label}")
    raise HardwareError(
        f"no GPIO chip is labelled as the Pi's header ({', '.join(seen) or 'there is none'}); "
        "add this user to the gpio group, or set gpio_chip"
    )


@contextlib.contextmanager
def claiming_pins() -> Iterator[Any]:
    """Give gpiozero, and report a pin that cannot be had."""
    gpiozero = load_library("gpiozero")
    try:
        yield gpiozero
    except Exception as error:
        # gpiozero lets lgpio's own errors through.
        raise HardwareError(
            f"cannot claim a GPIO pin: {error}; is the leukoscope service running?"
        ) from error


class GpioLight:
    """An LED behind a transistor, dimmed by pulse width. At full brightness it does not flicker."""

    def __init__(self, settings: GpioLightSettings, factory: PinFactory) -> None:
        with claiming_pins() as gpiozero:
            self._led = gpiozero.PWMLED(settings.pin, frequency=settings.frequency_hz, pin_factory=factory)

    def set_brightness(self, fraction: float) -> None:
        self._led.value = fraction

    def close(self) -> None:
        if not self._led.closed:
            self._led.off()
            self._led.close()
