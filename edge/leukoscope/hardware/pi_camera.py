"""A Raspberry Pi camera module, through picamera2."""

import functools
import gc
import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any

from leukoscope.config.cameras import PiCameraSettings
from leukoscope.errors import HardwareError
from leukoscope.hardware.deadline import in_background, within
from leukoscope.hardware.libraries import load_library
from leukoscope.hardware.protocols import Exposure, TimedFrame
from leukoscope.hardware.tuning import Tuning, read_tuning, without_adaptation, without_lens
from leukoscope.vision.image import Image

_BUFFERS = 4
_NOISE_REDUCTION_OFF = 0

_Fetched = tuple[Image, dict[str, Any]]


class PiCamera:
    """One sensor mode, with everything automatic switched off."""

    def __init__(self, settings: PiCameraSettings, exposure: Exposure) -> None:
        self._settings = settings
        self._exposure = exposure
        self._beat: tuple[float, float] | None = None
        picamera2 = load_library("picamera2").Picamera2
        with self._reporting("cannot be opened; check its ribbon cable, and that no other program holds it"):
            own = settings.tuning_file
            tuning = read_tuning(own) if own else without_lens(_stock_tuning(picamera2, settings.number))
            self._camera = picamera2(settings.number, tuning=without_adaptation(tuning))
        try:
            self._configure()
            self.set_exposure(exposure)
        except BaseException:
            self.close()
            raise

    def set_exposure(self, exposure: Exposure) -> Exposure:
        """Controls given before a start hold from the first frame; later ones lag by many."""

        def restart() -> None:
            self._camera.stop()
            self._camera.set_controls(_controls(exposure))
            self._camera.start()

        with self._reporting("cannot be started"):
            within(self._settings.timeout_s, restart)
        self._exposure, self._beat = exposure, None
        return exposure

    @property
    def exposure_s(self) -> float:
        return self._exposure.time_us / 1e6

    def capture(self) -> Image:
        # Only `flush` drops the frames that were exposed while the stage still moved.
        return self._collect(in_background(lambda: self._fetch(flush=True))).frame

    def last_frame_s(self) -> tuple[float, float]:
        if self._beat is None:
            self.capture()
        assert self._beat
        return self._beat

    def book(self, times_s: Sequence[float]) -> list[Callable[[], TimedFrame]]:
        # Given a time, `flush` drops each frame whose exposure began before it.
        _, period_s = self.last_frame_s()
        fetches: list[Future[_Fetched]] = []
        for at_s in times_s:
            fetches.append(
                in_background(
                    functools.partial(self._fetch, round(1e9 * (at_s - period_s / 2)), fetches[-1:])
                )
            )
        return [functools.partial(self._collect, fetch) for fetch in fetches]

    def close(self) -> None:
        def shut() -> None:
            # A capture that timed out is still queued, and closing would wait behind it.
            self._camera.cancel_all_and_flush()
            self._camera.close()

        with suppress(RuntimeError, OSError):
            within(self._settings.timeout_s, shut)

    def _fetch(self, flush: bool | int, earlier: Sequence[Future[_Fetched]] = ()) -> _Fetched:
        # picamera2 serves requests in the order in which they reach it.
        for fetch in earlier:
            fetch.result()
        request = self._camera.capture_request(flush=flush, wait=self._settings.timeout_s)
        try:
            return request.make_array("main"), request.get_metadata()
        finally:
            request.release()

    def _collect(self, fetch: Future[_Fetched]) -> TimedFrame:
        with self._reporting("failed"):
            # picamera2's own deadline does not cover the lock that it takes first.
            frame, metadata = fetch.result(2 * self._settings.timeout_s)
        # The sensor exposes for whole lines.
        exposed_us, asked_us = metadata["ExposureTime"], self._exposure.time_us
        if not math.isclose(exposed_us, asked_us, rel_tol=0.05, abs_tol=50):
            raise HardwareError(f"the camera exposed for {exposed_us} µs, not {asked_us} µs")
        # The stamp is in ns of the monotonic clock, and marks the end of the first row's exposure.
        began_s = metadata["SensorTimestamp"] / 1e9 - exposed_us / 1e6
        self._beat = began_s, metadata["FrameDuration"] / 1e6
        return TimedFrame(frame, began_s)

    def _configure(self) -> None:
        size_px = self._settings.size_px
        mode = {
            "output_size": self._settings.sensor_size_px or size_px,
            "bit_depth": self._settings.bit_depth,
        }
        with self._reporting("cannot be set up; `leukoscope doctor` checks the permissions that it needs"):
            # libcamera's "RGB888" arrives as B, G, R, which is OpenCV's order.
            main = {"format": "RGB888", "size": size_px}
            self._camera.configure(
                self._camera.create_still_configuration(
                    main, buffer_count=_BUFFERS, queue=False, sensor=dict(mode)
                )
            )
            chosen = self._camera.camera_configuration()["sensor"]
        # libcamera takes the nearest mode without a word, and another mode has another pixel size.
        if chosen != mode:
            raise HardwareError(
                "the camera has no sensor mode of {output_size} at {bit_depth} bits; ".format(**mode)
                + "`rpicam-hello --list-cameras` lists those that it has"
            )

    @contextmanager
    def _reporting(self, problem: str) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            raise HardwareError(
                f"the camera hung: no frame within {self._settings.timeout_s:g} s; check its ribbon cable"
            ) from None
        except HardwareError:
            raise
        except (RuntimeError, OSError, IndexError) as error:
            raise HardwareError(f"the camera {problem} ({error})") from error


@functools.cache
def _stock_tuning(picamera2: Any, number: int) -> Tuning:
    """What libcamera would load for this sensor.

    libcamera reads a tuning only when its manager starts, and asking for the sensor's name starts it. Only
    closing a camera ends the manager, which is why `global_camera_info` will not do. We ask only once: a
    manager that outlives a later camera already has our tuning.
    """
    camera = picamera2(number)
    try:
        name, manager = f"{camera.camera_properties['Model']}.json", weakref.ref(camera.camera_manager)
    finally:
        camera.close()
    del camera
    gc.collect()
    remedy = f"set camera.tuning_file to this sensor's {name} from /usr/share/libcamera/ipa/rpi"
    if manager() is not None:
        raise HardwareError(f"libcamera will not let go of its stock tuning; {remedy}")
    try:
        tuning: Tuning = picamera2.load_tuning_file(name)
    except (RuntimeError, ValueError) as error:
        raise HardwareError(f"picamera2 cannot read the camera's tuning ({error}); {remedy}") from error
    return tuning


def _controls(exposure: Exposure) -> dict[str, Any]:
    return {
        "AeEnable": False,
        "AwbEnable": False,
        "ExposureTime": exposure.time_us,
        "AnalogueGain": 1.0,
        "ColourGains": (exposure.red_gain, exposure.blue_gain),
        # In any other mode a Pi 5 blends each frame with the ones before it.
        "NoiseReductionMode": _NOISE_REDUCTION_OFF,
    }
