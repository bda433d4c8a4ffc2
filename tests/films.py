"""A stored slide with its film, from a camera that is turned and mirrored on its stage."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from leukoscope.analysis.analysers import analysers_for
from leukoscope.domain.cell import Cell
from leukoscope.domain.field import Field
from leukoscope.domain.request import ScanRequest
from leukoscope.domain.result import Ending
from leukoscope.model.classifier import load_model
from leukoscope.run import Count, run
from leukoscope.simulator.drawn import DrawnCells
from leukoscope.simulator.real import RealCells
from leukoscope.simulator.rigs import LEADSCREW
from leukoscope.simulator.smear import Smear
from leukoscope.simulator.virtual import VirtualMicroscope
from leukoscope.store.recording import StoredRecord

RIG = dataclasses.replace(
    LEADSCREW, start_defocus_um=0.0, tilt_um_per_mm=0.0, ripple_um=0.0, rotation_deg=30, mirrored=True
)


class Slide(NamedTuple):
    id: str
    missed: Cell
    rejected: Cell


@functools.cache
def read_fields(cells_folder=None, count=2, per_mm2=90):
    """Fields side by side, each with its picture and what the analysers found."""
    cells = RealCells([cells_folder]) if cells_folder else DrawnCells()
    scope = VirtualMicroscope(RIG, Smear(seed=1, white_cells_per_mm2=per_mm2, cells=cells))
    reader, fields = Count(analysers_for(load_model()), ()), []
    for number in range(count):
        x_um, y_um = (RIG.turn @ np.array([number * RIG.size_px[0] * RIG.um_per_px, 0])).tolist()
        scope.stage.begin_move([scope.stage.position()._replace(x_um=x_um, y_um=y_um)])
        scope.stage.wait()
        scope.clock.sleep(1)
        image = scope.for_scan().correct(scope.render())
        field = Field(
            number, RIG.size_px, RIG.um_per_px, centre_um=scope.view().centre_um, turn=RIG.turn.tolist()
        )
        fields.append((field, image, reader.read(image, RIG.um_per_px, number)))
    return fields


def store_fields(store, fields, left_out=(), rejected=(), **request):
    def source(count):
        for field, image, findings in fields:
            count.add_field(field, lambda image=image: image, findings.measurements)
            for cell in findings.cells:
                if cell in rejected:
                    count.add_rejected(dataclasses.replace(cell, label="artefact", best_label="artefact"))
                elif cell not in left_out:
                    count.add_cell(cell)
        return Ending()

    return run(source, (), StoredRecord(store, ScanRequest(**request), load_model().identity))["id"]


def filmed_slide(store, cells_folder=None, **request):
    """The device is made to miss one whole cell of the first field, and to reject another."""
    fields = read_fields(cells_folder)
    missed, rejected = [cell for cell in fields[0][2].cells if not cell.cut][:2]
    return Slide(store_fields(store, fields, [missed], [rejected], **request), missed, rejected)
