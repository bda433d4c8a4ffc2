"""Showing a site's stain in the colours that a model learnt from."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from leukoscope.vision.density import log_level
from leukoscope.vision.image import Floats, Image
from leukoscope.vision.patch import CROP_PX, PATCH_UM_PER_PX, WHITE, resize

_LOG_LEVELS = log_level(np.arange(256, dtype=np.uint8)).ravel()
_DENSITY = np.maximum(_LOG_LEVELS[WHITE] - _LOG_LEVELS, 0)
_SIDE_PX = 32
_RADIUS_UM = np.hypot(*(np.indices((_SIDE_PX, _SIDE_PX)) - (_SIDE_PX - 1) / 2)) * (
    CROP_PX * PATCH_UM_PER_PX / _SIDE_PX
)
# The white cell in the middle and the red cells around it, and how many shades are taken from each.
_ZONES = ((_RADIUS_UM < 6, 6), (_RADIUS_UM > 9.5, 4))


class Restaining(NamedTuple):
    """A map between two stains' optical densities: a power for contrast, then a mix of B, G and R."""

    power: float
    mix: tuple[float, ...]
    """A 3 × 3 matrix, row by row."""

    def densities(self, shades: Floats) -> Floats:
        """Map densities, with B, G and R along the last axis."""
        mapped: Floats = shades**self.power @ np.reshape(self.mix, (3, 3))
        return mapped

    def crop(self, crop: Image) -> Image:
        """Map a white-balanced picture."""
        mapped = self.densities(cv2.LUT(crop, _DENSITY))
        return np.asarray(np.rint(np.interp(-mapped, _LOG_LEVELS - _LOG_LEVELS[WHITE], range(256))), np.uint8)


def palette(crop: Image) -> Floats:
    """Ten shades of a crop, as optical densities: the cell's from pale to dark, then its surroundings'."""
    density = cv2.LUT(resize(crop, _SIDE_PX, _SIDE_PX), _DENSITY)
    shades = []
    for zone, count in _ZONES:
        pixels = density[zone]
        shades += [part.mean(axis=0) for part in np.array_split(pixels[np.argsort(pixels[:, 1])], count)]
    return np.array(shades)


def in_known_colours(crop: Image, restainings: Sequence[Restaining], known_palettes: Floats) -> Image:
    """The crop restained if that brings it clearly nearer a known palette, so that the old stains still read."""

    def strangeness(shades: Floats) -> float:
        return float(((known_palettes - shades) ** 2).sum(axis=(1, 2)).min())

    own = palette(crop)
    best = min(restainings, key=lambda restaining: strangeness(restaining.densities(own)))
    return best.crop(crop) if strangeness(best.densities(own)) < strangeness(own) / 2 else crop
