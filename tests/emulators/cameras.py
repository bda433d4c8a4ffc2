"""picamera2 and OpenCV's VideoCapture, with the habits that catch their users out."""

import copy
import threading
from collections import deque
from types import SimpleNamespace

import cv2
import numpy as np

CONTROLS = {"AeEnable", "AwbEnable", "ExposureTime", "AnalogueGain", "ColourGains", "NoiseReductionMode"}
LINE_US = 19
STOCK_TUNING = {
    "version": 2.0,
    "algorithms": [
        {"rpi.black_level": {"black_level": 4096}},
        {
            "rpi.alsc": {
                "n_iter": 100,
                "luminance_strength": 0.8,
                "calibrations_Cr": [{"ct": 3000, "table": [1.4] * 1024}],
                "calibrations_Cb": [{"ct": 3000, "table": [2.2] * 1024}],
                "luminance_lut": [2.9] * 1024,
            }
        },
        {"rpi.contrast": {"ce_enable": 1, "gamma_curve": [0, 0, 65535, 65535]}},
    ],
}


class Sensor:
    """What both cameras look through. The virtual microscope's own brightness is that of `right_us`."""

    def __init__(self, scope, right_us=5000):
        self.scope, self.right_us = scope, right_us
        self.working = threading.Event()
        self.working.set()
        self.plugged_in = True
        self.opened = []
        self.manager = None
        self.usb_controls = {cv2.CAP_PROP_GAIN: 32, cv2.CAP_PROP_WB_TEMPERATURE: 4600}
        """They outlast the program, but not the camera's power."""

    def expose(self, time_us, red=1.0, blue=1.0, after_s=None):
        """A frame, and when its exposure began: the next one, or the first to begin after that time."""
        camera = self.scope.camera
        camera.exposure, camera.colour_gains = time_us / self.right_us, (blue, 1.0, red)
        last_s, period_s = camera.last_frame_s()
        if after_s is None:
            return camera.capture(), last_s + period_s
        return camera.book([after_s + period_s / 2])[0]()


class Manager:
    """libcamera's, which reads its tuning as it starts and never again.

    The defaults are those of `Alsc::read` and `Contrast::read`.
    """

    def __init__(self, tuning):
        self.tuning = tuning or STOCK_TUNING
        blocks = self.tuning.get("algorithms", [self.tuning])
        self._blocks = {name: block for holder in blocks for name, block in holder.items()}

    def process(self, frame):
        """The kinds of effect that the tuning has, not their sizes."""
        picture = frame.astype(np.float32)
        if (shading := self._blocks.get("rpi.alsc")) is not None:
            if "luminance_lut" in shading and (strength := shading.get("luminance_strength", 1.0)):
                picture *= 1 + strength * np.linspace(-1, 1, frame.shape[1])[:, None] ** 2
            for channel, table in ((2, "calibrations_Cr"), (0, "calibrations_Cb")):
                if table in shading:
                    picture[..., channel] *= 1 + 0.1 * np.linspace(-1, 1, frame.shape[1]) ** 2
            if shading.get("n_iter", 64):
                picture *= (picture.mean() / picture.mean(axis=(0, 1)).clip(1)) ** 0.5
        if self._blocks.get("rpi.contrast", {"ce_enable": 0}).get("ce_enable", 1):
            picture -= 0.1 * np.percentile(picture, 1)
        return picture.clip(0, 255).astype(np.uint8)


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
        self.sensor.manager = self.sensor.manager or Manager(tuning)
        self.is_open, self.started, self.held = True, False, 0
        self.asked, self.active, self._late = {}, {}, deque()
        self._jobs, self._previous = 0, None

    @property
    def camera_manager(self):
        return self.sensor.manager

    @property
    def camera_properties(self):
        return {"Model": "imx219"}

    @staticmethod
    def load_tuning_file(tuning_file, dir=None):
        if tuning_file != "imx219.json":
            raise RuntimeError("Tuning file not found")
        return copy.deepcopy(STOCK_TUNING)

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
        after_s = None if flush is True or not flush else flush / 1e9
        exposed, began_s = self.sensor.expose(time_us, red / 1.5, blue / 1.5, after_s)
        fresh = self.sensor.manager.process(exposed)
        stale, self._previous = fresh if self._previous is None else self._previous, fresh
        frame = fresh if flush else stale
        if controls["NoiseReductionMode"]:
            frame = cv2.addWeighted(frame, 0.5, stale, 0.5, 0)
        self.held += 1
        metadata = {
            "ExposureTime": time_us,
            "SensorTimestamp": round(1e9 * began_s) + 1000 * time_us,
            "FrameDuration": round(1e6 / self.sensor.scope.rig.frames_per_s),
        }
        return FakeRequest(self, frame, metadata)

    def cancel_all_and_flush(self):
        self._jobs = 0

    def close(self):
        if self._jobs:
            self.sensor.working.wait()
        if self.is_open:
            self.is_open, self.sensor.manager = False, None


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
        self.failures = iter(())
        self._stale, self._grabs = np.zeros((height, width, 3), np.uint8), 0

    def isOpened(self):  # noqa: N802
        return self.is_open

    def set(self, control, value):
        automatic = control == cv2.CAP_PROP_EXPOSURE and self.values[cv2.CAP_PROP_AUTO_EXPOSURE] != 1
        automatic |= control == cv2.CAP_PROP_WB_TEMPERATURE and bool(self.values[cv2.CAP_PROP_AUTO_WB])
        kept = self._sensor.usb_controls if control in self._sensor.usb_controls else self.values
        if control not in kept or automatic:
            return False
        kept[control] = value
        return True

    def get(self, control):
        return float((self.values | self.fixed | self._sensor.usb_controls).get(control, -1))

    def grab(self):
        self._sensor.working.wait()
        if not self._sensor.plugged_in or next(self.failures, False):
            return False
        self._grabs += 1
        return True

    def read(self):
        if not self.grab():
            return False, None
        gain = self._sensor.usb_controls.get(cv2.CAP_PROP_GAIN, 32) / 32
        warmth = self._sensor.usb_controls.get(cv2.CAP_PROP_WB_TEMPERATURE, 4600) / 4600
        fresh, _ = self._sensor.expose(100 * gain * self.values[cv2.CAP_PROP_EXPOSURE], warmth, 1 / warmth)
        frame = fresh if self._grabs > 6 else self._stale
        self._stale, self._grabs = fresh, 0
        return True, frame

    def release(self):
        self.is_open = False
