"""A root of plain Debian, built from the mirror that this machine's apt uses, and then cached."""

import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

import needs

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "leukoscope/debian"

# What Raspberry Pi OS Lite also has before our installer runs. The installer must fetch the rest itself.
_PACKAGES = "systemd-sysv,udev,dbus,sudo,python3,ca-certificates"


def debian_root(release, architecture):
    """The cached folder. Copy it before use."""
    root = CACHE / f"{release}-{architecture}-{hashlib.sha256(_PACKAGES.encode()).hexdigest()[:8]}"
    if not root.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        options = ["--variant=minbase", f"--architectures={architecture}", f"--include={_PACKAGES}"]
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            draft = Path(scratch, "root")
            subprocess.run([needs.program("mmdebstrap"), *options, release, draft, _mirror()], check=True)
            draft.rename(root)
    return root


def _mirror():
    command = [needs.program("apt-get"), "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    mirrors = subprocess.check_output(command, text=True).split()
    return mirrors[0] if mirrors else needs.missing("apt knows no Debian mirror; run apt-get update")
