"""A scan on the instrument that a rig file describes."""

import dataclasses

from leukoscope.domain.request import ScanRequest
from leukoscope.domain.result import Ending
from leukoscope.errors import HardwareError
from leukoscope.instrument.assembly import Instrument
from leukoscope.run import Count
from leukoscope.scan.cancel import Cancel
from leukoscope.scan.loop import Scan


class InstrumentScan:
    """A source that goes to the confirmed origin, and scans from there."""

    def __init__(self, instrument: Instrument, request: ScanRequest, cancel: Cancel) -> None:
        self._instrument, self._cancel = instrument, cancel
        self.target = request.target or instrument.config.scan.target_cells
        self.request = request.model_copy(update={"target": self.target})
        self.fault: HardwareError | None = None
        """What the hardware did to end the scan."""

    def __call__(self, count: Count) -> Ending:
        try:
            microscope = self._instrument.begin_scan(self._cancel)
        except HardwareError as fault:
            self.fault = fault
            return Ending("incomplete", self._cancel.reason or str(fault))
        settings = dataclasses.replace(self._instrument.config.scan, target_cells=self.target)
        scan = Scan(microscope, settings, self._cancel)
        ending = scan(count)
        if scan.result.cause == "hardware":
            self.fault = HardwareError(ending.reason)
        return ending
