"""Everything that can be asked of the device, by MQTT, by the page or by the button."""

import dataclasses
import logging
import queue
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Literal, Self

from leukoscope.config.rig import Config
from leukoscope.domain.progress import Progress
from leukoscope.domain.request import ScanRequest
from leukoscope.domain.result import ModelIdentity
from leukoscope.errors import HardwareError, LeukoscopeError, ModelError
from leukoscope.hardware.loading import LoadingState, SlideLoader, Step
from leukoscope.hardware.protocols import Position
from leukoscope.hardware.safe_stage import NotReadyError
from leukoscope.instrument.assembly import Instrument, View, open_instrument
from leukoscope.service.control.job import Activity, Job
from leukoscope.service.control.lender import InstrumentLender
from leukoscope.service.control.scan_job import ScanJob
from leukoscope.service.deploy.models import InstalledModels
from leukoscope.store.scans import Store

log = logging.getLogger(__name__)


class BusyError(LeukoscopeError):
    """The device is doing something else."""


@dataclass(frozen=True)
class Status:
    """The device at one moment."""

    state: Literal["idle", "fault"] | Activity
    problem: str | None
    """What is out of order, in state `fault`."""
    slide: LoadingState | None
    """None for a manual stage, and in a fault."""
    position: Position | None
    """Where the last move or scan ended."""
    model: ModelIdentity | None
    """The model for the next scan."""
    scan_id: str | None = None
    sample_id: str | None = None
    progress: Progress | None = None
    steps: dict[Step, bool] | None = None
    """The steps that this stage has, and whether each may be taken now."""


