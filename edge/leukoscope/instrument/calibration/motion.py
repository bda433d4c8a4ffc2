"""What the stage's moves do to the picture: the camera-to-stage matrix, and the backlash of each axis."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leukoscope.hardware.protocols import Position
from leukoscope.instrument.calibration.fading import Overlap
from leukoscope.instrument.calibration.file import CalibrationError
from leukoscope.scan.cancel import Cancel
from leukoscope.scan.focus_search import search_focus
from leukoscope.scan.frames import FrameGrabber
from leukoscope.scan.microscope import Microscope
from leukoscope.scan.motion import Mover
from leukoscope.vision.image import Floats, Image
from leukoscope.vision.registration import shift_px
from leukoscope.vision.sharpness import contrast

MAX_BACKLASH_UM = 200.0

_STRIDE_SHARE = 0.2
_STRIDES = 5
_PEAK_SHARE = 0.75
_PAST_PEAK = 5  # depths of field; a dry smear has a lesser peak of contrast on the other side of focus


class AxisMotion(NamedTuple):
    """One of X and Y, as the camera sees it."""

    px_per_um: Floats
    """How far the view moves across and down."""
    backlash_um: float
    overlaps: list[Overlap]


class StageProbe:
    """Moves one axis at a time, with no allowance for backlash, and looks. The scale need only be rough."""

    def __init__(self, microscope: Microscope, um_per_px: float) -> None:
        assert microscope.stage
        assert microscope.limits
        self._microscope, self._stage, self._limits = microscope, microscope.stage, microscope.limits
        self._um_per_px = um_per_px

    def measure_z(self, depth_of_field_um: float, range_um: float) -> float:
        """The backlash: the gap between the peaks of contrast going up and going down. Ends in focus."""
        start_um, past_um = self._stage.position().z_um, _PAST_PEAK * depth_of_field_um
        top_um, bottom_um = start_um + range_um, start_um - range_um - MAX_BACKLASH_UM
        self._go(2, max(start_um - range_um, self._limits.low.z_um))
        _, best = self._pass_focus(3 * depth_of_field_um, top_um, past_um, 0)
        down_um, _ = self._pass_focus(-depth_of_field_um, bottom_um, past_um, best)
        up_um, _ = self._pass_focus(depth_of_field_um, top_um, past_um, best)
        backlash_um = max(up_um - down_um, 0.0)
        self._focus(up_um, backlash_um, depth_of_field_um)
        return backlash_um

    def measure_axis(self, axis: int) -> AxisMotion:
        """Stride forwards with the slack taken up, then back: the view falls short by the backlash."""
        frame = self._microscope.camera.capture()
        stride_um = _STRIDE_SHARE * min(self._microscope.correct(frame).shape[:2]) * self._um_per_px
        _, _, frame = self._stride_until_view_moves(axis, stride_um, frame)
        moved_um, moved_px, overlaps = 0.0, np.zeros(2), []
        for _ in range(_STRIDES):
            step_um, overlap = self._stride(axis, stride_um, frame)
            moved_um, moved_px, frame = moved_um + step_um, moved_px + overlap.moved_px, overlap.after
            overlaps.append(overlap)
        px_per_um = moved_px / moved_um
        back_um, back_px, _ = self._stride_until_view_moves(axis, -stride_um, frame)
        seen_um = float(back_px @ px_per_um / (px_per_um @ px_per_um))
        return AxisMotion(px_per_um, max(seen_um - back_um, 0.0), overlaps)

    def _stride_until_view_moves(
        self, axis: int, stride_um: float, frame: Image
    ) -> tuple[float, Floats, Image]:
        moved_um, moved_px = 0.0, np.zeros(2)
        while np.linalg.norm(moved_px) * self._um_per_px < abs(stride_um) / 4:
            if abs(moved_um) > MAX_BACKLASH_UM:
                raise CalibrationError(
                    f"the picture stood still while {'XY'[axis]} moved {abs(moved_um):.0f} µm; "
                    "check that motor, its coupling, and that the slide is held"
                )
            step_um, overlap = self._stride(axis, stride_um, frame)
            moved_um, moved_px, frame = moved_um + step_um, moved_px + overlap.moved_px, overlap.after
        return moved_um, moved_px, frame

    def _stride(self, axis: int, stride_um: float, before: Image) -> tuple[float, Overlap]:
        """How far the motor moved, and what the camera saw of it."""
        start_um = self._stage.position()[axis]
        after, correct = self._go(axis, start_um + stride_um), self._microscope.correct
        moved_px = shift_px(correct(before), correct(after), self._um_per_px)
        if moved_px is None:
            raise CalibrationError(
                f"a move of {abs(stride_um):.0f} µm in {'XY'[axis]} lost sight of the field; "
                "check that axis's step size, and that the monolayer is in view"
            )
        return self._stage.position()[axis] - start_um, Overlap(before, after, np.array(moved_px))

    def _focus(self, near_um: float, backlash_um: float, depth_um: float) -> None:
        """Focus as a scan does. Optics too coarse for that stay where they are, to be refused for their scale."""
        geometry = replace(self._microscope.geometry, backlash=Position(0.0, 0.0, backlash_um))
        grabber = FrameGrabber(replace(self._microscope, geometry=geometry), Cancel(), lambda _: None)
        mover = Mover(grabber, self._stage, self._limits)
        if not search_focus(mover, mover.shoot_at(near_um), depth_um, depth_um):
            mover.shoot_at(near_um)

    def _pass_focus(
        self, step_um: float, end_um: float, past_um: float, expected: float
    ) -> tuple[float, float]:
        """Step until the contrast has peaked and fallen. Returns the peak's height and its contrast."""
        end_um = float(np.clip(end_um, self._limits.low.z_um, self._limits.high.z_um))
        heights: list[float] = []
        values: list[float] = []
        best, passed = 0.0, False
        for target_um in np.arange(self._stage.position().z_um + step_um, end_um, step_um):
            values.append(contrast(self._microscope.correct(self._go(2, target_um)), self._um_per_px))
            heights.append(self._stage.position().z_um)
            best = max(values)
            risen = best > _PEAK_SHARE * expected if expected else best > max(2 * values[0], 1.0)
            passed = risen and values[-1] < _PEAK_SHARE * best
            if passed and abs(heights[-1] - heights[values.index(best)]) >= past_um:
                break
        if not passed:
            raise CalibrationError(
                "moving Z within its limits found no peak of sharpness; check the Z motor, the focus and [limits]"
            )
        return float(np.average(heights, weights=np.maximum(np.array(values) - _PEAK_SHARE * best, 0))), best

    def _go(self, axis: int, target_um: float) -> Image:
        place = list(self._stage.position())
        place[axis] = float(target_um)
        self._stage.begin_move([Position(*place)])
        self._stage.wait()
        self._microscope.clock.sleep(self._microscope.geometry.settle_s)
        return self._microscope.camera.capture()
