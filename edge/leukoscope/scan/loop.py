"""A scan, as a source of fields. Whatever goes wrong, motion stops and the cells so far are kept."""

from contextlib import suppress
from dataclasses import dataclass

from leukoscope.analysis.white_cells import find_cells
from leukoscope.config.scan import ScanSettings
from leukoscope.domain.cell import Cell
from leukoscope.domain.field import Field
from leukoscope.domain.result import Ending, Status
from leukoscope.errors import ConfigError, HardwareError, LeukoscopeError, MoveCancelledError
from leukoscope.model.classifier import Model
from leukoscope.run import Analyser, Count, Listener, MemoryRecord, run
from leukoscope.scan.cancel import Cancel
from leukoscope.scan.ending import Cause, cause_of
from leukoscope.scan.frames import FrameGrabber, Shot
from leukoscope.scan.manual import ManualScan
from leukoscope.scan.microscope import Microscope
from leukoscope.scan.motion import Mover
from leukoscope.scan.motorised import MotorisedScan
from leukoscope.scan.sweep import Sweeper, set_up
from leukoscope.scan.tally import Tally


@dataclass(frozen=True)
class ScanResult:
    """All that a finished scan knows of itself, whether or not it reached its target."""

    status: Status
    cause: Cause | None
    reason: str | None
    target: int
    cells: tuple[Cell, ...]
    surplus: tuple[Cell, ...]
    """Found in the last field after the target was reached, and not counted."""
    fields: tuple[Field, ...]
    frames: int
    area_mm2: float
    elapsed_s: float
    swept_fields: int = 0
    """Counted fields that were imaged in motion."""
    sweep_ended: str | None = None
    """Why the scan went back to stopping."""


class Scan:
    """A source that counts white cells up to the target, starting where the stage stands."""

    result: ScanResult
    """Set once it has run."""

    def __init__(self, microscope: Microscope, settings: ScanSettings, cancel: Cancel) -> None:
        self._microscope, self._settings, self._cancel = set_up(microscope, settings), settings, cancel

    def __call__(self, count: Count) -> Ending:
        """A fault of the hardware, the slide or a listener does not raise: it makes the count `incomplete`."""
        tally, stage = Tally(self._microscope, self._settings, count), self._microscope.stage
        cause, ending = None, Ending()
        try:
            with self._cancel.halting(stage):
                self._look_at_the_slide(tally)
        except MoveCancelledError as failure:
            cause, ending = (
                cause_of(failure),
                Ending("incomplete", self._cancel.reason or "the stage was stopped"),
            )
        except (KeyboardInterrupt, LeukoscopeError, OSError) as failure:
            cause, ending = cause_of(failure), Ending("incomplete", Ending.of(failure).reason)
        finally:
            # The scan's outcome is settled, and a stage that fails here has nothing to add to it.
            with suppress(HardwareError):
                if stage:
                    stage.stop()
                    stage.wait()
        count.details["scan"] = tally.summary()
        self.result = ScanResult(
            status=ending.status,
            cause=cause,
            reason=ending.reason,
            target=self._settings.target_cells,
            cells=tuple(tally.cells),
            surplus=tuple(tally.surplus),
            fields=tuple(count.fields),
            frames=tally.frames,
            area_mm2=tally.seen.area_mm2,
            elapsed_s=tally.elapsed_s(),
            swept_fields=tally.swept_fields,
            sweep_ended=tally.sweep_ended,
        )
        return ending

    def _look_at_the_slide(self, tally: Tally) -> None:
        microscope, settings = self._microscope, self._settings

        def on_shot(shot: Shot) -> None:
            if settings.overlap_um > shot.size_um.min() / 2:
                raise ConfigError(f"overlap_um is over half of the field's {shot.size_um.min():.0f} µm")
            tally.on_shot(shot)

        grabber = FrameGrabber(microscope, self._cancel, on_shot)
        if microscope.stage is None:
            ManualScan(grabber, settings, tally).run()
        elif microscope.limits is None:
            raise ConfigError("a motorised stage may not move without limits")
        else:
            mover, pace = Mover(grabber, microscope.stage, microscope.limits), microscope.pace
            sweeper = Sweeper(mover, grabber, pace, settings.depth_of_field_um) if pace else None
            try:
                MotorisedScan(mover, microscope.geometry, settings, tally, sweeper).run()
            finally:
                tally.sweep_ended = sweeper.ended if sweeper else None


def finder_for(model: Model) -> Analyser:
    """The analyser of white cells, with this model to type them."""
    return lambda frame, um_per_px, field: find_cells(frame, um_per_px, model, field)


def scan_slide(
    microscope: Microscope,
    finder: Analyser,
    settings: ScanSettings | None = None,
    listener: Listener | None = None,
    cancel: Cancel | None = None,
) -> ScanResult:
    """Run a scan with one analyser and no store, as an experiment on the simulator does."""
    scan = Scan(microscope, settings or ScanSettings(), cancel or Cancel())
    run(scan, [finder], MemoryRecord({"id": "unknown", "recipe": "unknown"}), listener or Listener())
    return scan.result