class Controller:
    """Does one thing at a time. Any thread may call any method; a refusal is a LeukoscopeError.

    Methods that move return at once, with a future that is done when the stage is at rest.
    """

    def __init__(
        self, config: Config, store: Store, opener: Callable[[Config], Instrument] = open_instrument
    ) -> None:
        self.config = config
        self.store = store
        self.models = InstalledModels(config.state_dir, config.model)
        self._lender = InstrumentLender(lambda: opener(config), config.service.stall_s, self.announce)
        self._job: Job | None = None
        self._closing = False
        self._position: Position | None = None
        self._last_view: View | None = None
        self._watchers: list[Callable[[Status], None]] = []
        self._admission = threading.Lock()
        self._announcing = threading.RLock()
        self._announcing_since_s: float | None = None
        # One lasting thread: with a new one for each scan, the allocator holds a frame's buffers twice over.
        self._worker = threading.Thread(target=self._take_jobs, name="worker", daemon=True)
        self._admitted: queue.SimpleQueue[tuple[Job, Instrument] | None] = queue.SimpleQueue()

    def __enter__(self) -> Self:
        self._lender.open()
        self._worker.start()
        self._prune()
        return self

    def __exit__(self, *_: object) -> None:
        with self._admission:
            self._closing = True
        self.cancel("the service was stopped")
        self._admitted.put(None)
        self._worker.join(10)
        self._lender.close()

    def start(self, request: ScanRequest) -> str:
        """Begin a scan and return its id, which its result will bear."""
        with self._admission:
            instrument = self._admit()
            instrument.check_ready()
            job = ScanJob(request, self.models.current(), self.store, instrument, self._beat)
            self._launch(job, instrument)
        return job.scan_id

    def cancel(self, reason: str = "cancelled") -> bool:
        """Stop the scan or move under way, and say whether there was one."""
        if job := self._job:
            job.cancel(reason)
        return job is not None

    def move(self, x_um: float = 0.0, y_um: float = 0.0, z_um: float = 0.0) -> Future[None]:
        """Move by so much, within the soft limits."""
        return self._move(lambda loader: loader.jog(x_um, y_um, z_um))

    def take(self, step: Step) -> Future[None]:
        """Take one of the steps of loading a slide."""
        return self._move(lambda loader: getattr(loader, step)())

    def view(self) -> View | None:
        """A fresh frame when idle, the latest otherwise; None if there has been none."""
        if not (job := self._job):
            # A job that began this instant may hold the instrument for an hour.
            with suppress(TimeoutError), self._lender.lend(patience_s=1.0) as instrument:
                self._last_view = instrument.view()
        elif isinstance(job, ScanJob):
            return job.view() or self._last_view
        return self._last_view

    @property
    def um_per_px(self) -> float:
        """The scale of the camera's frames; HardwareError if the instrument is out of order."""
        return self._lender.peek().geometry.um_per_px

    def status(self) -> Status:
        """The device now. This touches no hardware."""
        job, problem, slide, steps, model = self._job, None, None, None, None
        try:
            model = self.models.current().identity
        except ModelError as error:
            problem = str(error)
        try:
            loader = self._lender.peek().loader
            slide, steps = (loader.state, loader.steps) if loader else (None, None)
        except HardwareError as error:
            problem = str(error)
        if damage := self.store.database.damage:
            problem = str(damage)
        status = Status("fault" if problem else "idle", problem, slide, self._position, model, steps=steps)
        if isinstance(job, ScanJob):
            status = dataclasses.replace(
                status, scan_id=job.scan_id, sample_id=job.sample_id, progress=job.progress
            )
            if job.problem:
                return dataclasses.replace(status, state="fault", problem=job.problem)
        return dataclasses.replace(status, state=job.activity) if job else status

    def watch(self, watcher: Callable[[Status], None]) -> None:
        """Hear the status now and whenever it may have changed. A watcher must return quickly."""
        self._watchers.append(watcher)
        self.announce()

    def announce(self) -> None:
        """Tell the watchers the status. One that fails stops neither the others nor the work."""
        with self._announcing:
            self._announcing_since_s = time.monotonic()
            with _logged("the status could not be read"):
                status = self.status()
                for watcher in self._watchers:
                    with _logged("a watcher failed"):
                        watcher(status)
            self._announcing_since_s = None

    def is_healthy(self) -> bool:
        """False if work on the instrument has hung, or a watcher has, or the worker's thread has died."""
        since_s = self._announcing_since_s
        stuck = since_s is not None and time.monotonic() - since_s > self.config.service.stall_s
        return self._worker.is_alive() and self._lender.is_healthy() and not stuck

    def _admit(self) -> Instrument:
        if self._closing:
            raise BusyError("the service is stopping")
        if (job := self._job) and job.over.is_set():
            # Whoever answers a result with the next start must not find the device still busy.
            with suppress(TimeoutError):
                job.done.exception(timeout=1.0)
        if job := self._job:
            raise BusyError(f"the device is {job.activity}")
        return self._lender.peek()

    def _move(self, step: Callable[[SlideLoader], None]) -> Future[None]:
        with self._admission:
            instrument = self._admit()
            if not (loader := instrument.loader):
                raise NotReadyError("this microscope's stage is moved by hand")
            job = Job("moving", lambda _: step(loader))
            self._launch(job, instrument)
        return job.done

    def _launch(self, job: Job, instrument: Instrument) -> None:
        self._job = job
        self.announce()
        self._admitted.put((job, instrument))

    def _take_jobs(self) -> None:
        while admitted := self._admitted.get():
            self._work(*admitted)

    def _work(self, job: Job, admitted: Instrument) -> None:
        failure = None
        try:
            with self._lender.lend() as instrument:
                if instrument is not admitted:
                    raise NotReadyError("the instrument was reopened after a fault; try again")
                try:
                    job.run(instrument)
                finally:
                    self._note_position(instrument)
        except Exception as error:
            failure = error
            if not isinstance(error, LeukoscopeError):
                log.exception("%s failed", job.activity)
        job.conclude(failure)
        if isinstance(job, ScanJob):
            self._prune()
        self._job = None
        self.announce()
        if failure:
            job.done.set_exception(failure)
        else:
            job.done.set_result(None)

    def _note_position(self, instrument: Instrument) -> None:
        self._position = None
        with suppress(HardwareError):
            self._position = instrument.stage.position() if instrument.stage else None

    def _beat(self) -> None:
        self._lender.beat()
        self.announce()

    def _prune(self) -> None:
        rule = self.config.store
        with _logged("the retention rule failed"):
            if (rule.keep_scans or rule.keep_days) and (
                gone := self.store.prune(rule.keep_scans, rule.keep_days)
            ):
                log.info("the retention rule removed %d scans", gone)


@contextmanager
def _logged(what: str) -> Iterator[None]:
    """For side work, whose failure must not leave a job half begun or half ended."""
    try:
        yield
    except Exception as error:
        log.error("%s: %s", what, error, exc_info=not isinstance(error, LeukoscopeError))
