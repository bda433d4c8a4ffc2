"""A whole emulated microscope behind a real rig file."""

import sys
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import cv2
import numpy as np
import pytest

from emulators.cameras import FakeVideoCapture, Sensor, picamera2_module
from emulators.gpio import WiredHeader
from emulators.grbl import GrblEmulator
from emulators.sangaboard import SangaboardEmulator
from leukoscope.config.file import load_config
from leukoscope.hardware.clock import SystemClock
from leukoscope.hardware.direction import ZDirection
from leukoscope.hardware.protocols import Exposure, Position
from leukoscope.instrument import drivers
from leukoscope.instrument.assembly import open_instrument
from leukoscope.instrument.calibration.file import Calibration, rig_settings, save_calibration
from leukoscope.simulator.clock import VirtualClock
from leukoscope.simulator.rigs import SMALL
from leukoscope.simulator.smear import Smear
from leukoscope.simulator.virtual import VirtualMicroscope
from leukoscope.vision.flatfield import GRID

MOTORISED = ["grbl", "sangaboard-0.4", "sangaboard-1.0", "step-dir", "28byj"]
HOME_UM = Position(-400, -300, -200)

CAMERAS = {
    "picamera2": 'driver = "picamera2"',
    "usb": 'driver = "usb"\ndevice = "video"',
}
GPIO_STAGES = {
    "step-dir": """enable_pin = 26
pull_off_um = 100
x = { step_pin = 17, dir_pin = 27, um_per_step = 2, endstop_pin = 5, travel_um = 3000 }
y = { step_pin = 22, dir_pin = 23, um_per_step = 2, endstop_pin = 6, travel_um = 3000 }
z = { step_pin = 24, dir_pin = 25, um_per_step = 0.5, endstop_pin = 13, travel_um = 1000 }""",
    "28byj": """x = { coil_pins = [17, 4, 27, 22], um_per_step = 2 }
y = { coil_pins = [23, 24, 25, 12], um_per_step = 2 }
z = { coil_pins = [16, 19, 20, 21], um_per_step = 0.5 }""",
}
FROM_HOME = "x_um = [0, 5000]\ny_um = [0, 5000]\nz_um = [0, 270]"
FROM_ORIGIN = "x_um = [-5000, 5000]\ny_um = [-5000, 5000]\nz_um = [-200, 70]"


class EmulatedRig(ExitStack):
    """`board` is the emulated board or header, `sensor` the camera's, and `scope` holds the truth.

    With `quick`, boards run fast and the host's own waits take no time.
    """

    def __init__(self, folder, stage, camera="picamera2", light="external", quick=True, board=None, **optics):
        super().__init__()
        self.patch = self.enter_context(pytest.MonkeyPatch.context())
        self.clock = VirtualClock() if quick else SystemClock()
        self.scope = VirtualMicroscope(
            replace(SMALL, **{"frames_per_s": 500, **optics}), Smear(0, 150), clock=self.clock
        )
        self.sensor = Sensor(self.scope)
        self.callback(self.sensor.working.set)
        self.board, table = self._stage(stage, {"speed_up": 10 if quick else 1, **(board or {})})
        homes = stage == "step-dir" or (stage == "grbl" and self.board.settings[22])
        self.path = folder / "rig.toml"
        (folder / "video").touch()
        self.path.write_text(
            f'version = 1\nstate_dir = "state"\n'
            f"[camera]\n{CAMERAS[camera]}\nsize_px = {list(self.scope.rig.size_px)}\n"
            f"[stage]\n{table}\n"
            f'[light]\ndriver = "{light}"\nwarm_up_s = 0\n{"pin = 18" if light == "gpio" else ""}\n'
            f"[limits]\n{FROM_HOME if homes else FROM_ORIGIN}\n"
            "[loading]\nretract_um = 100\nstop_short_um = 5\n"
        )
        on_header = stage in GPIO_STAGES
        self.header = WiredHeader(self.config.stage if on_header else None, self.clock, self._drive)
        self.header.on_lamp = self.scope.light.set_brightness
        self.board = self.board or self.header
        self.patch.setitem(sys.modules, "picamera2", picamera2_module(self.sensor))
        self.patch.setattr(cv2, "VideoCapture", partial(FakeVideoCapture, self.sensor))
        self.patch.setattr(drivers, "pin_factory", lambda chip: self.header)
        self.patch.setattr(drivers, "SystemClock", lambda: self.clock)
        self.motors_um = Position(0, 0, 0)
        self.z_wiring = 1
        """-1 for a Z motor that turns the other way."""

    @property
    def config(self):
        return load_config(self.path)

    def edit(self, old, new):
        text = self.path.read_text()
        assert old in text
        self.path.write_text(text.replace(old, new, 1))

    def be_impatient(self):
        """For tests that wait out a timeout."""
        for table in ["[camera]\n", "[stage]\n"] if self.board is not self.header else ["[camera]\n"]:
            self.edit(table, f"{table}timeout_s = 0.4\n")

    def confirm_direction(self):
        """Store what an operator would have confirmed on an earlier day."""
        config, grbl = self.config, isinstance(self.board, GrblEmulator)
        settings = {f"${number}": self.board.settings[number] for number in (3, 22, 23, 102)} if grbl else {}
        if config.stage.driver != "manual":
            ZDirection(config.state_dir, config.stage, settings).confirm()

    def open(self, confirm_direction=True, pace=None):
        """The instrument, with the true geometry stored as its calibration and no correction of its frames."""
        config = self.config
        if confirm_direction:
            self.confirm_direction()
        calibration = Calibration(
            measured_at=datetime.now(UTC),
            rig=rig_settings(config),
            exposure=Exposure(self.sensor.right_us),
            pace=pace,
            size_px=self.scope.rig.size_px,
            usable_share=1,
            camera_to_stage=self.scope.geometry.camera_to_stage,
            backlash=self.scope.rig.backlash,
            saturation=np.ones(GRID[::-1]).tolist(),
            glass=np.full((*GRID[::-1], 3), 240).tolist(),
        )
        save_calibration(config, calibration)
        return self.enter_context(open_instrument(config))

    def open_confirmed(self, pace=None):
        """The same, confirmed at the place where the motors stood at power-on."""
        instrument = self.open(pace=pace)
        if instrument.loader.can_home:
            instrument.loader.home()
            instrument.loader.jog(*(-um for um in HOME_UM))
        instrument.loader.confirm()
        return instrument

    def _drive(self, place_um):
        x_um, y_um, z_um = place_um
        self.motors_um = Position(x_um, y_um, self.z_wiring * z_um)
        self.scope.carriage.drive(self.motors_um)

    def _stage(self, stage, options):
        if stage == "manual":
            return None, 'driver = "manual"'
        if stage in GPIO_STAGES:
            return None, f'driver = "gpio"\nsettle_s = 0\n{GPIO_STAGES[stage]}'
        driver, _, firmware = stage.partition("-")
        if firmware:
            board = SangaboardEmulator(firmware, on_move=self._drive, **options)
            extra = f"\num_per_step = {list(board.um_per_step)}"
        else:
            board, extra = GrblEmulator(home_um=HOME_UM, on_move=self._drive, **options), ""
        return self.enter_context(board), f'driver = "{driver}"\nsettle_s = 0\nport = "{board.port}"{extra}'


def move(stage, *waypoints):
    stage.begin_move([Position(*waypoint) for waypoint in waypoints])
    stage.wait()


@pytest.fixture
def emulate(tmp_path):
    with ExitStack() as rigs:
        yield lambda *arguments, **options: rigs.enter_context(EmulatedRig(tmp_path, *arguments, **options))
