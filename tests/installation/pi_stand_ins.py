"""What only Raspberry Pi OS supplies, and the settings by which this machine's pip reaches its index."""

import ast
import configparser
import io
import shutil
import subprocess
import sys
from pathlib import Path

_REPOSITORY = "/srv/stand-ins"
# Like the real one's compiled parts, it works only with the numpy that apt installed.
_PICAMERA2 = """import numpy
if not numpy.__file__.startswith("/usr/lib/"):
    raise ValueError("numpy.dtype size changed")
"""
_PACKAGES = {
    "picamera2": ("python3-numpy", _PICAMERA2),
    "lgpio": ("python3", ""),
}


def make_like_a_pi(machine):
    """Offer python3-picamera2 and python3-lgpio to apt, and add the group `gpio` and a user who may sudo."""
    index = ""
    for module, (depends, source) in _PACKAGES.items():
        control = (
            f"Package: python3-{module}\nVersion: 0\nArchitecture: all\nDepends: {depends}\n"
            "Maintainer: Leukoscope\nDescription: a stand-in\n"
        )
        machine.write(f"{_REPOSITORY}/{module}/DEBIAN/control", control)
        machine.write(f"{_REPOSITORY}/{module}/usr/lib/python3/dist-packages/{module}.py", source)
        machine.run(f"cd {_REPOSITORY}; dpkg-deb --build {module}")
        size, digest = machine.run(f"cd {_REPOSITORY}; wc -c <{module}.deb; sha256sum <{module}.deb").split()[
            :2
        ]
        index += f"{control}Filename: ./{module}.deb\nSize: {size}\nSHA256: {digest}\n\n"
    machine.write(f"{_REPOSITORY}/Packages", index)
    machine.write("/etc/apt/sources.list.d/stand-ins.list", f"deb [trusted=yes] file:{_REPOSITORY} ./\n")
    machine.write("/etc/sudoers.d/pi", "pi ALL=(ALL) NOPASSWD: ALL\n")
    machine.run("groupadd --system gpio; useradd --create-home pi; chmod 700 /home/pi")
    _share_pip_settings(machine)


def _share_pip_settings(machine):
    listed = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], text=True)
    pairs = (line.split("=", 1) for line in listed.splitlines())
    # The environment's settings come first in the list, and count most.
    ours = {key.rpartition(".")[2]: ast.literal_eval(value) for key, value in reversed(list(pairs))}
    settings = {
        key: ours[key] for key in ("index-url", "proxy", "trusted-host", "default-timeout") if key in ours
    }
    if "cert" in ours:
        settings["cert"] = "/etc/pip-certificates.pem"
        shutil.copy(ours["cert"], Path(f"{machine.root}{settings['cert']}"))
    file, text = configparser.RawConfigParser(), io.StringIO()
    file["global"] = settings
    file.write(text)
    machine.write("/etc/pip.conf", text.getvalue())
