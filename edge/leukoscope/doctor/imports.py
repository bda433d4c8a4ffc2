"""Trying each library in a process of its own, since a bad build kills the process that imports it."""

import signal
import subprocess
import sys
import tempfile

from leukoscope.config.rig import Config
from leukoscope.errors import LeukoscopeError
from leukoscope.hardware.libraries import import_remedy

RUNTIME_MODULES = ("numpy", "cv2", "onnxruntime", "paho.mqtt.enums")

_TIMEOUT_S = 120
_PROGRAM = """
import importlib, sys
importlib.import_module(sys.argv[1])
print(getattr(sys.modules[sys.argv[1].partition(".")[0]], "__version__", "imports"))
"""


def driver_modules(config: Config) -> list[str]:
    """The libraries that this rig's drivers need."""
    modules = ["picamera2"] if config.camera.driver == "picamera2" else []
    if config.stage.driver in {"sangaboard", "grbl"}:
        modules.append("serial")
    return [*modules, "lgpio", "gpiozero"] if config.uses_gpio else modules


def check_import(module: str) -> str:
    """The library's version, if it states one."""
    # lgpio leaves a pipe in the working directory.
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", _PROGRAM, module]
        try:
            trial = subprocess.run(
                command, cwd=folder, capture_output=True, errors="replace", timeout=_TIMEOUT_S, check=False
            )
        except subprocess.TimeoutExpired:
            raise LeukoscopeError(f"importing it hangs; {import_remedy(module, '')}") from None
    if trial.returncode == 0:
        return _last_line(trial.stdout)
    killed = trial.returncode < 0
    cause = (
        f"importing it dies ({signal.strsignal(-trial.returncode)})" if killed else _last_line(trial.stderr)
    )
    raise LeukoscopeError(f"{cause}: {import_remedy(module, cause)}")


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]
