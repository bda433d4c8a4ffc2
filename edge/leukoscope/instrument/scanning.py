"""A scan on the instrument that a rig file describes."""

import dataclasses

from leukoscope.instrument.assembly import Instrument
from leukoscope.model.classifier import Model
from leukoscope.scan.cancel import Cancel
from leukoscope.scan.loop import finder_for, scan_slide
from leukoscope.scan.report import Observer, ScanResult


def scan_instrument(
    instrument: Instrument,
    model: Model,
    target_cells: int,
    observer: Observer | None = None,
    cancel: Cancel | None = None,
) -> ScanResult:
    """Go to the confirmed origin and scan. What fails on the way there raises; nothing after it does."""
    settings = dataclasses.replace(instrument.config.scan, target_cells=target_cells)
    return scan_slide(instrument.begin_scan(cancel), finder_for(model), settings, observer, cancel)
