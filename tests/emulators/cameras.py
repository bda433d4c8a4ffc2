"""picamera2 and OpenCV's VideoCapture, with the habits that catch their users out."""

import threading
from collections import deque
from types import SimpleNamespace

import cv2
import numpy as np

CONTROLS = {"AeEnable", "AwbEnable", "ExposureTime", "AnalogueGain", "ColourGains", "NoiseReductionMode"}
LINE_US = 19


class Sensor:
    """What both cameras look through. The virtual microscope's own brightness is that of `right_us`."""

    def __init__(self, scope, right_us=5000):
        self.scope, self.right_us = scope, right_us
        self.working = threading.Event()
        self.working.set()
        self.plugged_in = True
        self.opened = []

    def expose(self, time_us, red=1.0, blue=1.0):
        self.scope.camera.exposure = time_us / self.right_us
        self.scope.camera.colour_gains = (blue, 1.0, red)
        return self.scope.camera.capture()


class FakeRequest:
    def __init__(self, camera, frame, metadata):
        self._camera, self._metadata = camera, metadata
        height, width = frame.shape[:2]
        # libcamera pads each row to a multiple of 64 bytes.
        self._buffer = np.zeros((height, (3 * width // 64 + 1) * 64), np.uint8)
        self._buffer[:, : 3 * width] = frame.reshape(height, -1)

    def make_array(self, name):
        stream = self._camera.config[name]
        width, height = stream["size"]
        if stream["format"] == "YUV420":
            return np.zeros((height * 3 // 2, (width // 64 + 1) * 64), np.uint8)
        frame = self._buffer[:, : 3 * width].reshape(height, width, 3)
        return np.array(frame if stream["format"] == "RGB888" else frame[..., ::-1])

    def get_metadata(self):
        return self._metadata

    def release(self):
        self._camera.held -= 1


class FakePicamera2:
    """A Pi 5's camera. Only what the real class has is public; a test holds it to that."""

    sensor = None

    def __init__(self, camera_num=0, verbose_console=None, tuning=None, allocator=None):
        if camera_num or not self.sensor.plugged_in:
            raise RuntimeError(f"No camera number {camera_num} found")
        self.sensor.opened.append(self)
        self.tuning, self.is_open, self.started, self.held = tuning, True, False, 0
        self.asked, self.active, self._late = {}, {}, deque()
        self._jobs, self._previous = 0, None

    def create_still_configuration(
        self, main={}, lores=None, raw={}, transform=None, colour_space=None, buffer_count=1,  # noqa: B006
        controls={}, display=None, encode=None, queue=True, sensor={}, use_case="still",  # noqa: B006
    ):  # fmt: skip
        main = {"format": "BGR888", **main}
        return {
            "main": main,
            "lores": lores,
            "buffer_count": buffer_count,
            "controls": controls,
            "sensor": sensor,
        }

    def configure(self, camera_config=None):
        mode = {"bit_depth": 10, "output_size": self.sensor.scope.rig.size_px}
        self.config = {**camera_config, "sensor": mode}
        self.asked = {"NoiseReductionMode": 2, **camera_config["controls"]}

    def camera_configuration(self):
        return self.config

    def set_controls(self, controls):
        for name in controls.keys() - CONTROLS:
            raise RuntimeError(f"Control {name} is not advertised by libcamera")
        self.asked |= controls

    def start(self, config=None, show_preview=False):
        self.started, self.active = True, dict(self.asked)
        self._late = deque([self.active] * (self.config["buffer_count"] + 4))

    def stop(self):
        self.started = False

    def capture_request(self, wait=None, signal_function=None, flush=None):
        starved = self.held >= self.config["buffer_count"] or not self.started
        if starved or not self.sensor.plugged_in or not self.sensor.working.wait(wait):
            self._jobs += 1
            raise TimeoutError
        self._late.append(dict(self.asked))
        controls = self._late.popleft()
        time_us = controls["ExposureTime"] // LINE_US * LINE_US if controls.get("AeEnable") is False else 3333
        red, blue = controls["ColourGains"] if controls.get("AwbEnable") is False else (1.0, 1.0)
        fresh = self.sensor.expose(time_us, red / 1.5, blue / 1.5)
        stale, self._previous = fresh if self._previous is None else self._previous, fresh
        frame = fresh if flush else stale
        if controls["NoiseReductionMode"]:
            frame = cv2.addWeighted(frame, 0.5, stale, 0.5, 0)
        self.held += 1
        return FakeRequest(self, frame, {"ExposureTime": time_us})

    def cancel_all_and_flush(self):
        self._jobs = 0

    def close(self):
        if self._jobs:
            self.sensor.working.wait()
        self.is_open = False


def picamera2_module(sensor):
    return SimpleNamespace(Picamera2=type("Picamera2", (FakePicamera2,), {"sensor": sensor}))


class FakeVideoCapture:
    """A camera that ignores the buffer size: four old frames are queued, and two more are on their way."""

    def __init__(self, sensor, device, backend):
        self._sensor = sensor
        sensor.opened.append(self)
        self.is_open = sensor.plugged_in and backend == cv2.CAP_V4L2
        width, height = sensor.scope.rig.size_px
        self.fixed = {
            cv2.CAP_PROP_FRAME_WIDTH: width,
            cv2.CAP_PROP_FRAME_HEIGHT: height,
            cv2.CAP_PROP_BUFFERSIZE: 4,
        }
        self.values = {cv2.CAP_PROP_FOURCC: 0, cv2.CAP_PROP_AUTO_EXPOSURE: 3, cv2.CAP_PROP_AUTO_WB: 1}
        self.values[cv2.CAP_PROP_EXPOSURE] = 33
        self._stale, self._grabs = np.zeros((height, width, 3), np.uint8), 0

    def isOpened(self):  # noqa: N802
        return self.is_open

    def set(self, control, value):
        automatic = control == cv2.CAP_PROP_EXPOSURE and self.values[cv2.CAP_PROP_AUTO_EXPOSURE] != 1
        if control not in self.values or automatic:
            return False
        self.values[control] = value
        return True

    def get(self, control):
        return float((self.values | self.fixed).get(control, -1))

    def grab(self):
        self._sensor.working.wait()
        self._grabs += 1
        return self._sensor.plugged_in

    def read(self):
        if not self.grab():
            return False, None
        fresh = self._sensor.expose(100 * self.values[cv2.CAP_PROP_EXPOSURE])
        frame = fresh if self._grabs > 6 else self._stale
        self._stale, self._grabs = fresh, 0
        return True, frame

    def release(self):
        self.is_open = False
