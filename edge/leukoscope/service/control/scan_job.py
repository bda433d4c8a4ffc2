"""A scan as the service runs it: stored as it goes, and watched from other threads."""

import logging
import time
from collections.abc import Callable

from leukoscope.analysis.analysers import analysers_for
from leukoscope.domain.field import Field
from leukoscope.domain.progress import Progress
from leukoscope.domain.request import ScanRequest
from leukoscope.domain.result import Details, Ending, Result
from leukoscope.errors import HardwareError
from leukoscope.instrument.assembly import Instrument, View
from leukoscope.instrument.scanning import InstrumentScan
from leukoscope.model.classifier import Model
from leukoscope.run import Count, Picture, run
from leukoscope.service.control.job import Job
from leukoscope.store.database import StoreError
from leukoscope.store.recording import StoredRecord
from leukoscope.store.scans import Store
from leukoscope.vision.image import Image
from leukoscope.vision.sharpness import sharpness

log = logging.getLogger(__name__)

_RETRY_S = 2.0


class ScanJob(Job, StoredRecord):
    """Creating one opens the scan in the store, so every scan that was accepted ends in a result."""

    def __init__(
        self,
        request: ScanRequest,
        model: Model,
        store: Store,
        instrument: Instrument,
        beat: Callable[[], None],
    ) -> None:
        Job.__init__(self, "scanning", self._scan)
        self._source = InstrumentScan(instrument, request, self._cancel)
        StoredRecord.__init__(
            self, store, self._source.request, model.identity, simulated=instrument.config.simulated
        )
        self.sample_id = request.sample_id
        self.progress: Progress | None = None
        self.problem: str | None = None
        """Why the result cannot be stored just now."""
        self._model = model
        self._beat = beat
        self._um_per_px = instrument.geometry.um_per_px
        self._frame: Image | None = None

    def on_field(self, field: Field, picture: Picture) -> None:
        super().on_field(field, picture)
        self._frame = picture()

    def on_progress(self, progress: Progress) -> None:
        self.progress = progress
        self._beat()

    def view(self) -> View | None:
        """The scan's latest frame."""
        if (frame := self._frame) is None:
            return None
        return View(frame, sharpness(frame, self._um_per_px), None)

    def close(self, ending: Ending, details: Details) -> Result:
        """Store the result. If the disk will not take it, say so and keep trying."""
        self.over.set()
        while True:
            try:
                return super().close(ending, details)
            except StoreError as error:
                if not self.problem:
                    log.error("%s", error)
                self.problem = f"the result cannot be stored: {error}"
                self._beat()
                time.sleep(_RETRY_S)

    def conclude(self, failure: Exception | None) -> None:
        """Close a scan that never began, and log how it ended."""
        if failure and not self.result:
            cancelled = self._cancel.reason
            self.close(Ending("incomplete", cancelled) if cancelled else Ending.of(failure), {})
        if result := self.result:
            outcome = ": ".join(filter(None, (result["status"], result["reason"])))
            log.info("scan %s counted %d cells; %s", self.scan_id, result["total"], outcome)

    def _scan(self, instrument: Instrument) -> None:
        def scan_and_rest(count: Count) -> Ending:
            ending = self._source(count)
            # Before the result is stored, which on a full disk may take hours.
            try:
                instrument.rest()
            except HardwareError as fault:
                self._source.fault = self._source.fault or fault
            return ending

        run(scan_and_rest, analysers_for(self._model), self)
        if self._source.fault:
            raise self._source.fault
