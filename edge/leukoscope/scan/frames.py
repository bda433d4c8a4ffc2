"""Taking one frame, with the checks that every frame needs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leukoscope.errors import HardwareError
from leukoscope.scan.cancel import Cancel
from leukoscope.scan.ending import ScanEndedError
from leukoscope.scan.microscope import Microscope
from leukoscope.vision.coverage import covered_share, thumbnail
from leukoscope.vision.image import Floats, Image
from leukoscope.vision.registration import pattern
from leukoscope.vision.sharpness import Texture, contrast, crispness, sharpness, texture

_DARK_LEVEL = 25


class Plane(NamedTuple):
    """The height from which each row of a frame was taken. Rows are exposed in turn, while Z may be moving."""

    z_um: float
    slope: float = 0.0
    rows_um: tuple[float, float] = (-math.inf, math.inf)
    """The part of the field that the frame shows, from the centre down."""

    @property
    def is_whole(self) -> bool:
        """Whether the frame shows all of the field."""
        return bool(np.isinf(self.rows_um).all())

    def at(self, places_um: Floats, around_um: float) -> Floats:
        """The height at each place (n × 2), or NaN unless the frame shows this much around it."""
        down_um, (top_um, bottom_um) = places_um[:, 1], self.rows_um
        shown = (down_um - around_um >= top_um) & (down_um + around_um <= bottom_um)
        return np.where(shown, self.z_um + self.slope * down_um, np.nan)


@dataclass(frozen=True, eq=False)
class Shot:
    """A raw frame. Its measures are worked out when first asked for, on the part that correction keeps."""

    frame: Image
    size_px: tuple[int, int]
    um_per_px: float
    captured_s: float
    plane: Plane
    detail_share: float | None = None
    """Set if the slide was moving: how much of the fine detail that is known to leave."""
    sharper: "Shot | None" = None
    """Set if this frame is good only for finding white cells. Red cells are then taken from that one."""

    @property
    def z_um(self) -> float:
        """The height at the frame's centre."""
        return self.plane.z_um

    @property
    def in_motion(self) -> bool:
        """Whether the slide was moving."""
        return self.detail_share is not None

    @property
    def size_um(self) -> Floats:
        """Width and height on the slide."""
        size: Floats = np.array(self.size_px) * self.um_per_px
        return size

    @cached_property
    def sharpness(self) -> float:
        """See `vision.sharpness.sharpness`."""
        return sharpness(self.kept, self.um_per_px)

    @cached_property
    def contrast(self) -> float:
        """See `vision.sharpness.contrast`."""
        return contrast(self.kept, self.um_per_px)

    @cached_property
    def crispness(self) -> float:
        """See `vision.sharpness.crispness`."""
        return crispness(self.kept, self.um_per_px)

    @cached_property
    def texture(self) -> Texture:
        """See `vision.sharpness.texture`. What motion is known to cost is put back, or it would pass for defocus."""
        seen = texture(self.kept, self.um_per_px)
        return seen._replace(detail=seen.detail / self.detail_share) if self.detail_share else seen

    @property
    def tiles_um(self) -> Floats:
        """The centres of the texture's tiles (n × 2), from the frame's centre and along its axes."""
        counts = self.texture.detail.shape[::-1]
        x, y = np.meshgrid(*((np.arange(count) + 0.5) / count - 0.5 for count in counts))
        centres: Floats = np.column_stack([x.ravel(), y.ravel()]) * self.size_um
        return centres

    @cached_property
    def coverage(self) -> float:
        """The share of the field that red cells cover."""
        return covered_share(self._thumbnail)

    @cached_property
    def pattern(self) -> Image:
        """What registration compares."""
        return pattern(self._thumbnail)

    @cached_property
    def _thumbnail(self) -> Floats:
        own = thumbnail(self.kept, self.um_per_px)
        if not self.sharper:
            return own
        down_um = ((np.arange(len(own)) + 0.5) / len(own) - 0.5) * self.size_um[1]
        top_um, bottom_um = self.sharper.plane.rows_um
        return np.where(((down_um > top_um) & (down_um < bottom_um))[:, None], self.sharper._thumbnail, own)

    @property
    def kept(self) -> Image:
        """The part of the raw frame that correction keeps."""
        width, height = self.size_px
        top, left = (self.frame.shape[0] - height) // 2, (self.frame.shape[1] - width) // 2
        return self.frame[top : top + height, left : left + width]


class Retake(NamedTuple):
    """Another frame of a field, from the height that suits the cells at these pixels (n × 2)."""

    shot: Shot
    cells_px: Floats


class Spare(NamedTuple):
    """A frame that was taken from another height on the way through a field. It costs nothing until it is used."""

    plane: Plane
    take: Callable[[], Shot]


class FrameGrabber:
    """Takes frames until the scan is cancelled, and tells `on_shot` of each."""

    def __init__(self, microscope: Microscope, cancel: Cancel, on_shot: Callable[[Shot], None]) -> None:
        self.microscope = microscope
        self._cancel, self._on_shot = cancel, on_shot
        self._size_px: tuple[int, int] | None = None

    def check_cancel(self) -> None:
        """End the scan if that has been asked for."""
        if self._cancel.reason:
            raise ScanEndedError("cancelled", self._cancel.reason)

    def take(self, z_um: float = 0.0) -> Shot:
        """A fresh frame, noted as taken at this height."""
        self.check_cancel()
        frame = self.microscope.camera.capture()
        return self.accept(frame, self.microscope.clock.now_s(), Plane(z_um))

    def accept(
        self, frame: Image, captured_s: float, plane: Plane, detail_share: float | None = None
    ) -> Shot:
        """Check a frame that has just arrived."""
        microscope = self.microscope
        if np.percentile(frame[::24, ::24, 1], 98) < _DARK_LEVEL:
            raise HardwareError("the field is dark: the lamp is off, or something blocks the light")
        if self._size_px is None:
            height, width = microscope.correct(frame).shape[:2]
            self._size_px = width, height
        shot = Shot(frame, self._size_px, microscope.geometry.um_per_px, captured_s, plane, detail_share)
        self._on_shot(shot)
        return shot
