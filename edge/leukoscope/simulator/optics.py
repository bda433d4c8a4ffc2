"""What lens, lamp and sensor do to a perfect picture."""

from functools import lru_cache
from typing import Literal

import cv2
import numpy as np

from leukoscope.vision.flatfield import FlatField, coarse
from leukoscope.vision.image import Floats, Image
from leukoscope.vision.patch import WHITE

Mount = Literal["dry", "mounted"]
"""What lies on the smear: air, or oil or a mountant, which nearly match the refractive index of its cells."""

MOUNTS: tuple[Mount, ...] = ("dry", "mounted")

# The delay of light for each unit of blue density. Blue is absorbed by all of a cell, and not just by its nucleus.
_DELAY_UM = {"dry": 1.2, "mounted": 0.12}
# Some lensing adds to the contrast of granules, so dry cells are sharpest this many depths of field past their plane.
_SHARPEST = {"dry": 0.5, "mounted": 0.0}
_SHOULDER_UM = 0.35  # a dried cell slopes down to the glass
_WAVELENGTHS_UM = (0.46, 0.54, 0.61)
_COLOUR_FOCUS = (0.3, 0.0, 0.2)  # an achromat focuses blue and red past green, by these depths of field
_BLUR_PER_DEFOCUS = 0.25
_NOISE_SLACK_PX = 64
_DENSITY = -np.log(np.maximum(np.arange(256, dtype=np.float32), 1) / WHITE)


def blur_um(defocus_um: float, depth_of_field_um: float) -> float:
    """The σ by which the condenser's cone of light spreads a point: 0.25 µm at the edge of the depth of field."""
    return _BLUR_PER_DEFOCUS * abs(defocus_um) / depth_of_field_um


def defocus(
    image: Image,
    defocus_um: float,
    um_per_px: float,
    depth_of_field_um: float = 1.0,
    mount: Mount = "mounted",
) -> Image:
    """A picture of a smear, as it looks with Z this far past the white cells' sharpest, towards the slide.

    Cells delay light as well as absorb it, so they act as lenses: past focus their rims darken and gain a halo,
    and short of it they pale. This is Fresnel diffraction by thin cells, under a Gaussian condenser.
    """
    height, width = image.shape[:2]
    shrink = int(np.clip(blur_um(defocus_um, depth_of_field_um) / um_per_px / 1.2, 1, 8))
    size = max(width // shrink, 1), max(height // shrink, 1)
    small = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    more_x, more_y = (2 * cv2.getOptimalDFTSize((side + 1) // 2) - side for side in size)
    small = cv2.copyMakeBorder(small, 0, more_y, 0, more_x, cv2.BORDER_REFLECT)
    px_um = shrink * um_per_px
    down, across = ((np.arange(side, dtype=np.float32) / (2 * side * px_um)) ** 2 for side in small.shape[:2])

    def wave(rate: complex) -> Floats:
        """exp(rate × frequency²), with what has died away set to zero: tiny floats are slow."""
        factors = (np.exp(rate * axis) * (rate.real * axis > -12) for axis in (down, across))
        product: Floats = np.outer(*(factor.astype(np.complex64) for factor in factors))
        return product

    delay_um = _DELAY_UM[mount] * cv2.dct(cv2.LUT(small[..., 0], _DENSITY))
    delay_um *= wave(-2 * (np.pi * _SHOULDER_UM) ** 2).real
    # Shrinking and enlarging blur too: together by half a small pixel.
    spent_um2 = px_um**2 / 4 if shrink > 1 else 0.0
    colours = []
    for colour, wavelength_um, shift in zip(cv2.split(small), _WAVELENGTHS_UM, _COLOUR_FOCUS, strict=True):
        z_um = defocus_um + (_SHARPEST[mount] - shift) * depth_of_field_um
        spread_um2 = blur_um(z_um, depth_of_field_um) ** 2 - spent_um2
        transfer = wave(complex(-2 * np.pi**2 * spread_um2, np.pi * wavelength_um * z_um))
        light = cv2.idct(cv2.dct(colour.astype(np.float32)) * transfer.real)
        bent = cv2.exp(cv2.idct(delay_um * transfer.imag) * (-4 * np.pi / wavelength_um))
        colours.append(cv2.multiply(light, bent, dtype=cv2.CV_8U))
    seen: Image = cv2.resize(cv2.merge(colours)[: size[1], : size[0]], (width, height))
    return seen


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
