"""Whether this user may open the devices and folders that the rig needs."""

import getpass
import os
import shutil
import tempfile
from pathlib import Path

from leukoscope.config.rig import Config
from leukoscope.errors import LeukoscopeError
from leukoscope.hardware import gpio_pins


def check_devices(config: Config) -> str:
    """Names the first device that is missing or closed to this user."""
    devices = _devices(config)
    for device in devices:
        if not device.exists():
            raise LeukoscopeError(f"{device} does not exist; check the cable and the boot settings")
        if not os.access(device, os.R_OK | os.W_OK):
            raise LeukoscopeError(f"{getpass.getuser()} may not open {device}; {_remedy(device)}")
    if devices and os.geteuid() == 0:
        return "root may open anything; `sudo leukoscope-device doctor` checks as the service's user"
    return f"{len(devices)} devices can be opened" if devices else "no devices to check"


def _devices(config: Config) -> list[Path]:
    patterns = (
        ["dma_heap/*", "media*", "video*", "v4l-subdev*"] if config.camera.driver == "picamera2" else []
    )
    if config.uses_gpio:
        patterns.append("gpiochip*")
    devices = [device for pattern in patterns for device in sorted(gpio_pins.DEVICES.glob(pattern))]
    if config.camera.driver == "usb":
        devices.append(config.camera.device)
    if config.stage.driver == "sangaboard" or config.stage.driver == "grbl":
        devices.append(config.stage.port)
    return devices


def _remedy(device: Path) -> str:
    status = device.stat()
    if status.st_gid == 0 or status.st_mode & 0o060 != 0o060:
        return "install firmware_config/udev/99-leukoscope.rules, and restart"
    return f"`sudo usermod -aG {device.group()} {getpass.getuser()}`, and log in again"


def check_state_dir(state_dir: Path) -> None:
    """Make the folder if need be, and try writing in it."""
    try:
        state_dir.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=state_dir).close()
    except OSError as error:
        raise LeukoscopeError(
            f"cannot write in {state_dir} ({error.strerror}); run as its owner, or set state_dir"
        ) from None


def check_disk(config: Config) -> str:
    """Whether a scan would find room."""
    check_state_dir(config.state_dir)
    free_mb = shutil.disk_usage(config.state_dir).free // 10**6
    if free_mb < config.store.min_free_mb:
        raise LeukoscopeError(
            f"{free_mb} MB are free in {config.state_dir}, and a scan needs {config.store.min_free_mb}; "
            "free some space, or set a retention rule under [store]"
        )
    return f"{free_mb:,} MB free in {config.state_dir}"
