"""The end of the service's log, with nothing in it that could name a sample."""

import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

from leukoscope.errors import LeukoscopeError

HIDDEN = "(hidden)"
_LINES = 2000
# What users type reaches the log in quotes, or as an MQTT command's id. A traceback's files are ours.
_TYPED = re.compile(r"""(?<!\w)(?<!File )(['"]).*\1|(?<=command ).+?(?=: | failed)""")


def service_log(state_dir: Path) -> str:
    """The last lines, masked. Raises LeukoscopeError or OSError if they cannot be read, or not made safe."""
    command = [
        "journalctl",
        "--unit=leukoscope",
        f"--lines={_LINES}",
        "--output=short-iso",
        "--no-hostname",
        "--quiet",
    ]
    journal = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", check=False)
    if not journal.stdout:
        raise LeukoscopeError(journal.stderr.strip() or "the journal shows this user nothing of the service")
    from leukoscope.store.integrity import every_sample_id

    return hide(_TYPED.sub(HIDDEN, journal.stdout), every_sample_id(state_dir))


def hide(text: str, words: Iterable[str]) -> str:
    """The text without these words, wherever they are not part of a longer word or number."""
    # The longest first, or "A-1" would leave the end of "A-1-2" standing.
    for word in sorted((word for word in words if word in text), key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", HIDDEN, text)
    return text
