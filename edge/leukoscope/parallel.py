"""Working through many images on every core."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent import futures
from functools import partial
from typing import TypeVar

import cv2

from leukoscope.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

_FEWEST_FOR_PROCESSES = 600


def each(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result | InputError]:
    """Results in order. A bad input yields its error in place, so that it does not lose the rest."""
    return in_parallel(partial(_attempt, work), items)


def repays_processes(jobs: int) -> bool:
    """Whether so many short jobs are worth the start of other processes."""
    return jobs >= _FEWEST_FOR_PROCESSES and _cores() > 1


def each_in_processes(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result | InputError]:
    """As `each`, for jobs so short that threads would queue for the GIL. `work` must be picklable."""
    # A forked child would wait for ever on the threads that OpenCV has already started.
    fresh = multiprocessing.get_context("spawn")
    with futures.ProcessPoolExecutor(_cores(), fresh, _become_worker) as pool:
        yield from pool.map(partial(_attempt, work), items, chunksize=20)


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Results in order, with only a few held at a time."""
    # OpenCV and onnxruntime release the GIL; their own threads would only get in the way of ours.
    cv2.setNumThreads(1)
    workers = _cores()
    with futures.ThreadPoolExecutor(workers) as pool:
        pending: deque[futures.Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 8 * workers:
                yield pending.popleft().result()
        for future in pending:
            yield future.result()


def _cores() -> int:
    return min(cv2.getNumberOfCPUs(), os.cpu_count() or 1, 8)


def _attempt(work: Callable[[Item], Result], item: Item) -> Result | InputError:
    try:
        return work(item)
    except InputError as error:
        return error


def _become_worker() -> None:
    """Leave Ctrl-C to the parent, and never outlive it."""

    def follow_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    cv2.setNumThreads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()
