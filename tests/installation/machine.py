"""A copy of a Debian root, booted by systemd-nspawn. It shares this machine's kernel and network."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import needs
from installation.debian_root import debian_root

_ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin",
    "HOME": "/root",
    "LANG": "C.UTF-8",
}


class Machine:
    """Root's shell in the container. Its files lie under `root`."""

    def __init__(self, root):
        self.root = root
        self._nspawn = None

    def start(self):
        command = [
            needs.program("systemd-nspawn"),
            "--boot",
            "--register=no",
            "--console=read-only",
            "-D",
            self.root,
        ]
        command += ["--machine", _name(self.root), "--resolv-conf=copy-host", "--link-journal=no"]
        if group := _own_control_group(self.root):
            group.mkdir(exist_ok=True)
            command = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@" --keep-unit', group, *command]
        console = self.root.with_name("console.log")
        with console.open("ab") as log:
            # Trixie's systemd no longer runs on the first version of control groups.
            environment = os.environ | {"SYSTEMD_NSPAWN_UNIFIED_HIERARCHY": "1"}
            self._nspawn = subprocess.Popen(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        deadline_s = time.monotonic() + 600
        while not self._has_booted():
            assert self._nspawn.poll() is None, console.read_text()
            assert time.monotonic() < deadline_s, console.read_text()
            time.sleep(1)

    def stop(self):
        """An orderly shutdown."""
        self._nspawn.terminate()
        try:
            self._nspawn.wait(180)
        except subprocess.TimeoutExpired:
            os.kill(self._init(), signal.SIGKILL)
            self._nspawn.wait()
            raise
        finally:
            if group := _own_control_group(self.root):
                _remove_control_group(group)

    def attempt(self, script, stdin=""):
        """The exit status and output of a shell script."""
        command = [needs.program("nsenter"), "--all", f"--target={self._init()}", "--root", "--wd"]
        return subprocess.run(
            [*command, "/bin/bash", "-ec", script],
            env=_ENVIRONMENT, input=stdin, capture_output=True, encoding="utf-8", timeout=3600,
        )  # fmt: skip

    def run(self, script, stdin=""):
        """What a script prints. It must succeed."""
        done = self.attempt(script, stdin)
        assert done.returncode == 0, f"{script}\n{(done.stdout + done.stderr)[-4000:]}"
        return done.stdout.strip()

    def write(self, path, text):
        self.run(f'mkdir -p "$(dirname {path})"; cat >{path}', text)

    def _init(self):
        pid = self._nspawn.pid
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            with suppress(OSError):
                if Path(f"/proc/{child}/root").samefile(self.root):
                    return int(child)
        return None

    def _has_booted(self):
        return self._init() and self.attempt("systemctl is-system-running").stdout.strip() in (
            "running",
            "degraded",
        )


@contextmanager
def booted(release, architecture, scratch):
    """The running machine. Its console is kept in the scratch folder, and its root is not."""
    if os.geteuid() != 0:
        needs.missing("building and booting a Debian root needs root")
    machine = Machine(scratch / "root")
    subprocess.run(["cp", "-a", debian_root(release, architecture), machine.root], check=True)
    for timer in ("apt-daily", "apt-daily-upgrade"):
        (machine.root / f"etc/systemd/system/{timer}.timer").symlink_to("/dev/null")
    try:
        machine.start()
        yield machine
    finally:
        machine.stop()
        shutil.rmtree(machine.root)


def _name(root):
    return f"leukoscope-{root.stat().st_ino}"


def _own_control_group(root):
    """Where systemd runs, it gives each container a group. Elsewhere, we must."""
    if Path("/run/systemd/system").exists():
        return None
    mounts = subprocess.check_output(["findmnt", "-n", "-t", "cgroup2", "-o", "TARGET"], text=True).split()
    return Path(mounts[0], _name(root))


def _remove_control_group(group):
    # systemd-nspawn mirrors it in a hierarchy of the first version, if there is one.
    for top in (group, Path("/sys/fs/cgroup/systemd", group.name)):
        for folder, _, _ in os.walk(top, topdown=False):
            Path(folder).rmdir()
