"""Evening out a camera's light and colour across the frame.

Both faults are smooth, so each is kept as a coarse grid: `glass`, the B, G and R of a blank field, and
`saturation`, the share of its colour that each place keeps.
"""

import cv2
import numpy as np

from leukoscope.errors import InputError
from leukoscope.vision.image import Floats, Image
from leukoscope.vision.patch import WHITE

GRID = (48, 36)

# Correcting more than this would mostly amplify noise, so such edges are cropped away.
_LEAST_LIGHT = 0.4
_LEAST_SATURATION = 0.5


def coarse(image: Floats) -> Floats:
    """The mean of each cell of the grid."""
    return cv2.resize(image.astype(np.float32), GRID, interpolation=cv2.INTER_AREA)


def well_lit(glass: Floats) -> Image:
    """Which places get enough light to correct."""
    lit: Image = np.all(glass >= _LEAST_LIGHT * glass.max(axis=(0, 1)), axis=2)
    return lit


def usable_share(glass: Floats, saturation: Floats) -> float:
    """How much of the width and height, about the centre, is bright and colourful enough to correct."""
    poor = ~well_lit(glass) | (saturation < _LEAST_SATURATION)
    # From the centre to the nearer side of each cell, as a share of the way to the frame's edge.
    y, x = ((np.abs(2 * np.arange(side) + 1 - side) - 1) / side for side in poor.shape)
    return float(np.maximum(x, y[:, None])[poor].min(initial=1.0).clip(0))


class FlatField:
    """Makes bare glass `WHITE` everywhere, restores faded colour, and crops about the centre to `share`."""

    def __init__(self, size_px: tuple[int, int], glass: Floats, saturation: Floats, share: float) -> None:
        width, height = self._size_px = size_px
        left, top = (round(side * (1 - share) / 2) for side in size_px)
        self._window = slice(top, height - top), slice(left, width - left)
        # What is cropped away still bleeds into its neighbours when a grid is enlarged.
        darkest = _LEAST_LIGHT * glass.max(axis=(0, 1))
        self._gain, self._gain_unit = self._per_pixel(WHITE / np.maximum(glass, darkest))
        boost = np.maximum(1 / np.maximum(saturation, _LEAST_SATURATION) - 1, 0)
        self._boost = self._per_pixel(np.dstack([boost] * 3)) if boost.max() > 0.02 else None

    def __call__(self, frame: Image) -> Image:
        """The corrected frame."""
        if frame.shape[1::-1] != self._size_px:
            raise InputError(f"the frame is {frame.shape[1::-1]}, but the calibration is for {self._size_px}")
        even = cv2.multiply(frame[self._window], self._gain, scale=self._gain_unit)
        if self._boost is None:
            return even
        boost, unit = self._boost
        grey = cv2.cvtColor(cv2.cvtColor(even, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
        # Bytes hold no sign, so what lies above grey and what lies below it are boosted apart.
        above, below = cv2.subtract(even, grey), cv2.subtract(grey, even, dst=grey)
        cv2.add(even, cv2.multiply(above, boost, dst=above, scale=unit), dst=even)
        return cv2.subtract(even, cv2.multiply(below, boost, dst=below, scale=unit), dst=even)

    def _per_pixel(self, grid: Floats) -> tuple[Image, float]:
        """Bytes and their unit: a quarter of the memory of floats, and quicker to multiply by."""
        factors = cv2.resize(grid.astype(np.float32), self._size_px)[self._window]
        unit = max(float(factors.max()), 1e-6) / 255
        return cv2.convertScaleAbs(factors, alpha=1 / unit), unit
