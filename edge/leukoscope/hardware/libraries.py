"""Importing the libraries that only a device has, with the real error and its remedy if that fails."""

import importlib
from typing import Any

from leukoscope.errors import HardwareError

_FROM_APT = "`sudo apt install python3-{}`, and make the venv with --system-site-packages"
_REMEDIES = {
    "picamera2": _FROM_APT.format("picamera2"),
    "gpiozero": _FROM_APT.format("gpiozero"),
    "lgpio": _FROM_APT.format("lgpio"),
    "serial": "`pip install pyserial`",
    "onnxruntime": "`pip install 'onnxruntime>=1.22'`, on a 64-bit system",
}


def import_remedy(module: str, error: str) -> str:
    """What to do about an import that failed with this message."""
    if "numpy" in error.lower():
        return (
            "pip has replaced the numpy that apt's packages were built for; on Bookworm run "
            "`pip install numpy==1.24.2 opencv-python-headless==4.11.0.86`"
        )
    if ".lgd-nfy" in error:
        return "lgpio makes a pipe in the working directory; use a writable one, and unset LG_WD"
    return _REMEDIES.get(module.partition(".")[0], "install Leukoscope again")


def load_library(module: str) -> Any:
    """The module, or a HardwareError."""
    try:
        return importlib.import_module(module)
    except Exception as error:
        # A binary built for another numpy raises ValueError, and lgpio raises FileNotFoundError.
        raise HardwareError(
            f"cannot import {module} ({error}): {import_remedy(module, str(error))}"
        ) from error
