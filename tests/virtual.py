"""Cheap scans of the virtual microscope, with the product's locator and no classifier."""

import dataclasses

from leukoscope.config.scan import ScanSettings
from leukoscope.domain.cell import Cell
from leukoscope.domain.result import Ending
from leukoscope.run import Listener, MemoryRecord
from leukoscope.scan.loop import scan_slide
from leukoscope.simulator.rigs import SMALL
from leukoscope.simulator.smear import Smear
from leukoscope.simulator.virtual import VirtualMicroscope
from leukoscope.vision.locate import locate_cells


def find_nuclei(frame, um_per_px, field):
    """Calls every nucleus a neutrophil. A test of colour stands in for a model that rejects red-cell heaps."""
    return [
        Cell(
            field,
            label="neutrophil",
            best_label="neutrophil",
            confidence=1.0,
            runner_up="",
            x_px=at.x_px,
            y_px=at.y_px,
            radius_px=at.radius_px,
            cut=at.cut,
        )
        for at in locate_cells(frame, um_per_px)
        if at.radius_px * um_per_px > 5.2 and _is_violet(frame, at)
    ]


def _is_violet(frame, at):
    top, left = (max(round(centre - at.radius_px), 0) for centre in (at.y_px, at.x_px))
    around = frame[top : round(at.y_px + at.radius_px), left : round(at.x_px + at.radius_px)].astype(int)
    return (around[..., 0] - around[..., 2] > 22).mean() > 0.08


def small_scope(
    seed=0, rig=SMALL, per_mm2=150, start="monolayer", clock=None, smear=None, mount="mounted", **changes
):
    rig = dataclasses.replace(rig, **{"size_px": SMALL.size_px, "um_per_px": SMALL.um_per_px, **changes})
    return VirtualMicroscope(rig, smear or Smear(seed, per_mm2, mount=mount), seed, clock, start)


def scan(scope, target=30, listener=None, cancel=None, finder=find_nuclei, **settings):
    return scan_slide(
        scope.for_scan(), finder, ScanSettings(target_cells=target, **settings), listener, cancel
    )


class AtField(Listener):
    """Does something when a field has been analysed, at which time the stage is on its way to the next."""

    def __init__(self, number, action):
        self.number, self.action = number, action

    def on_field(self, field, picture):
        if field.number == self.number:
            self.action()


def document_of(scanned):
    record = MemoryRecord({}, scanned.target)
    record.cells += scanned.cells
    return record.close(Ending(scanned.status, scanned.reason), {})
