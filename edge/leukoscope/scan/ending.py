"""Why a scan falls short of its target."""

from typing import Literal

from leukoscope.errors import HardwareError, LeukoscopeError, LimitError, MoveCancelledError

Cause = Literal["cancelled", "hardware", "slide", "limit", "error"]


class ScanEndedError(LeukoscopeError):
    """The scan cannot reach its target. It never leaves the scan, which ends with the cells so far."""

    def __init__(self, cause: Cause, reason: str) -> None:
        super().__init__(reason)
        self.cause: Cause = cause


def cause_of(failure: BaseException) -> Cause:
    """For programs; the failure's own words are for people."""
    if isinstance(failure, ScanEndedError):
        return failure.cause
    if isinstance(failure, KeyboardInterrupt | MoveCancelledError):
        return "cancelled"
    if isinstance(failure, LimitError):
        return "limit"
    return "hardware" if isinstance(failure, HardwareError) else "error"
