"""The entry to a scan. Whatever goes wrong, motion stops and the cells so far are returned."""

from contextlib import suppress

from leukoscope.analysis.white_cells import find_cells
from leukoscope.config.scan import ScanSettings
from leukoscope.errors import ConfigError, HardwareError, LeukoscopeError, LimitError, MoveCancelledError
from leukoscope.hardware.protocols import Stage
from leukoscope.model.classifier import Model
from leukoscope.scan.cancel import Cancel
from leukoscope.scan.frames import FrameGrabber, Shot
from leukoscope.scan.manual import ManualScan, away_from_edges
from leukoscope.scan.microscope import CellFinder, Microscope
from leukoscope.scan.motion import Mover
from leukoscope.scan.motorised import MotorisedScan
from leukoscope.scan.report import Cause, Observer, ScanEndedError, ScanResult
from leukoscope.scan.tally import Tally


def finder_for(model: Model) -> CellFinder:
    """The product's own locator, with this model to type the cells."""
    return lambda frame, um_per_px, field: find_cells(frame, um_per_px, model, field)


def scan_slide(
    microscope: Microscope,
    find_cells: CellFinder,
    settings: ScanSettings | None = None,
    observer: Observer | None = None,
    cancel: Cancel | None = None,
) -> ScanResult:
    """Count white cells up to the target, starting where the stage stands.

    A fault of the hardware, the slide or the observer does not raise: it makes the result `incomplete`.
    """
    settings, cancel, stage = settings or ScanSettings(), cancel or Cancel(), microscope.stage
    finder = find_cells if stage else away_from_edges(find_cells)
    tally = Tally(microscope, finder, settings, observer or Observer())
    cause: Cause | None = None
    reason = None
    try:
        with cancel.halting(stage):
            _run(microscope, settings, tally, cancel)
    except KeyboardInterrupt:
        cause, reason = "cancelled", "stopped by Ctrl-C"
    except MoveCancelledError:
        cause, reason = "cancelled", cancel.reason or "the stage was stopped"
    except (LeukoscopeError, OSError) as error:
        cause, reason = _cause_of(error), str(error)
    finally:
        if stage:
            _halt(stage)
    return tally.result(cause, reason)


def _run(microscope: Microscope, settings: ScanSettings, tally: Tally, cancel: Cancel) -> None:
    def on_shot(shot: Shot) -> None:
        if settings.overlap_um > shot.size_um.min() / 2:
            raise ConfigError(f"overlap_um is over half of the field's {shot.size_um.min():.0f} µm")
        tally.on_shot(shot)

    grabber = FrameGrabber(microscope, cancel, on_shot)
    if microscope.stage is None:
        ManualScan(grabber, settings, tally).run()
    elif microscope.limits is None:
        raise ConfigError("a motorised stage may not move without limits")
    else:
        mover = Mover(grabber, microscope.stage, microscope.limits)
        MotorisedScan(mover, microscope.geometry, settings, tally).run()


def _cause_of(error: Exception) -> Cause:
    if isinstance(error, ScanEndedError):
        return error.cause
    if isinstance(error, LimitError):
        return "limit"
    return "hardware" if isinstance(error, HardwareError) else "error"


def _halt(stage: Stage) -> None:
    # The scan's outcome is settled, and a stage that fails here has nothing to add to it.
    with suppress(HardwareError):
        stage.stop()
        stage.wait()
