"""Exposure, white balance and flat field."""

import cv2
import numpy as np

from leukoscope.hardware.protocols import AdjustableCamera, Camera, Exposure
from leukoscope.instrument.calibration.file import CalibrationError
from leukoscope.vision.flatfield import GRID, coarse, well_lit
from leukoscope.vision.image import Floats, Image
from leukoscope.vision.patch import background_colour

DARKEST_LEVEL = 80
DETAIL = (4 * GRID[0], 4 * GRID[1])

_GLASS_LEVEL = 210
_CLIPPED_LEVEL = 250
_TIME_US = (100, 100_000)
_COLOUR_GAINS = (0.25, 8.0)
_BLANK_FRAMES = 8
_MOST_FLICKER = 0.04
_MOST_DIRT = 0.02
_LEAST_RESPONSE = 1.15


def choose_exposure(camera: Camera) -> Exposure:
    """Lock the camera where bare glass is bright, unclipped and white, as far as it can be set."""
    if not isinstance(camera, AdjustableCamera):
        return Exposure()
    exposure = camera.set_exposure(Exposure())
    # Pixel values follow a tone curve that we do not know, so each round closes only part of the gap.
    for _ in range(20):
        previous = exposure
        exposure = camera.set_exposure(_improved(exposure, background_colour(camera.capture())))
        if np.allclose(exposure[:3], previous[:3], rtol=0.01):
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
    red_gain, blue_gain = gains.round(3).tolist()
    return exposure._replace(red_gain=red_gain, blue_gain=blue_gain)


def check_exposure_is_obeyed(camera: Camera, exposure: Exposure) -> None:
    """Some cameras accept an exposure, and go on choosing their own. The view must be of bare glass."""
    if not isinstance(camera, AdjustableCamera):
        return
    levels = []
    for factor in (0.25, 2):
        camera.set_exposure(exposure._replace(time_us=round(np.clip(exposure.time_us * factor, *_TIME_US))))
        # An automatic gain needs some frames to undo the change.
        for _ in range(_BLANK_FRAMES):
            frame = camera.capture()
        levels.append(float(background_colour(frame).max()))
    camera.set_exposure(exposure)
    if levels[1] < _LEAST_RESPONSE * levels[0]:
        raise CalibrationError(
            "the camera accepts an exposure but its picture ignores it, so colours would drift from field "
            "to field; use a camera with true manual exposure"
        )


def measure_glass(camera: Camera) -> Floats:
    """The grid of a blank field's B, G and R."""
    frames = np.array([detail(camera.capture()) for _ in range(_BLANK_FRAMES)])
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
    if _spots(blank[..., 1])[well_lit(blank)].mean() > _MOST_DIRT:
        raise CalibrationError(
            "the field is not blank; move to clear glass, and clean the slide and the lens"
        )
    return glass


def _spots(green: Floats) -> Image:
    """What is darker than all its surroundings. The padding keeps a vignetted edge from being so."""
    reach = 15
    padded = np.pad(green, reach, mode="edge")
    around = cv2.morphologyEx(padded, cv2.MORPH_CLOSE, np.ones((2 * reach + 1,) * 2, np.uint8))
    spots: Image = green < 0.95 * around[reach:-reach, reach:-reach]
    return spots


def detail(frame: Image) -> Floats:
    """The frame at a size where red cells still show, and noise hardly does."""
    return cv2.resize(frame.astype(np.float32), DETAIL, interpolation=cv2.INTER_AREA)
