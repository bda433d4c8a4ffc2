"""Working through many images on every core."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import cv2

from leukoscope.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")


def each(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result | InputError]:
    """Results in order. A bad input yields its error in place, so that it does not lose the rest."""

    def attempt(item: Item) -> Result | InputError:
        try:
            return work(item)
        except InputError as error:
            return error

    return in_parallel(attempt, items)


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Results in order, with only a few held at a time."""
    # OpenCV and onnxruntime release the GIL; their own threads would only get in the way of ours.
    cv2.setNumThreads(1)
    workers = min(cv2.getNumberOfCPUs(), os.cpu_count() or 1, 8)
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 8 * workers:
                yield pending.popleft().result()
        for future in pending:
            yield future.result()
