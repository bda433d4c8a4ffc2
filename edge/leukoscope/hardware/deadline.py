"""A deadline for library calls that have none of their own."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

Result = TypeVar("Result")


def within(timeout_s: float, call: Callable[[], Result]) -> Result:
    """The call's result, or TimeoutError. A call that hangs is abandoned, and does not hold up the exit."""
    return in_background(call).result(timeout_s)


def in_background(call: Callable[[], Result]) -> Future[Result]:
    """Start the call on a thread that does not hold up the exit."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="camera", daemon=True).start()
    return outcome
