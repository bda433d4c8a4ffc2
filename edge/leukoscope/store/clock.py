"""Whether this machine's idea of the time can be trusted. A Pi has no battery for its clock."""

import ctypes
import sys

_UNSYNCHRONISED_ERROR_US = 16_000_000


class _Timex(ctypes.Structure):
    """The start of Linux's `struct timex`, and room for the rest."""

    _fields_ = (
        ("modes", ctypes.c_uint),
        ("offset", ctypes.c_long),
        ("freq", ctypes.c_long),
        ("maxerror", ctypes.c_long),
        ("rest", ctypes.c_byte * 256),
    )


def clock_is_synchronised() -> bool:
    """Ask the kernel, which every time daemon informs. Where it cannot say, the answer is no."""
    if sys.platform != "linux":
        return False
    # With no mode bits set, adjtimex only reads.
    timex = _Timex()
    answered = ctypes.CDLL(None).adjtimex(ctypes.byref(timex)) >= 0
    return bool(answered and timex.maxerror < _UNSYNCHRONISED_ERROR_US)
