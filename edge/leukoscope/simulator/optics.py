"""What lens, lamp and sensor do to a perfect picture."""

from functools import lru_cache

import cv2
import numpy as np

from leukoscope.vision.flatfield import FlatField, coarse
from leukoscope.vision.image import Floats, Image
from leukoscope.vision.patch import WHITE

_BLUR_PER_DEFOCUS = 0.25
_NOISE_SLACK_PX = 64


def defocus(image: Image, defocus_um: float, um_per_px: float, depth_of_field_um: float = 1.0) -> Image:
    """Blur by a Gaussian whose σ is 0.25 µm at the edge of the depth of field."""
    sigma_px = _BLUR_PER_DEFOCUS * abs(defocus_um) / depth_of_field_um / um_per_px
    if sigma_px < 0.2:
        return image
    if sigma_px < 4:
        return cv2.GaussianBlur(image, (0, 0), sigma_px)
    height, width = image.shape[:2]
    shrink = 2 if sigma_px < 8 else 4 if sigma_px < 32 else 8
    small = cv2.resize(image, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    # Shrinking and enlarging blur too: together by half a small pixel.
    small_sigma = min(np.sqrt((sigma_px / shrink) ** 2 - 0.25), 16)
    return cv2.resize(cv2.GaussianBlur(small, (0, 0), small_sigma), (width, height))


def _off_axis(size_px: tuple[int, int]) -> Floats:
    """The squared distance from the frame's centre: 1 in the corners."""
    x, y = (np.arange(side, dtype=np.float32) - (side - 1) / 2 for side in size_px)
    squared: Floats = (x**2 + y[:, None] ** 2) / (x[0] ** 2 + y[0] ** 2)
    return squared


@lru_cache(maxsize=2)
def _shading(
    size_px: tuple[int, int], vignetting: float, fading: float, cast: tuple[float, float, float]
) -> tuple[Image, Image]:
    """Per pixel and channel, the weights of a pixel's own colour and of its grey, in 255ths."""
    off_axis = _off_axis(size_px)[..., None]
    light = 255 * (1 - vignetting * off_axis) * np.array(cast, np.float32)
    grey = np.round(light * fading * off_axis)
    return (np.round(light) - grey).astype(np.uint8), grey.astype(np.uint8)


def shade(image: Image, vignetting: float, fading: float, cast: tuple[float, float, float]) -> Image:
    """Tint the picture, and take from its corners a share of their light and a share of their colour."""
    own, grey = _shading((image.shape[1], image.shape[0]), vignetting, fading, cast)
    luma = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
    cv2.multiply(luma, grey, dst=luma, scale=1 / 255)
    return cv2.add(cv2.multiply(image, own, scale=1 / 255), luma, dst=luma)


@lru_cache(maxsize=2)
def ideal_flat_field(
    size_px: tuple[int, int], vignetting: float, fading: float, cast: tuple[float, float, float]
) -> FlatField:
    """The product's own correction, set to undo `shade`."""
    off_axis = coarse(_off_axis(size_px))
    glass = WHITE * (1 - vignetting * off_axis[..., None]) * np.array(cast)
    return FlatField(size_px, glass, 1 - fading * off_axis, share=1.0)


@lru_cache(maxsize=2)
def _noise(height: int, width: int, spread: float) -> Image:
    shape = (height + _NOISE_SLACK_PX, width + _NOISE_SLACK_PX, 3)
    noise: Image = (
        (spread * np.random.default_rng(0).standard_normal(shape, np.float32)).round().astype(np.int8)
    )
    return noise


def add_noise(image: Image, spread: float, rng: np.random.Generator) -> Image:
    """Add sensor noise, cut at random from one sheet: fresh noise would cost more than all the rest."""
    height, width = image.shape[:2]
    top, left = rng.integers(_NOISE_SLACK_PX, size=2)
    sheet = _noise(height, width, spread)
    return cv2.add(image, sheet[top : top + height, left : left + width], dtype=cv2.CV_8U)
