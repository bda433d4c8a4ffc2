"""What a moving slide does to a frame that is read out row by row."""

import cv2
import numpy as np

from leukoscope.simulator.rigs import Rig
from leukoscope.vision.image import Floats, Image

_SHAKE_HZ = 150.0


def margins_px(rig: Rig, moved_px: Floats) -> Floats:
    """How far beyond a still frame's sides, and its top and bottom, a moving one may see."""
    margins: Floats = np.ceil(np.abs(moved_px) / 2 + 2 * rig.shake_um / rig.um_per_px + 4).astype(int)
    return margins


def in_motion(wider: Image, rig: Rig, moved_px: Floats, exposure_s: float, rng: np.random.Generator) -> Image:
    """The frame, from the view of its middle row with `margins_px`, and the view's move from top row to bottom.

    Shake both bends the rows and blurs them by its whole width, however short the exposure.
    """
    shake_px = rig.shake_um / rig.um_per_px if moved_px.any() else 0.0
    across, down = (
        np.convolve(_box(abs(moved) * exposure_s / rig.readout_s), _box(2 * shake_px)) for moved in moved_px
    )
    blurred = cv2.sepFilter2D(wider, -1, across, down)
    width, height = rig.size_px
    rows = np.arange(height)
    shares = (rows[:, None] + 0.5) / height - 0.5
    wobble = shake_px * np.sin(2 * np.pi * (_SHAKE_HZ * rig.readout_s * shares + rng.random(2)))
    lefts, tops = (margins_px(rig, moved_px) + shares * moved_px + wobble).astype(np.float32).T
    x = lefts[:, None] + np.arange(width, dtype=np.float32)
    y = np.repeat((tops + rows).astype(np.float32)[:, None], width, axis=1)
    frame: Image = cv2.remap(blurred, x, y, cv2.INTER_CUBIC)
    return frame


def _box(length_px: float) -> Floats:
    """An even smear of this length. One shorter than two pixels gets the kernel of the same variance."""
    if length_px < 2:
        side = length_px**2 / 24
        return np.array([side, 1 - 2 * side, side])
    reach = int(length_px / 2) + 1
    weights: Floats = np.clip(length_px / 2 + 0.5 - np.abs(np.arange(-reach, reach + 1)), 0, 1) / length_px
    return weights
