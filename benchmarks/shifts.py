"""Synthetic microscopes and stains. None of this is used in training."""

from functools import cache

import cv2
import numpy as np

from leukoscope.vision.patch import white_balance

SOURCE_UM_PER_PX = 0.1
PI_UM_PER_PX = 0.21
_WAVELENGTHS_UM = (0.46, 0.54, 0.61)
_SIDE_PX = 384


@cache
def _transfer(wavelength_um: float, aperture: float, defocus_um: float) -> np.ndarray:
    """The optical transfer function of a perfect, defocused objective."""
    frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(_SIDE_PX, SOURCE_UM_PER_PX)] * 2))
    axial = np.sqrt(np.maximum(wavelength_um**-2 - frequency**2, 0))
    pupil = (frequency <= aperture / wavelength_um) * np.exp(2j * np.pi * defocus_um * axial)
    spread = np.abs(np.fft.ifft2(pupil)) ** 2
    return np.fft.rfft2(spread / spread.sum()).astype(np.complex64)


def pi_camera(image: np.ndarray, rng: np.random.Generator, defocus_um: float = 1.0) -> np.ndarray:
    """A 0.1 µm/px picture as a 40× objective of NA 0.65 and a bare Pi sensor would show it."""
    height, width = (min(side, _SIDE_PX) for side in image.shape[:2])
    padded = np.pad(
        image[:height, :width], ((0, _SIDE_PX - height), (0, _SIDE_PX - width), (0, 0)), "reflect"
    )
    light = (padded.astype(np.float32) / 255) ** 2.2
    channels = [
        np.fft.irfft2(np.fft.rfft2(light[..., index]) * _transfer(wavelength, 0.65, defocus_um))
        for index, wavelength in enumerate(_WAVELENGTHS_UM)
    ]
    zoom = SOURCE_UM_PER_PX / PI_UM_PER_PX
    light = np.dstack(channels)[:height, :width].astype(np.float32)
    light = cv2.resize(light, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    # The cell lies anywhere in the frame; towards the corners light and colour both fade.
    outwards = np.mean(rng.uniform(-1, 1, 2) ** 2)
    light += 0.5 * outwards * (light.mean(axis=2, keepdims=True) - light)
    electrons = 2500 * (1 - 0.4 * outwards) * np.maximum(light, 0)
    signal = (electrons + np.sqrt(electrons + 9) * rng.standard_normal(light.shape)) / 2700
    levels = (255 * np.clip(signal, 0, 1) ** (1 / 2.2)).astype(np.uint8)
    mosaic = levels[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = levels[::2, ::2, 2], levels[1::2, 1::2, 0]
    return cv2.cvtColor(mosaic, cv2.COLOR_BayerRGGB2BGR)


def _restain(patch: np.ndarray, mix: list[list[float]], power: float) -> np.ndarray:
    density = np.maximum(-np.log((patch.astype(np.float32) + 1) / 241), 0)
    return np.clip(240 * np.exp(-np.maximum(density**power @ np.array(mix).T, 0)), 0, 255).astype(np.uint8)


def _turn_hue(patch: np.ndarray, degrees: int, saturation: float, gamma: float) -> np.ndarray:
    """Unlike `_restain`, this is no power and mix of densities, so `adapt` cannot undo it exactly."""
    hsv = cv2.cvtColor(patch, cv2.COLOR_BGR2HSV).astype(np.float32)
    hsv[..., 0] = (hsv[..., 0] + degrees / 2) % 180
    hsv[..., 1] = np.clip(hsv[..., 1] * saturation, 0, 255)
    turned = cv2.cvtColor(hsv.astype(np.uint8), cv2.COLOR_HSV2BGR)
    return white_balance((255 * (turned / 255) ** gamma).astype(np.uint8))


STAINS = {
    "overstained, blue": lambda patch: _restain(patch, [[1.3, 0, 0], [0, 1.3, 0.3], [0, 1.2, 1.5]], 0.7),
    "faded, brown": lambda patch: _restain(patch, [[0.2, 0.45, 0], [0, 0.45, 0], [0, 0, 0.35]], 0.8),
    "red and blue swapped": lambda patch: _restain(patch, [[0, 0, 1.2], [0, 1, 0], [0.8, 0, 0]], 1.0),
    "hue towards red, dark": lambda patch: _turn_hue(patch, 60, 1.2, 1.6),
    "hue towards cyan, pale": lambda patch: _turn_hue(patch, -70, 0.7, 0.7),
}
"""Each takes a white-balanced patch to one far outside the training's augmentation."""
