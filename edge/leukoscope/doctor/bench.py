"""Timing the work of a scan on this machine, on fields of the drawn smear."""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from leukoscope.hardware.protocols import Position
from leukoscope.instrument.calibration.light import measure_glass
from leukoscope.model.classifier import Model
from leukoscope.simulator.faults import Fault
from leukoscope.simulator.rigs import LEADSCREW
from leukoscope.simulator.smear import Smear
from leukoscope.simulator.virtual import VirtualMicroscope
from leukoscope.vision.flatfield import FlatField
from leukoscope.vision.locate import locate_cells
from leukoscope.vision.patch import cut_patch
from leukoscope.vision.sharpness import sharpness

BENCH_RIG = LEADSCREW
_FIELDS = 6


def time_analysis(model: Model) -> dict[str, float]:
    """The median wall-clock milliseconds of each step."""
    rig = replace(BENCH_RIG, start_defocus_um=0.0, tilt_um_per_mm=0.0, ripple_um=0.0)
    scope = VirtualMicroscope(rig, Smear(seed=0, white_cells_per_mm2=40))
    scope.faults.add(Fault.NO_SLIDE)
    glass = measure_glass(scope.camera)
    scope.faults.clear()
    correct = FlatField(rig.size_px, glass, np.full(glass.shape[:2], 0.9), share=1.0)
    times_ms: dict[str, list[float]] = defaultdict(list)

    @contextmanager
    def timing(step: str) -> Iterator[None]:
        started_s = time.perf_counter()
        yield
        times_ms[step].append(1000 * (time.perf_counter() - started_s))

    for field in range(_FIELDS):
        scope.carriage.drive(Position(0.0, field * rig.size_px[1] * rig.um_per_px, 0.0))
        raw = scope.render()
        with timing("flat_field_ms_per_frame"):
            frame = correct(raw)
        with timing("sharpness_ms_per_frame"):
            sharpness(frame, rig.um_per_px)
        with timing("locate_ms_per_field"):
            locations = locate_cells(frame, rig.um_per_px)
        for location in locations:
            with timing("classify_ms_per_cell"):
                model.classify(
                    [cut_patch(frame, location.x_px, location.y_px, rig.um_per_px)], from_smear=True
                )
    return {step: round(statistics.median(values), 1) for step, values in times_ms.items()}
