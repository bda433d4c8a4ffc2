"""A USB camera, through OpenCV's Video4Linux backend."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

import cv2

from leukoscope.config.cameras import UsbCameraSettings
from leukoscope.errors import HardwareError
from leukoscope.hardware.deadline import Result, within
from leukoscope.hardware.protocols import Exposure
from leukoscope.vision.image import Image

_BUFFERS = 2
_MANUAL_EXPOSURE = 1
_EXPOSURE_UNIT_US = 100
_RETRY_EVERY_S = 0.02
_RETRYING_SHARE = 0.8
"""Of the deadline, so that a camera that keeps failing is told from one that hangs."""

# A camera forgets these when it loses power, and any other program may change them.
_PICTURE_CONTROLS = {
    "gain": cv2.CAP_PROP_GAIN,
    "white_balance": cv2.CAP_PROP_WB_TEMPERATURE,
    "brightness": cv2.CAP_PROP_BRIGHTNESS,
    "contrast": cv2.CAP_PROP_CONTRAST,
    "saturation": cv2.CAP_PROP_SATURATION,
    "hue": cv2.CAP_PROP_HUE,
    "gamma": cv2.CAP_PROP_GAMMA,
    "sharpness": cv2.CAP_PROP_SHARPNESS,
    "backlight": cv2.CAP_PROP_BACKLIGHT,
}


class UsbCamera:
    """Exposure, gain and white balance are locked. It has no colour gains: the flat field makes glass white."""

    def __init__(self, settings: UsbCameraSettings, exposure: Exposure) -> None:
        self._settings = settings
        # A call that hung is still inside OpenCV, which must not be entered twice.
        self._busy = threading.Lock()
        self._video = self._timed(lambda: cv2.VideoCapture(str(settings.device), cv2.CAP_V4L2))
        try:
            self._stale_frames = self._timed(self._configure) + settings.latency_frames
            self.set_exposure(exposure)
        except BaseException:
            self.close()
            raise

    def set_exposure(self, exposure: Exposure) -> Exposure:
        units = max(1, round(exposure.time_us / _EXPOSURE_UNIT_US))
        if not self._timed(lambda: self._video.set(cv2.CAP_PROP_EXPOSURE, units)):
            raise self._failure("does not let its exposure be set")
        controls = self._timed(lambda: self._hold_controls(dict(exposure.controls)))
        return Exposure(units * _EXPOSURE_UNIT_US, red_gain=1.0, blue_gain=1.0, controls=controls)

    def capture(self) -> Image:
        return self._timed(self._fresh_frame)

    def close(self) -> None:
        with suppress(HardwareError):
            self._timed(self._video.release)

    def _configure(self) -> int:
        """Returns how many frames the driver queues."""
        video, size_px = self._video, self._settings.size_px
        if not video.isOpened():
            raise self._failure("cannot be opened; check the cable, the video group, and /dev/v4l/by-id")
        video.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*self._settings.pixel_format))
        video.set(cv2.CAP_PROP_FRAME_WIDTH, size_px[0])
        video.set(cv2.CAP_PROP_FRAME_HEIGHT, size_px[1])
        video.set(cv2.CAP_PROP_BUFFERSIZE, _BUFFERS)
        chosen_px = (round(video.get(cv2.CAP_PROP_FRAME_WIDTH)), round(video.get(cv2.CAP_PROP_FRAME_HEIGHT)))
        if chosen_px != size_px:
            raise self._failure(f"has no size of {size_px}; its nearest is {chosen_px}")
        video.set(cv2.CAP_PROP_AUTO_EXPOSURE, _MANUAL_EXPOSURE)
        # A control that the camera lacks reads -1, and needs no switching off.
        for control, name in ((cv2.CAP_PROP_AUTO_WB, "white balance"), (cv2.CAP_PROP_AUTOFOCUS, "focus")):
            video.set(control, 0)
            if video.get(control) > 0:
                raise self._failure(f"does not let its automatic {name} be switched off")
        return max(_BUFFERS, round(video.get(cv2.CAP_PROP_BUFFERSIZE)))

    def _hold_controls(self, stored: dict[str, int]) -> tuple[tuple[str, int], ...]:
        """Set each control to its stored value, or else to its present one. Returns those that it has."""
        held = {}
        for name, control in _PICTURE_CONTROLS.items():
            value = stored.get(name, round(self._video.get(control)))
            if self._video.set(control, value) and round(self._video.get(control)) == value:
                held[name] = value
            elif name in stored:
                raise self._failure(f"does not take its calibrated {name}; run `leukoscope calibrate`")
        return tuple(held.items())

    def _fresh_frame(self) -> Image:
        """The queued frames are old, and so are those still on their way through the camera."""
        give_up_s = time.monotonic() + _RETRYING_SHARE * self._settings.timeout_s
        stale = self._stale_frames
        while True:
            if stale and self._video.grab():
                stale -= 1
            elif not stale and (frame := self._read()) is not None:
                return frame
            elif time.monotonic() < give_up_s:
                time.sleep(_RETRY_EVERY_S)
            else:
                raise self._failure("delivers no frames; check the cable")

    def _read(self) -> Image | None:
        try:
            delivered, frame = self._video.read()
        except cv2.error:
            # An empty MJPG frame fails an assertion in the decoder.
            return None
        return frame if delivered else None

    def _timed(self, call: Callable[[], Result]) -> Result:
        def alone() -> Result:
            with self._busy:
                return call()

        try:
            return within(self._settings.timeout_s, alone)
        except TimeoutError:
            raise self._failure(
                f"hung: no frame within {self._settings.timeout_s:g} s; check the cable"
            ) from None
        except cv2.error as error:
            raise self._failure(f"failed ({error.err})") from error

    def _failure(self, problem: str) -> HardwareError:
        return HardwareError(f"the camera {self._settings.device} {problem}")
