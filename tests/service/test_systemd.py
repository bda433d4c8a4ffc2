"""The unit and its installer. The installer runs into a folder, with the system's own tools only recorded."""

import os
import re
import socket
import subprocess
import sys
import tomllib
import uuid

import pytest
from packaging.requirements import Requirement

import needs
from devices import REPOSITORY
from leukoscope.service import systemd

UNIT = REPOSITORY / "systemd/leukoscope.service"
PROFILE = REPOSITORY / "firmware_config/simulated.toml"

# Stands for Debian's Python. Its "venv" runs the code under test, and its pip only takes notes.
PYTHON = f"""#!/bin/bash
case "$1 $2" in
"-m venv") mkdir "$4/bin"; cp "$0" "$4/bin/python"; ln -s {sys.prefix}/bin/leukoscope "$4/bin" ;;
"-m pip") echo "pip ${{@:3}}" >>"$DESTDIR/calls" ;;
"-c import numpy"*) echo numpy==1.24.2 ;;
*) [[ ! -e $DESTDIR/broken ]] ;;
esac
"""


@pytest.fixture
def root(tmp_path):
    for folder in ("etc", "usr/bin", "tools"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "etc/os-release").write_text("VERSION_CODENAME=bookworm\n")
    scripts = {"usr/bin/python3": PYTHON, "tools/id": "#!/bin/sh\necho 0\n"}
    for tool in ("apt-get", "useradd", "usermod", "chown", "udevadm", "systemctl"):
        scripts[f"tools/{tool}"] = f'#!/bin/sh\necho {tool} "$@" >>"$DESTDIR/calls"\n'
    for name, script in scripts.items():
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    return tmp_path


def install(root, *arguments):
    needs.program("getent")
    environment = {**os.environ, "DESTDIR": str(root), "PATH": f"{root}/tools:{os.environ['PATH']}"}
    command = [REPOSITORY / "systemd/install.sh", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_the_unit_verifies_cleanly(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/opt/leukoscope/current", sys.prefix))
    verdict = subprocess.run(
        [needs.program("systemd-analyze"), "verify", unit], capture_output=True, text=True
    )
    assert (verdict.returncode, verdict.stdout + verdict.stderr) == (0, "")


def test_the_unit_is_hardened_but_reaches_its_devices():
    command = [needs.program("systemd-analyze"), "security", "--offline=true", "--threshold=35", UNIT]
    subprocess.run(command, check=True, capture_output=True)
    settings = dict(re.findall(r"^(\w+)=(.*)$", UNIT.read_text(), re.MULTILINE))
    assert not {"PrivateDevices", "DeviceAllow", "ProtectClock", "ProcSubset", "PrivateUsers"} & set(settings)
    assert "AF_NETLINK" in settings["RestrictAddressFamilies"]
    assert settings["WorkingDirectory"] == f"/var/lib/{settings['StateDirectory']}"


@pytest.mark.skipif(sys.platform != "linux", reason="abstract sockets are Linux's")
def test_systemd_is_told_through_an_abstract_socket_too(monkeypatch):
    name = f"leukoscope-test-{uuid.uuid4()}"
    monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(f"\0{name}")
        systemd.notify("READY=1")
        assert listener.recv(100) == b"READY=1"


def test_the_onnxruntime_that_dies_on_a_pi_4_cannot_be_installed():
    dependencies = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]
    (onnxruntime,) = (wanted for wanted in map(Requirement, dependencies) if wanted.name == "onnxruntime")
    assert "1.21.0" not in onnxruntime.specifier


@pytest.mark.parametrize("release", ["bookworm", "trixie"])
def test_installing_twice_keeps_the_users_files_and_apts_numpy(root, release):
    (root / "etc/os-release").write_text(f"VERSION_CODENAME={release}\n")
    rig, password = root / "etc/leukoscope/rig.toml", root / "etc/leukoscope/mqtt-password"
    assert (first := install(root, PROFILE)).returncode == 0, first.stderr
    rig.write_text(edited := rig.read_text() + "# mine\n")
    password.write_text("secret")

    assert install(root, PROFILE).returncode == 0

    assert (rig.read_text(), password.read_text(), password.stat().st_mode & 0o777) == (
        edited,
        "secret",
        0o640,
    )
    (venv,) = root.glob("opt/leukoscope/venv.*")
    assert (root / "opt/leukoscope/current").resolve() == venv.resolve()
    assert re.findall(r"^numpy.*", (venv / "constraints.txt").read_text(), re.MULTILINE) == ["numpy==1.24.2"]
    calls = (root / "calls").read_text().splitlines()
    assert not [call for call in calls if call.startswith("pip") and re.search("picamera2|lgpio", call)]
    assert calls[-1] == "systemctl enable --now leukoscope"
    assert (root / "etc/systemd/system/leukoscope.service").read_text() == UNIT.read_text()


@pytest.mark.parametrize(
    ("spoilt", "cause"), [("broken", "does not import"), ("etc/leukoscope/rig.toml", "refuses")]
)
def test_a_failed_upgrade_leaves_the_running_version(root, spoilt, cause):
    install(root, PROFILE)
    before = list(root.glob("opt/leukoscope/*"))
    (root / spoilt).write_text("version = 2\n")
    (root / "calls").write_text("")

    upgrade = install(root)

    assert (upgrade.returncode, cause in upgrade.stderr) == (1, True)
    assert set(root.glob("opt/leukoscope/*")) == set(before)
    assert "systemctl" not in (root / "calls").read_text()


def test_another_release_is_refused_before_anything_changes(root):
    (root / "etc/os-release").write_text("VERSION_CODENAME=bullseye\n")
    assert "only Bookworm and Trixie" in install(root).stderr
    assert not (root / "calls").exists()
