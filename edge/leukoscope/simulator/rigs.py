"""The reference rigs. Their figures are assumptions, not measurements of hardware."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from leukoscope.hardware.protocols import Position
from leukoscope.vision.image import Floats


@dataclass(frozen=True)
class Rig:
    """The mechanics and optics of a virtual microscope."""

    xy_um_per_s: float
    xy_um_per_s2: float
    z_um_per_s: float
    backlash: Position
    settle_s: float
    travel_um: float = 12_000.0
    dome_radius_um: float = math.inf
    tilt_um_per_mm: float = 3.0
    ripple_um: float = 1.0
    start_defocus_um: float = 30.0
    size_px: tuple[int, int] = (1640, 1232)
    um_per_px: float = 0.21
    rotation_deg: float = 0.0
    mirrored: bool = False
    frames_per_s: float = 20.0
    exposure_s: float = 200e-6
    """What a full exposure takes under this lamp."""
    readout_s: float = 0.025
    """From the top row's exposure to the bottom row's."""
    shake_um: float = 0.1
    """How far a moving slide shakes, either way."""
    depth_of_field_um: float = 1.0
    vignetting: float = 0.3
    """The share of light lost in the corners."""
    edge_fading: float = 0.25
    """The share of colour lost in the corners."""
    colour_cast: tuple[float, float, float] = (0.88, 0.95, 1.0)
    noise: float = 2.0
    """Standard deviation, in grey levels."""

    @property
    def turn(self) -> Floats:
        """The matrix from µm along the frame's axes to µm along the stage's."""
        cos, sin = math.cos(math.radians(self.rotation_deg)), math.sin(math.radians(self.rotation_deg))
        flip = -1.0 if self.mirrored else 1.0
        return np.array([[flip * cos, -sin], [flip * sin, cos]])


LEADSCREW = Rig(
    xy_um_per_s=2000.0,
    xy_um_per_s2=20_000.0,
    z_um_per_s=200.0,
    backlash=Position(10.0, 10.0, 2.0),
    settle_s=0.1,
    travel_um=20_000.0,
)
FLEXURE = Rig(
    xy_um_per_s=80.0,
    xy_um_per_s2=math.inf,
    z_um_per_s=62.0,
    backlash=Position(16.0, 16.0, 12.0),
    settle_s=0.3,
    dome_radius_um=75_000.0,
)
SMALL = dataclasses.replace(LEADSCREW, size_px=(400, 300), um_per_px=0.35, start_defocus_um=5.0)
"""A small sensor, which makes a frame cheap. For tests, with a dense smear."""

RIGS = {"leadscrew": LEADSCREW, "flexure": FLEXURE, "small": SMALL}
