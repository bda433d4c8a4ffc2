"""Measures of focus.

Cells bend light as well as absorb it, most of all on a dry smear. So the contrast of red cells goes on rising for
some µm past focus, and short of focus their edges fade and then return inverted. Detail as fine as granules and
chromatin does peak where white cells are sharpest, and red cells' edges hold enough of it to stand in for them.
"""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from leukoscope.vision.density import log_level
from leukoscope.vision.image import Floats, Image
from leukoscope.vision.patch import resize

_WINDOW_UM = 170
_TILE_UM = 65
_DETAIL_CYCLES_PER_UM = 0.8
_DETAIL_REACH_UM = 1.0
_EDGE_UM_PER_PX = 0.84
_UPRIGHT_AGREEMENT = 0.6
_CONTRAST_SHARE = 0.0005
# Detail for each unit of edges. A sharp step has about 0.008, so twice that comes only from fringes.
_LEAST_DETAIL_SHARE = 0.0018
_MOST_DETAIL_SHARE = 0.016
_LEAST_UPRIGHTNESS = 0.9
_NOTHING = 1e-9
_LEAST_CONTRAST_SHARE = 0.2


class Texture(NamedTuple):
    """How strongly green varies at three scales, tile by tile, whatever the lamp's level.

    Every stain absorbs green, and in one colour a lens's colour error cannot pass for a change of focus.
    """

    detail: Floats
    """Ripples about 1.25 µm long."""
    edges: Floats
    """The slopes at cells' outlines."""
    bodies: Floats
    """Whole cells against the glass. It tells how much there is to see."""

    @property
    def clarity(self) -> Floats:
        """Detail, marked down for the two signs of lensing: outlines that have swollen, or faded."""
        unswollen = self.bodies / (self.bodies + self.edges)
        unfaded = np.minimum(_MOST_DETAIL_SHARE * self.edges / self.detail, 1) ** 2
        clarity: Floats = self.detail * unswollen * unfaded
        return clarity


def texture(frame: Image, um_per_px: float) -> Texture:
    """Measure a frame in tiles of about 65 µm."""
    tiles = tuple(max(round(side * um_per_px / _TILE_UM), 1) for side in frame.shape[1::-1])

    def by_tile(values: Floats) -> Floats:
        return np.maximum(cv2.resize(values, tiles, interpolation=cv2.INTER_AREA), _NOTHING)

    binning = max(int(0.44 / um_per_px), 1)
    green, um_per_px = _binned(cv2.extractChannel(frame, 1), binning).astype(np.float32), binning * um_per_px
    kernel = _detail_kernel(um_per_px)
    across, down = cv2.filter2D(green, -1, kernel[None]), cv2.filter2D(green, -1, kernel[:, None])
    coarse = _coarse(green, um_per_px)
    coarsest = _binned(coarse, 3)
    light = np.maximum(by_tile(coarse), 1) ** 2 / 1000
    energies = _energy(across, down, across, down), _slopes(coarse, coarse), _slopes(coarsest, coarsest)
    return Texture(*(by_tile(energy) / light for energy in energies))


def uprightness(frame: Image, um_per_px: float) -> float:
    """1 if the picture darkens where the stain deepens; down to 0 where defocus has inverted its edges."""
    blue, green, red = cv2.split(log_level(_coarse(_middle(frame, um_per_px), um_per_px)))
    stain = green - (blue + red) / 2
    both = float(_slopes(green, green).mean() * _slopes(stain, stain).mean())
    agreement = float(_slopes(green, stain).mean()) / both**0.5 if both > 0 else 0.0
    return float(np.clip(agreement / _UPRIGHT_AGREEMENT, 0, 1))


def sharpness(frame: Image, um_per_px: float) -> float:
    """Highest where the white cells of the frame's middle are sharpest, even if none is in view.

    It grows with the number of cells, so it compares only frames of the same field.
    """
    middle = texture(_middle(frame, um_per_px), um_per_px)
    # Detail is gone a few µm from focus. A trace of contrast shows the way from further off.
    energy = uprightness(frame, um_per_px) * middle.clarity.mean() + _CONTRAST_SHARE * middle.edges.mean()
    return float(100 * np.sqrt(energy))


def contrast(frame: Image, um_per_px: float) -> float:
    """Rises from some 50 µm out to within a few µm of focus. It compares only frames of the same field."""
    green = _coarse(cv2.extractChannel(_middle(frame, um_per_px), 1), um_per_px).astype(np.float32)
    return 1000 * max(float(_slopes(green, green).mean()), 0.0) / max(float(green.mean()), 1.0) ** 2


def crispness(frame: Image, um_per_px: float) -> float:
    """Clarity for the amount of cells in view, so it compares fields. It is 0 for a frame that is plainly blurred."""
    middle = texture(_middle(frame, um_per_px), um_per_px)
    # Outlines that outweigh the cells' bodies are the mark of defocus on a dry smear, so they raise the bar.
    lensing = np.maximum(middle.edges / middle.bodies, 1)
    share = middle.detail / middle.edges
    fine = np.median(share / lensing) >= _LEAST_DETAIL_SHARE and np.median(share) <= _MOST_DETAIL_SHARE
    if not fine or uprightness(frame, um_per_px) < _LEAST_UPRIGHTNESS:
        return 0.0
    return float(np.median(middle.clarity / middle.bodies))


def has_edges(frame_contrast: float, usual_contrast: float) -> bool:
    """Whether a frame shows more than noise, given the `contrast` of a like field in focus."""
    return frame_contrast >= _LEAST_CONTRAST_SHARE * usual_contrast


def _middle(frame: Image, um_per_px: float) -> Image:
    """Lenses are best there."""
    side = round(_WINDOW_UM / um_per_px)
    top, left = (max(length - side, 0) // 2 for length in frame.shape[:2])
    return frame[top : top + side, left : left + side]


def _binned(image: Image, factor: int) -> Image:
    rows, columns = (max(side // factor, 1) for side in image.shape[:2])
    return resize(image[: rows * factor, : columns * factor], columns, rows)


def _coarse(image: Image, um_per_px: float) -> Image:
    zoom = min(um_per_px / _EDGE_UM_PER_PX, 1.0)
    return resize(image, round(image.shape[1] * zoom), round(image.shape[0] * zoom))


@lru_cache(maxsize=4)
def _detail_kernel(um_per_px: float) -> Floats:
    """A Gabor filter that passes its own frequency whole."""
    reach = max(round(3 * _DETAIL_REACH_UM / um_per_px), 1)
    x_um = um_per_px * np.arange(-reach, reach + 1)
    wave = np.sin(2 * np.pi * _DETAIL_CYCLES_PER_UM * x_um)
    tapered = wave * np.exp(-((x_um / _DETAIL_REACH_UM) ** 2) / 2)
    kernel: Floats = tapered / (tapered @ wave)
    return kernel


def _slopes(first: Floats, second: Floats) -> Floats:
    """The product of two images' slopes at each pixel."""
    return _energy(*(cv2.Sobel(image, -1, x, 1 - x, ksize=1) for image in (first, second) for x in (1, 0)))


def _energy(across: Floats, down: Floats, other_across: Floats, other_down: Floats) -> Floats:
    """The product of two filters' answers at each pixel, free of sensor noise.

    Each answer is multiplied by its neighbour along the edge, which shares its signal but not its noise.
    """
    energy: Floats = across * np.roll(other_across, 1, axis=0) + down * np.roll(other_down, 1, axis=1)
    return energy
