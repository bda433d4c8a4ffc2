"""Exposure, white balance, flat field and the fading of colour."""

from collections.abc import Sequence

import cv2
import numpy as np

from leukoscope.calibration.record import CalibrationError
from leukoscope.hardware.protocols import AdjustableCamera, Camera, Exposure
from leukoscope.vision.flatfield import GRID, coarse, well_lit
from leukoscope.vision.image import Floats, Image
from leukoscope.vision.patch import background_colour

DARKEST_LEVEL = 80

_GLASS_LEVEL = 210
_CLIPPED_LEVEL = 250
_TIME_US = (100, 100_000)
_COLOUR_GAINS = (0.25, 8.0)
_BLANK_FRAMES = 8
_MOST_FLICKER = 0.04
_MOST_DIRT = 0.02
_DETAIL = (4 * GRID[0], 4 * GRID[1])


def choose_exposure(camera: Camera) -> Exposure:
    """Lock the camera where bare glass is bright, unclipped and white, as far as it can be set."""
    if not isinstance(camera, AdjustableCamera):
        return Exposure()
    exposure = camera.set_exposure(Exposure())
    # Pixel values follow a tone curve that we do not know, so each round closes only part of the gap.
    for _ in range(20):
        previous = exposure
        exposure = camera.set_exposure(_improved(exposure, background_colour(camera.capture())))
        if np.allclose(exposure, previous, rtol=0.01):
            break
    return exposure


def _improved(exposure: Exposure, glass: Floats) -> Exposure:
    blue, green, red = glass.tolist()
    brightest = max(blue, green, red)
    factor = 0.5 if brightest >= _CLIPPED_LEVEL else min(_GLASS_LEVEL / brightest, 4)
    exposure = exposure._replace(time_us=round(np.clip(exposure.time_us * factor, *_TIME_US)))
    if not DARKEST_LEVEL <= brightest < _CLIPPED_LEVEL:
        return exposure
    gains = np.clip([exposure.red_gain * green / red, exposure.blue_gain * green / blue], *_COLOUR_GAINS)
    return Exposure(exposure.time_us, *gains.round(3).tolist())


def measure_glass(camera: Camera) -> Floats:
    """The grid of a blank field's B, G and R."""
    frames = np.array([_detail(camera.capture()) for _ in range(_BLANK_FRAMES)])
    blank = frames.mean(axis=0)
    glass = coarse(blank)
    brightest = glass.max(axis=(0, 1))
    if brightest.max() >= _CLIPPED_LEVEL:
        raise CalibrationError("the blank field is overexposed; dim the lamp, or lower light.brightness")
    if brightest.max() < DARKEST_LEVEL:
        raise CalibrationError("the blank field is dark; switch the lamp on, or raise light.brightness")
    if brightest.min() < brightest.max() / 3:
        raise CalibrationError("the blank field is strongly coloured; use a white lamp with no filter")
    if max(np.abs(coarse(frame) - glass).max() for frame in frames) > _MOST_FLICKER * brightest.max():
        raise CalibrationError("the lamp flickers; run it at full brightness from a steady supply")
    green = blank[..., 1]
    spots = green < 0.95 * cv2.morphologyEx(green, cv2.MORPH_CLOSE, np.ones((31, 31), np.uint8))
    if spots[well_lit(blank)].mean() > _MOST_DIRT:
        raise CalibrationError(
            "the field is not blank; move to clear glass, and clean the slide and the lens"
        )
    return glass


def measure_saturation(frames: Sequence[Image], glass: Floats) -> Floats:
    """The grid of the share of colour that is kept, from uncorrected frames of a monolayer.

    Red cells have one colour, so their colour for a given darkness should be the same all over the frame.
    """
    bare = cv2.resize(glass, _DETAIL)
    absorbed = np.array([1 - _detail(frame) / np.maximum(bare, 1) for frame in frames], np.float32)
    darkness = absorbed @ np.array([0.114, 0.587, 0.299], np.float32)
    stained = (darkness > 0.08) & well_lit(bare)
    if stained.mean() < 0.05:
        raise CalibrationError("too few red cells show; calibrate on the monolayer of a stained smear")
    colour = (absorbed - darkness[..., None])[stained]
    hue = np.median(colour, axis=0)
    if np.linalg.norm(hue) < 0.01:
        raise CalibrationError("the smear shows no colour; calibrate on a stained one, with a colour camera")
    terms = np.broadcast_to(_smooth_terms(_DETAIL), (*stained.shape, 7))[stained]
    surface = _robust_fit(terms * darkness[stained][:, None], colour @ hue / np.linalg.norm(hue))
    saturation = _smooth_terms(GRID) @ surface
    kept: Floats = np.clip(saturation / saturation[well_lit(glass)].max(), 0.05, 1)
    return kept


def _detail(frame: Image) -> Floats:
    return cv2.resize(frame.astype(np.float32), _DETAIL, interpolation=cv2.INTER_AREA)


def _smooth_terms(size: tuple[int, int]) -> Floats:
    """At each place, the terms of a bowl that may be off centre, oval and flat-bottomed."""
    x, y = np.meshgrid(*((2 * np.arange(side) + 1) / side - 1 for side in size))
    return np.dstack([np.ones_like(x), x, y, x * x, y * y, x * y, (x * x + y * y) ** 2])


def _robust_fit(terms: Floats, values: Floats) -> Floats:
    """Least squares that leaves out what does not follow the rest: nuclei, platelets and dirt."""
    typical = np.ones(len(values), bool)
    for _ in range(4):
        weights: Floats = np.linalg.lstsq(terms[typical], values[typical], rcond=None)[0]
        misses = np.abs(values - terms @ weights)
        typical = misses <= 4 * np.median(misses)
    return weights
