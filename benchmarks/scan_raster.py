"""The baseline for `scan.py`: a raster that autofocuses on every field.

It drives the same virtual stage on the same clock, with the same overlap and the same run-ups. Everything else
favours it: it knows where the monolayer is, its autofocus never fails, and its analysis is perfect and free.
"""

import dataclasses

import numpy as np

from leukoscope.config.scan import ScanSettings
from leukoscope.hardware.protocols import Position
from leukoscope.scan.cancel import Cancel
from leukoscope.scan.frames import FrameGrabber
from leukoscope.scan.motion import Mover
from leukoscope.simulator.rigs import RIGS
from leukoscope.simulator.smear import Smear
from leukoscope.simulator.virtual import VirtualMicroscope

_STACK_UM = 1.0 * np.arange(-4, 5)
_SWEEP_UM = 124.0  # OpenFlexure's 2,000 steps of 62 nm
_RUN_FIELDS = 13
_WHOLE_CELL_MARGIN_UM = 8.0


def raster_seconds(rig_name: str, seed: int, target: int) -> float:
    """Instrument seconds to the target, on the smear and from the start that this seed gives a real scan."""
    rig = RIGS[rig_name]
    # Nobody looks at the frames, so a tiny sensor saves drawing them; an exposure takes just as long.
    scope = VirtualMicroscope(dataclasses.replace(rig, size_px=(64, 48)), Smear(seed), seed)
    mover = Mover(FrameGrabber(scope.for_scan(), Cancel(), lambda _: None), scope.stage, scope.limits)
    size_um = np.array(rig.size_px) * rig.um_per_px
    step_um, reach_um = size_um - ScanSettings.overlap_um, size_um / 2 - _WHOLE_CELL_MARGIN_UM
    towards_middle = -np.sign(scope.view().centre_um[0])
    visit = _nine_frames if rig_name == "leadscrew" else _sweep
    seen, fields = set(), 0
    while len(seen) < target:
        run, along = divmod(fields, _RUN_FIELDS)
        visit(
            scope, mover, *(step_um * (towards_middle * run, _RUN_FIELDS - 1 - along if run % 2 else along))
        )
        centre = np.array(scope.view().centre_um)
        seen.update(scope.smear.cells_within(centre - reach_um, centre + reach_um))
        fields += 1
    return scope.clock.now_s()


def _nine_frames(scope, mover, x_um, y_um):
    """A stack upwards through the last field's focus. Its sharpest frame serves, so there is no tenth."""
    centre_um = mover.target.z_um - scope.defocus_um()
    for offset_um in _STACK_UM:
        mover.begin(Position(x_um, y_um, centre_um + offset_um))
        mover.shoot()


def _sweep(scope, mover, x_um, y_um):
    """Down half the sweep, up all of it while filming, down again, and up to the peak: 6 s on `flexure`."""
    here = Position(x_um, y_um, mover.target.z_um)
    mover.begin(here)
    scope.stage.wait()
    peak = here._replace(z_um=here.z_um - scope.defocus_um())
    low, high = (here._replace(z_um=here.z_um + side * _SWEEP_UM / 2) for side in (-1, 1))
    scope.stage.begin_move([low, high, low])
    scope.stage.wait()
    mover.stands = low
    mover.begin(peak)
    mover.shoot()
