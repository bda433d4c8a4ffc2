"""Lines to and from a motor board, with a deadline on every read."""

import errno
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from leukoscope.errors import HardwareError
from leukoscope.hardware.libraries import load_library

BAUD = 115_200
_LONGEST_LINE = 4096

_REMEDIES = {
    errno.ENOENT: "it does not exist; check the cable, and look in /dev/serial/by-id",
    errno.EACCES: "permission denied; add this user to the dialout group",
    errno.EAGAIN: "another program holds it; stop the leukoscope service or the OpenFlexure server",
}


class SerialLink:
    """A port that is opened once and held, because opening it restarts most boards."""

    def __init__(self, port: Path, timeout_s: float) -> None:
        self.port = port
        self._received = b""
        serial = load_library("serial")
        try:
            # The short timeout is only how often a reader may look up; callers set the deadlines.
            self._serial = serial.Serial(
                str(port), BAUD, timeout=0.01, write_timeout=timeout_s, exclusive=True
            )
        except OSError as error:
            raise HardwareError(f"cannot open {port}: {_REMEDIES.get(error.errno or 0, error)}") from error

    def send(self, data: bytes) -> None:
        """Write the bytes as they are."""
        try:
            self._serial.write(data)
        except OSError as error:
            raise self._lost() from error

    def read_line(self, timeout_s: float) -> str | None:
        """The next line that is not empty, or None if none is whole in time. With 0, only what has come."""
        deadline_s = time.monotonic() + timeout_s
        last_look = False
        while True:
            while b"\n" in self._received:
                line, self._received = self._received.split(b"\n", 1)
                if line.strip():
                    return line.decode("ascii", "replace").strip()
            if last_look:
                return None
            # One more look after the deadline, so that a busy host does not blame the board.
            last_look = time.monotonic() >= deadline_s
            try:
                wanted = self._serial.in_waiting or (0 if last_look else 1)
                self._received = self._received[-_LONGEST_LINE:] + self._serial.read(wanted)
            except OSError as error:
                raise self._lost() from error

    def close(self) -> None:
        """Release the port."""
        self._serial.close()

    @contextmanager
    def closing_on_failure(self) -> Iterator[None]:
        """For the first exchange with a board: if that fails, the port must be free for another try."""
        try:
            yield
        except BaseException:
            self.close()
            raise

    def _lost(self) -> HardwareError:
        return HardwareError(f"lost the connection to {self.port}; check the cable and the board's power")
