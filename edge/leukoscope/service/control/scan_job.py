"""A scan as the service runs it: stored as it goes, and watched from other threads."""

import logging
import time
from collections.abc import Callable

from leukoscope.domain.request import ScanRequest
from leukoscope.domain.result import Document
from leukoscope.errors import HardwareError
from leukoscope.instrument.assembly import Instrument, View
from leukoscope.instrument.scanning import scan_instrument
from leukoscope.model.classifier import Model
from leukoscope.scan.report import FieldReport, Observer, Observers, Progress, ScanResult
from leukoscope.service.control.job import Job
from leukoscope.store.database import StoreError
from leukoscope.store.recording import Recorder
from leukoscope.store.scans import Store
from leukoscope.vision.image import Image
from leukoscope.vision.sharpness import sharpness

log = logging.getLogger(__name__)

_RETRY_S = 2.0


class ScanJob(Job, Observer):
    """Creating one opens the scan in the store, so every scan that was accepted ends in a result."""

    def __init__(
        self,
        request: ScanRequest,
        model: Model,
        store: Store,
        instrument: Instrument,
        beat: Callable[[], None],
    ) -> None:
        super().__init__("scanning", self._scan)
        self._target = request.target or instrument.config.scan.target_cells
        self.scan_id = store.begin(
            request.model_copy(update={"target": self._target}),
            model.identity,
            simulated=bool(instrument.simulation),
        )
        self.sample_id = request.sample_id
        self.progress: Progress | None = None
        self.problem: str | None = None
        """Why the result cannot be stored just now."""
        self._model = model
        self._store = store
        self._beat = beat
        self._um_per_px = instrument.geometry.um_per_px
        self._recorder = Recorder(store, self.scan_id, self._um_per_px)
        self._frame: Image | None = None
        self._result: ScanResult | None = None

    def on_field(self, field: FieldReport, frame: Image) -> None:
        self._frame = frame

    def on_progress(self, progress: Progress) -> None:
        self.progress = progress
        self._beat()

    def view(self) -> View | None:
        """The scan's latest frame."""
        if (frame := self._frame) is None:
            return None
        return View(frame, sharpness(frame, self._um_per_px), None)

    def conclude(self, failure: Exception | None) -> None:
        """Store the result. If the disk will not take it, say so and keep trying."""
        while True:
            try:
                document = self._finish(failure)
            except StoreError as error:
                if not self.problem:
                    log.error("%s", error)
                self.problem = f"the result cannot be stored: {error}"
                self._beat()
                time.sleep(_RETRY_S)
            else:
                outcome = ": ".join(filter(None, (document["status"], document["reason"])))
                log.info("scan %s counted %d cells; %s", self.scan_id, document["total"], outcome)
                return

    def _scan(self, instrument: Instrument) -> None:
        observer = Observers(self._recorder, self)
        self._result = scan_instrument(instrument, self._model, self._target, observer, self._cancel)
        if self._result.cause == "hardware":
            raise HardwareError(self._result.reason)
        instrument.rest()

    def _finish(self, failure: Exception | None) -> Document:
        if self._result:
            try:
                return self._recorder.finish(self._result)
            except StoreError:
                raise
            except Exception as error:
                log.exception("the scan's summary could not be stored")
                failure = error
        assert failure, "a scan ends in a result or in an exception"
        return self._store.abandon(self.scan_id, failure, self._cancel.reason)
