"""A USB camera, through OpenCV's Video4Linux backend."""

import threading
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


class UsbCamera:
    """Exposure and white balance are locked. It has no colour gains: the flat field makes glass white."""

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
        return Exposure(units * _EXPOSURE_UNIT_US, red_gain=1.0, blue_gain=1.0)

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

    def _fresh_frame(self) -> Image:
        """The queued frames are old, and so are those still on their way through the camera."""
        flushed = all(self._video.grab() for _ in range(self._stale_frames))
        delivered, frame = self._video.read() if flushed else (False, None)
        if not delivered or frame is None:
            raise self._failure("delivers no frames; check the cable")
        return frame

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
