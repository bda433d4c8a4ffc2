"""One zip file with what a developer needs to know of a device, and nothing that names a sample."""

import io
import json
import platform
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leukoscope import __version__
from leukoscope.config.rig import Config
from leukoscope.doctor.journal import HIDDEN, hide, service_log
from leukoscope.errors import LeukoscopeError
from leukoscope.outputs import OutputKind

if TYPE_CHECKING:
    from leukoscope.doctor.sweep import Plane

SCHEMA = "leukoscope.bug-report/1"
BUG_REPORT = OutputKind("a Leukoscope bug report", rb"\APK\x03\x04.{26}bug-report\.json")

# Text anywhere else is hidden, so that a secret which a later release adds is hidden too.
_OPEN_KEYS = {"state_dir", "model", "optics", "camera", "stage", "light", "simulator"}
_BOARD_NAME = Path("/proc/device-tree/model")


class BugReport:
    """A part that cannot be had is named in `left_out` with the cause, and the others are still gathered."""

    def __init__(self, findings: dict[str, Any], config: Config | None) -> None:
        self.left_out: dict[str, str] = {}
        self._summary = {"schema": SCHEMA, "versions": _versions(), **findings}
        self._files: dict[str, bytes] = {}
        mqtt, lis = (config.mqtt, config.lis) if config else (None, None)
        names = (mqtt and mqtt.host, mqtt and mqtt.username, lis and (lis.host or str(lis.folder)))
        self._site_names = [name for name in names if name]
        if not config:
            # A rig file that was refused may hold a password under a key that we do not know.
            self.left_out |= dict.fromkeys(("config", "calibration", "log"), "it needs a valid rig file")
            return
        settings = config.model_dump(mode="json")
        self._summary["config"] = {
            key: value if key in _OPEN_KEYS else _without_text(value) for key, value in settings.items()
        }
        with self.gathering("calibration"):
            if not (paths := sorted(config.state_dir.glob("calibration-*.json"))):
                raise LeukoscopeError("none is stored")
            self._files |= {path.name: path.read_bytes() for path in paths}
        with self.gathering("log"):
            # Importing the store's code beside a bad library could kill this process.
            if all(check["check"] != "store" for check in findings["checks"]):
                raise LeukoscopeError("hiding its sample ids needs working libraries")
            self._files["log.txt"] = hide(service_log(config.state_dir), self._site_names).encode()

    @contextmanager
    def gathering(self, part: str) -> Iterator[None]:
        """Note why this part failed, and go on."""
        try:
            yield
        except (LeukoscopeError, OSError) as error:
            self.left_out[part] = str(error)

    def add_sweep(self, planes: "Iterable[Plane]") -> None:
        """The planes that came before a failure are kept."""
        listed = self._summary["sweep"] = []
        for number, plane in enumerate(planes):
            name = f"sweep/{number:02}.png"
            self._files[name] = plane.png
            listed.append({"file": name, "z_um": plane.z_um, "sharpness": plane.sharpness})

    def zipped(self) -> bytes:
        """The file's content."""
        checks = [
            check | {"detail": hide(check["detail"], self._site_names)} for check in self._summary["checks"]
        ]
        summary = self._summary | {"checks": checks, "left_out": self.left_out}
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("bug-report.json", json.dumps(summary, indent=1))
            for name, data in self._files.items():
                archive.writestr(name, data)
        return content.getvalue()


def _versions() -> dict[str, Any]:
    versions: dict[str, Any] = {
        "leukoscope": __version__,
        "python": platform.python_version(),
        "platform": platform.platform(),
    }
    with suppress(OSError):
        versions["system"] = platform.freedesktop_os_release()["PRETTY_NAME"]
    with suppress(OSError):
        versions["board"] = _BOARD_NAME.read_text(encoding="ascii").rstrip("\0")
    # In the order of the import path, so that pip's numpy shows in front of apt's.
    versions["packages"] = [f"{package.name} {package.version}" for package in metadata.distributions()]
    return versions


def _without_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_text(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_without_text(each) for each in value]
    return HIDDEN if isinstance(value, str) else value
