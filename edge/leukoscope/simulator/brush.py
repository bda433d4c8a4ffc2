"""Shapes and textures from which cells are drawn. Lengths are in µm, from the middle of the picture."""

import cv2
import numpy as np

from leukoscope.vision.image import Floats, Image
from leukoscope.vision.patch import WHITE

UM_PER_PX = 0.2
Colour = tuple[int, int, int]


class Brush:
    """A small picture of bare glass, and the random strokes that stain it.

    A shape is an array of depths: positive inside, and near its outline the distance from it.
    """

    def __init__(self, side_um: float, rng: np.random.Generator) -> None:
        self._rng = rng
        side_px = 2 * round(side_um / UM_PER_PX / 2) + 1
        axis = (np.arange(side_px, dtype=np.float32) - side_px // 2) * UM_PER_PX
        x, y = np.meshgrid(axis, axis)
        angle = rng.uniform(0, 2 * np.pi)
        self._plane = ((x + 1j * y) * np.exp(1j * angle)).astype(np.complex64)
        self._picture = np.full((side_px, side_px, 3), WHITE, np.float32)

    def between(self, low: float, high: float) -> float:
        """A random number."""
        return float(self._rng.uniform(low, high))

    def mottle(self, grain_um: float) -> Floats:
        """Smooth noise of unit spread."""
        noise = self._rng.standard_normal(self._plane.shape, dtype=np.float32)
        smooth = cv2.GaussianBlur(noise, (0, 0), grain_um / UM_PER_PX)
        unit: Floats = (smooth - smooth.mean()) / smooth.std()
        return unit

    def blob(self, radius: float, at: complex = 0, stretch: float = 1.0, wobble: float = 0.02) -> Floats:
        """A roundish shape. `stretch` lengthens it along the picture's own, random, axis."""
        offset = self._plane - at
        x, y = offset.real / stretch, offset.imag * stretch
        bearing = np.arctan2(y, x)
        outline = np.ones_like(bearing)
        for waves in range(2, 7):
            size = wobble * self.between(0, 3) / waves
            outline += size * np.cos(waves * bearing + self.between(0, 2 * np.pi))
        depth: Floats = radius * outline - np.hypot(x, y)
        return depth

    def arc(self, radius: float, span: float, half_widths: list[float], at: complex = 0) -> Floats:
        """A curved band of `span` radians, whose half-width passes through the given values."""
        along = np.linspace(0, 1, 6 * len(half_widths))
        centres = at + radius * np.exp(1j * span * (along - 0.5))
        widths = np.interp(along, np.linspace(0, 1, len(half_widths)), half_widths)
        depth: Floats = np.max(
            [float(w) - np.abs(self._plane - complex(c)) for c, w in zip(centres, widths, strict=True)],
            axis=0,
        )
        return depth

    def grains(self, within: Floats, grain_um: float, rarity: float) -> Floats:
        """Granules inside a shape. At a `rarity` of 0 they fill half of it, at 1 a sixth."""
        depth: Floats = np.minimum(within, (self.mottle(grain_um) - rarity) * grain_um * 1.5)
        return depth

    def stain(
        self, shape: Floats, colour: Colour, strength: Floats | float = 1.0, edge_um: float = 0.3
    ) -> None:
        """Fill a shape. `strength` multiplies the optical density, pixel by pixel if it is an array."""
        density = -np.log(np.array(colour, np.float32) / WHITE)
        density *= self._rng.normal(1, 0.02, 3).astype(np.float32) * self.between(0.92, 1.08)
        paint = WHITE * np.exp(-density * np.maximum(strength, 0)[..., None])
        self._picture += (paint - self._picture) * cover(shape, edge_um)[..., None]

    def picture(self) -> Image:
        """What an objective in focus shows of the strokes so far."""
        image: Image = cv2.GaussianBlur(self._picture, (0, 0), 0.45).round().astype(np.uint8)
        return image


def cover(shape: Floats, edge_um: float = 0.3) -> Floats:
    """The share of each pixel that a shape covers."""
    share: Floats = np.clip(shape / edge_um + 0.5, 0, 1).astype(np.float32)
    return share


def rim(shape: Floats, width_um: float) -> Floats:
    """1 at a shape's outline, fading inwards."""
    fading: Floats = np.exp(-np.maximum(shape, 0) / width_um)
    return fading
