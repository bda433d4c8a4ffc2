"""Optical density against the bare glass beside each cell, exact enough to show a pale platelet."""

from typing import NamedTuple

import cv2
import numpy as np

from leukoscope.vision.density import glass, log_level, quantile
from leukoscope.vision.image import Floats, Image

_GLASS_REACH_UM = 20
_NEAR_UM, _FAR_UM = 10, 40
_STEP = 3
_LEAST_CONTRAST = 0.08


class Absorbance(NamedTuple):
    """Each is in B, G and R."""

    density: Floats
    red_cell: Floats
    """A typical one's density."""
    bare: Floats
    """n × 3: the densities of some pixels of glass, which show the noise."""


def absorbance(image: Image, lit: Image, um_per_px: float) -> Absorbance | None:
    """None if the picture shows no cells."""
    level = log_level(image)
    coarse, seen = level[1::_STEP, 1::_STEP], lit[1::_STEP, 1::_STEP] > 0
    rough = glass(cv2.extractChannel(image, 1), _GLASS_REACH_UM / um_per_px)[1::_STEP, 1::_STEP]
    green = log_level(rough) - coarse[..., 1]
    if seen.sum() < 50 or not (contrast := _contrast(green[seen])):
        return None
    # The brightest pixels overshoot the glass by the noise, and more beside a glare, so its mean is taken instead.
    near, far = (round(um / um_per_px / _STEP) | 1 for um in (_NEAR_UM, _FAR_UM))
    lightest = cv2.blur(cv2.erode(green, np.ones((near, near), np.uint8)), (near, near))
    bare = (green < np.minimum(lightest, 0.5 * contrast) + max(0.2 * contrast, 0.03)) & seen
    weighted = cv2.merge([*cv2.split(coarse * bare[..., None]), bare.astype(np.float32)])
    sums = cv2.blur(cv2.blur(weighted, (near, near)), (3, 3)) + 0.02 * cv2.blur(weighted, (far, far))
    sums += 1e-4 * np.array(cv2.mean(weighted), np.float32)
    if not sums[..., 3].all():
        return None
    clear = sums[..., :3] / sums[..., 3:]
    pixels = clear - coarse
    cells = pixels[seen & (pixels[..., 1] > 0.6 * contrast)]
    if not len(cells):
        return None
    density = cv2.resize(clear, image.shape[1::-1], interpolation=cv2.INTER_LINEAR) - level
    return Absorbance(density, np.median(cells[:: len(cells) // 2000 + 1], axis=0), pixels[bare])


def _contrast(green: Floats) -> float | None:
    """Roughly a red cell's density."""
    light, darkest = quantile(green, 0.05), quantile(green, 0.97)
    if darkest - light < _LEAST_CONTRAST:
        return None
    # The darkest may lie in nuclei.
    return quantile(green[green > light + max(0.07, 0.15 * (darkest - light))], 0.5) - light
