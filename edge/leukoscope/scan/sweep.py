"""Taking a field's frame as the slide goes by.

Each field has a move of its own, which is steady while its frames are taken. So its height profits from the
field just before, a soft cell is a short way back, and a host that hangs leaves the stage less than a field further on.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Literal, NamedTuple

import cv2
import numpy as np

from leukoscope.config.scan import ScanSettings
from leukoscope.hardware.protocols import Position, TimedCamera, TimedFrame
from leukoscope.scan.frames import FrameGrabber, Plane, Shot, Spare
from leukoscope.scan.microscope import Microscope, Pace
from leukoscope.scan.motion import Mover, run_up_um
from leukoscope.vision.image import Image

MOST_BLUR_UM = 0.3

Outcome = Literal["good", "went back", "spoilt"]

# Any more of the way is covered at full speed, while Z goes back down.
_LONGEST_LEAD_S = 0.4
_STEADY_S = 0.04
_SPARES_APART_S = 0.04
_SPARES_APART_UM = 7.0
_SPARE_RISE = 0.9  # depths of field
_FURTHEST = 0.8  # frame heights
_ON_THE_SPOT_UM = 0.5
_RECENT = 12
_GIVE_UP: dict[Outcome, tuple[int, str]] = {
    "spoilt": (
        4,
        "frames taken in motion were soft or out of place; run `leukoscope calibrate` if this recurs",
    ),
    "went back": (8, "most fields needed frames at several heights, which is quicker at rest"),
}


def set_up(microscope: Microscope, settings: ScanSettings) -> Microscope:
    """The microscope with its pace only if that may be used, and then with frames cut to the rows that all have."""
    pace, camera = microscope.pace, microscope.camera
    if not (pace and settings.sweep and microscope.stage and isinstance(camera, TimedCamera)):
        return replace(microscope, pace=None)
    if pace.um_per_s > 1.001 * min(microscope.xy_um_per_s, MOST_BLUR_UM / camera.exposure_s):
        return replace(microscope, pace=None)

    def correct(frame: Image) -> Image:
        whole = microscope.correct(frame)
        lost = math.ceil(len(whole) * abs(pace.stretch) / 2)
        return whole[lost : len(whole) - lost]

    return replace(microscope, correct=correct)


def unstretched(frame: Image, stretch: float, down_px: int = 0) -> Image:
    """Undo the rolling shutter about the middle row, and move the picture down. Unseen rows repeat its edge."""
    height, width = frame.shape[:2]
    more = round(height * stretch / 2)
    true = cv2.resize(frame, (width, height + 2 * more), interpolation=cv2.INTER_CUBIC)
    top, bottom = more - down_px, more - down_px + height
    seen = true[max(top, 0) : bottom]
    return cv2.copyMakeBorder(seen, max(-top, 0), max(bottom - len(true), 0), 0, 0, cv2.BORDER_REPLICATE)


class _Pass(NamedTuple):
    """One move through a field. Its frames are the spare below, the main one, and the spare above."""

    frames: list[Callable[[], TimedFrame]]
    due_s: float
    apart_s: float
    z_um: float
    z_um_per_s: float
    sense: int


class Sweeper:
    """Times a steady move so that one of the camera's frames falls on the field. Other work fits before `shoot`.

    Z rises all the while, so frames just before and after show most of the field from below and above.
    """

    def __init__(self, mover: Mover, grabber: FrameGrabber, pace: Pace, depth_of_field_um: float) -> None:
        microscope = grabber.microscope
        assert isinstance(microscope.camera, TimedCamera)
        self._mover, self._grabber, self._pace, self._depth_um = mover, grabber, pace, depth_of_field_um
        self._camera, self._clock, self._geometry = microscope.camera, microscope.clock, microscope.geometry
        self._pass: Callable[[], _Pass] | None = None
        self._recent: deque[Outcome] = deque(maxlen=_RECENT)
        self.ended: str | None = None
        """Why it sweeps no more."""

    @property
    def is_under_way(self) -> bool:
        """Whether a frame is waiting for `shoot`."""
        return self._pass is not None

    def begin(self, target: Position, *, downwards: bool) -> bool:
        """Set off through the target, along the frame's columns. False, with no move, if it must be a stop."""
        pace, mover, sense = self._pace, self._mover, 1 if downwards else -1
        _, period_s = self._camera.last_frame_s()
        apart_s = period_s * math.ceil(max(_SPARES_APART_S, _SPARES_APART_UM / pace.um_per_s) / period_s)
        heading = sense * self._geometry.turn[:, 1]
        velocity = np.append(pace.um_per_s * heading, _SPARE_RISE * self._depth_um / apart_s)
        run_out_s = max(pace.lag_s, 0) + _STEADY_S + apart_s
        way_s = float(heading @ np.subtract(target, mover.stands)[:2]) / pace.um_per_s
        lead_s = max(min(way_s, _LONGEST_LEAD_S), run_out_s)
        start, end = target - velocity * lead_s, target + velocity * run_out_s
        low, high = mover.reach
        high_um = high - run_up_um(self._geometry.backlash) * (1, 1, 0)
        if self.ended or (np.minimum(start, end) < low).any() or (np.maximum(start, end) > high_um).any():
            return False
        # A step back by a hair would cost a run-up.
        on_the_spot = (np.abs(start - mover.stands) < _ON_THE_SPOT_UM) & (True, True, False)
        signs = np.where(velocity < 0, -1.0, 1.0)
        mover.begin(Position(*np.where(on_the_spot, mover.stands, start).tolist()), signs)

        @cache
        def glide() -> _Pass:
            mover.wait()
            soonest_s = self._clock.now_s() + pace.lag_s + lead_s
            due_s = soonest_s + (self._camera.last_frame_s()[0] - soonest_s) % period_s
            frames = self._camera.book([due_s - apart_s, due_s, due_s + apart_s])
            self._clock.sleep(due_s - pace.lag_s - lead_s - self._clock.now_s())
            mover.glide(target, Position(*end.tolist()), signs, float(np.linalg.norm(velocity)))
            return _Pass(frames, due_s, apart_s, target.z_um, float(velocity[2]), sense)

        self._pass = glide
        # Other work overlaps whichever is longer: the way to the start, or the glide.
        if way_s < 2 * lead_s:
            glide()
        return True

    def shoot(self) -> tuple[Shot, list[Spare]]:
        """Wait for the field's frame. The stage may still be moving afterwards."""
        assert self._pass
        passing, self._pass = self._pass(), None
        below, middle, above = passing.frames
        main = self._collect(middle)

        def plane(at_s: float) -> Plane:
            pace, height_um = self._pace, len(main.frame) * self._geometry.um_per_px
            seen_um, down_um = height_um * (1 + passing.sense * pace.stretch), shift_um(at_s)
            slope = passing.z_um_per_s * pace.stretch * height_um / pace.um_per_s / seen_um
            z_um = passing.z_um + passing.z_um_per_s * (at_s - passing.due_s) - slope * down_um
            top_um = down_um - seen_um / 2 if down_um > 0 else -math.inf
            return Plane(z_um, slope, (top_um, down_um + seen_um / 2 if down_um < 0 else math.inf))

        def shift_um(at_s: float) -> float:
            return passing.sense * self._pace.um_per_s * (at_s - main.at_s)

        def shot(timed: TimedFrame) -> Shot:
            down_px = round(shift_um(timed.at_s) / self._geometry.um_per_px)
            # A frame that came very late shows nothing of the field, and its plane says so.
            down_px = int(np.clip(down_px, -_FURTHEST * len(timed.frame), _FURTHEST * len(timed.frame)))
            frame = unstretched(timed.frame, passing.sense * self._pace.stretch, down_px)
            captured_s = timed.at_s + self._camera.exposure_s
            return self._grabber.accept(frame, captured_s, plane(timed.at_s), self._pace.detail_share)

        return shot(main), [
            Spare(plane(main.at_s - passing.apart_s), lambda: shot(self._collect(below))),
            Spare(plane(main.at_s + passing.apart_s), lambda: shot(self._collect(above))),
        ]

    def note(self, outcome: Outcome) -> None:
        """Hear what became of the last field, and give up if too many frames were of little use."""
        self._recent.append(outcome)
        for kind, (most, reason) in _GIVE_UP.items():
            if self._recent.count(kind) >= most:
                self.ended = self.ended or reason

    def _collect(self, booked: Callable[[], TimedFrame]) -> TimedFrame:
        self._grabber.check_cancel()
        timed = booked()
        self._grabber.check_cancel()
        return timed
