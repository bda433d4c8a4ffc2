"""A virtual microscope with the calibration that `leukoscope calibrate` measures on it, errors and all."""

import dataclasses
import io
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path
from unittest import mock

from leukoscope.cli.main import main as leukoscope
from leukoscope.config.file import load_config
from leukoscope.instrument.calibration.file import Calibration, load_calibration
from leukoscope.scan.microscope import Geometry, Microscope
from leukoscope.simulator.optics import Mount
from leukoscope.simulator.rigs import Rig
from leukoscope.simulator.smear import Smear
from leukoscope.simulator.virtual import VirtualMicroscope

_ANOTHER_SLIDE = 1_000_000
_SLIDES = 4


@cache
def measured_calibration(rig: Rig, mount: Mount, seed: int) -> Calibration:
    """What the command stores for this rig, from the slide of this seed."""
    scope = VirtualMicroscope(rig, Smear(seed, mount=mount), seed)
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch("leukoscope.instrument.simulated.open_simulation", return_value=scope),
    ):
        path = Path(folder, "rig.toml")
        path.write_text(
            'version = 1\nstate_dir = "."\ncamera.driver = "simulated"\nstage.driver = "simulated"'
        )
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as messages:
            if leukoscope(["calibrate", "--config", str(path)]):
                raise SystemExit(f"{mount} slide {seed}: {messages.getvalue()}")
        return load_calibration(load_config(path))


def calibrated(scope: VirtualMicroscope) -> Microscope:
    """The microscope as a scan sees it, once calibrated on another slide. That takes none of its own clock's time."""
    with scope.clock.paused():
        calibration = measured_calibration(
            scope.rig, scope.smear.mount, _ANOTHER_SLIDE + scope.smear.seed % _SLIDES
        )
    geometry = Geometry(calibration.camera_to_stage, calibration.backlash, scope.rig.settle_s)
    return dataclasses.replace(
        scope.for_scan(), geometry=geometry, correct=calibration.flat_field(), pace=calibration.pace
    )
