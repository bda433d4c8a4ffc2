"""Keeping the image decoders' own messages off the terminal."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr


@contextmanager
def quiet_decoders() -> Iterator[None]:
    """libpng and libjpeg write straight to standard error, naming no file. Python's own output still gets there."""
    with os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace") as terminal:
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, 2)
        os.close(nowhere)
        try:
            with redirect_stderr(terminal if sys.stderr is sys.__stderr__ else sys.stderr):
                yield
        finally:
            os.dup2(terminal.fileno(), 2)
