"""Progress bars, on standard error."""

import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")


def progress(items: Iterable[Item], doing: str, total: int | None = None) -> Iterable[Item]:
    """Show a bar while the items are worked through. Quick jobs show none, and logs get few lines."""
    from tqdm import tqdm

    pause_s = 0.5 if sys.stderr.isatty() else 15
    return tqdm(
        items, desc=doing, total=total, delay=pause_s, mininterval=pause_s, maxinterval=60, leave=False
    )


@contextmanager
def working(doing: str) -> Iterator[None]:
    """Show the time passing during one long step that cannot say how far it has come."""
    done = threading.Event()

    def tick() -> None:
        for _ in progress(iter(lambda: done.wait(0.5), True), doing):
            pass

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()
