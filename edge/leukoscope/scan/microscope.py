"""What a scan needs to know about the microscope that it runs on."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from leukoscope.hardware.protocols import Camera, Clock, Limits, Position, Stage
from leukoscope.vision.image import Floats, Image

NO_BACKLASH = Position(0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Geometry:
    """How the camera and the stage relate."""

    camera_to_stage: tuple[tuple[float, float], tuple[float, float]]
    """Times a point's offset from the frame's centre in pixels, the XY move in µm that centres it."""
    backlash: Position = NO_BACKLASH
    settle_s: float = 0.0

    @classmethod
    def aligned(cls, um_per_px: float, backlash: Position = NO_BACKLASH, settle_s: float = 0.0) -> "Geometry":
        """For a camera whose rows and columns follow the stage's X and Y."""
        return cls(((um_per_px, 0.0), (0.0, um_per_px)), backlash, settle_s)

    @property
    def um_per_px(self) -> float:
        """The size of a pixel on the slide."""
        (a, b), (c, d) = self.camera_to_stage
        return math.sqrt(abs(a * d - b * c))

    @property
    def turn(self) -> Floats:
        """The matrix from µm along the frame's axes to µm along the stage's."""
        turn: Floats = np.array(self.camera_to_stage) / self.um_per_px
        return turn


@dataclass(frozen=True)
class Pace:
    """How a microscope images in motion, along the frame's columns. Only a calibration that passed gives one."""

    um_per_s: float
    lag_s: float
    """How long the slide trails one that would set off at full speed as soon as asked."""
    stretch: float
    """The share by which a frame covers more of the slide while the view moves down it, and less while up."""
    detail_share: float = 1.0
    """How much of a still frame's fine detail a moving one keeps."""


def unchanged(frame: Image) -> Image:
    """The correction for a camera that needs none."""
    return frame


@dataclass(frozen=True)
class Microscope:
    """A lit microscope with a slide on it. With no stage and no limits, the user moves the slide."""

    camera: Camera
    stage: Stage | None
    clock: Clock
    limits: Limits | None
    geometry: Geometry
    correct: Callable[[Image], Image] = unchanged
    """Flat field and colour. It may crop the frame, but only about the centre."""
    xy_um_per_s: float = math.inf
    """The top speed. It also gives the first estimate of the time left, before any field has been timed."""
    pace: Pace | None = None
    """With none, the stage stops at every field."""
