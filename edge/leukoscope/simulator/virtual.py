"""The virtual microscope: a camera, a stage and a lamp around one smear."""

import math
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from leukoscope.errors import HardwareError
from leukoscope.hardware.protocols import Clock, Limits, Position
from leukoscope.scan.microscope import Geometry, Microscope
from leukoscope.simulator import optics
from leukoscope.simulator.carriage import Carriage
from leukoscope.simulator.clock import VirtualClock
from leukoscope.simulator.faults import Fault
from leukoscope.simulator.rigs import LEADSCREW, Rig
from leukoscope.simulator.scene import Focus, View, paint
from leukoscope.simulator.smear import Smear
from leukoscope.simulator.stage import VirtualStage
from leukoscope.vision.image import Floats, Image
from leukoscope.vision.patch import WHITE

Start = Literal["monolayer", "thick", "feathered"]

_START_X_UM = {"monolayer": (-1500, 1500), "thick": (-5200, -3600), "feathered": (3200, 4200)}
_RIPPLE_WAVELENGTH_UM = 1000
_Z_TRAVEL_UM = 1000
_Z_HEADROOM_UM = 80
_CAPTURE_DEADLINE_S = 2.0
_SHAKE_UM = 3.0
_FLAT_BEYOND = 3.0  # depths of field; so far off focus, relief makes no difference that shows
_KEPT_EXPOSURES = 25_000  # more than an hour's scan takes


@dataclass(frozen=True)
class Exposure:
    """The truth about one frame."""

    captured_s: float
    view: View
    defocus_um: float
    """At the frame's centre."""


class VirtualLight:
    """A lamp that starts at full brightness."""

    brightness = 1.0

    def set_brightness(self, fraction: float) -> None:
        """Dim or brighten."""
        self.brightness = fraction

    def close(self) -> None:
        """Switch off."""
        self.brightness = 0.0


class VirtualCamera:
    """A sensor that runs freely, so a fresh frame costs the rest of the stale one and a whole one more."""

    exposure = 1.0
    colour_gains = (1.0, 1.0, 1.0)

    def __init__(self, expose: Callable[[float], Image], rig: Rig, clock: Clock, faults: set[Fault]) -> None:
        self._expose, self._clock, self._faults = expose, clock, faults
        self._period_s = 1 / rig.frames_per_s

    def capture(self) -> Image:
        """Wait for the next frame to begin, and expose it."""
        if Fault.HUNG_CAMERA in self._faults:
            self._clock.sleep(_CAPTURE_DEADLINE_S)
            raise HardwareError(f"the simulated camera gave no frame within {_CAPTURE_DEADLINE_S:g} s")
        self._clock.sleep(-self._clock.now_s() % self._period_s)
        return self._expose(self._period_s)

    def close(self) -> None:
        """There is nothing to release."""


class VirtualMicroscope:
    """Holds the truth. Scan code gets only `for_scan()`, which shows it the protocols."""

    def __init__(
        self,
        rig: Rig = LEADSCREW,
        smear: Smear | None = None,
        seed: int = 0,
        clock: Clock | None = None,
        start: Start = "monolayer",
    ) -> None:
        self._rng = rng = np.random.default_rng([seed, 1])
        self.rig, self.smear = rig, smear or Smear(seed)
        self.clock = clock or VirtualClock()
        self.faults: set[Fault] = set()
        self.exposures: deque[Exposure] = deque(maxlen=_KEPT_EXPOSURES)
        self.carriage = Carriage(rig.backlash, self.faults, rng)
        self.stage = VirtualStage(rig, self.carriage, self.clock, self.faults)
        self.camera = VirtualCamera(self._expose, rig, self.clock, self.faults)
        self.light = VirtualLight()
        (a, b), (c, d) = (rig.turn * rig.um_per_px).tolist()
        self.geometry = Geometry(((a, b), (c, d)), rig.backlash, rig.settle_s)

        self._tilt_angle, self._ripple_angle, self._ripple_phase = rng.uniform(0, 2 * np.pi, 3).tolist()
        x, y = rng.uniform(*_START_X_UM[start]), rng.uniform(-1000, 1000)
        slack = self.carriage.position()
        focus_z = self._focus_z_um(x + slack.x_um, y + slack.y_um)
        self._zero = Position(x, y, focus_z - slack.z_um + rig.start_defocus_um * rng.uniform(-1, 1))
        reach, top = rig.travel_um / 2, _Z_HEADROOM_UM - self._zero.z_um
        self.limits = Limits(
            Position(-reach - x, -reach - y, top - _Z_TRAVEL_UM), Position(reach - x, reach - y, top)
        )
        self._scene: tuple[tuple[float, float], Image] | None = None

    def for_scan(self) -> Microscope:
        """The microscope as a scan sees it, as if it had been calibrated without error."""
        rig = self.rig
        correct = optics.ideal_flat_field(rig.size_px, rig.vignetting, rig.edge_fading, rig.colour_cast)
        return Microscope(
            self.camera, self.stage, self.clock, self.limits, self.geometry, correct, rig.xy_um_per_s
        )

    def view(self) -> View:
        """Where on the slide the camera is looking."""
        x, y, _ = self._slide_position()
        return View((x, y), self.rig.size_px, self.rig.um_per_px, self.rig.turn)

    def defocus_um(self) -> float:
        """How far Z is past the focus of the frame's centre."""
        x, y, z = self._slide_position()
        return z - self._focus_z_um(x, y)

    def focus_of(self, view: View, defocus_um: float) -> Focus:
        """The focus all over a view, given that of its centre. The stage's dome lifts a field as a whole."""
        z_um = defocus_um + self._relief_um(*np.array(view.centre_um))
        return Focus(lambda x_um, y_um: z_um - self._relief_um(x_um, y_um), self.rig.depth_of_field_um)

    def render(self) -> Image:
        """The frame at this instant. It takes no instrument time."""
        with self.clock.paused() if isinstance(self.clock, VirtualClock) else nullcontext():
            rig = self.rig
            image = self._through_lens()
            if self.stage.is_shaking():
                image = cv2.blur(image, (math.ceil(_SHAKE_UM / rig.um_per_px),) * 2)
            image = optics.shade(image, rig.vignetting, rig.edge_fading, rig.colour_cast)
            light = 0.0 if Fault.LAMP_OFF in self.faults else self.light.brightness
            gains = light * self.camera.exposure * np.array(self.camera.colour_gains)
            if (gains != 1).any():
                image = cv2.transform(image, np.diag(gains))
            return optics.add_noise(image, rig.noise, self._rng)

    def _expose(self, seconds: float) -> Image:
        ends_s = self.clock.now_s() + seconds
        view, defocus_um, frame = self.view(), self.defocus_um(), self.render()
        self.clock.sleep(max(ends_s - self.clock.now_s(), 0.0))
        self.exposures.append(Exposure(self.clock.now_s(), view, defocus_um))
        return frame

    def _slide_position(self) -> Position:
        self.stage.position()  # brings the carriage up to date
        return Position(*(a + b for a, b in zip(self._zero, self.carriage.position(), strict=True)))

    def _relief_um(self, x_um: Floats, y_um: Floats) -> Floats:
        """The slide's own tilt and ripple."""

        def along(angle: float) -> Floats:
            return x_um * math.cos(angle) + y_um * math.sin(angle)

        tilt = self.rig.tilt_um_per_mm * along(self._tilt_angle) / 1000
        wave = 2 * math.pi * along(self._ripple_angle) / _RIPPLE_WAVELENGTH_UM + self._ripple_phase
        relief: Floats = tilt + self.rig.ripple_um * np.sin(wave)
        return relief

    def _focus_z_um(self, x_um: float, y_um: float) -> float:
        dome_um = (x_um**2 + y_um**2) / (2 * self.rig.dome_radius_um)
        return float(self._relief_um(np.array(x_um), np.array(y_um))) - dome_um

    def _through_lens(self) -> Image:
        rig, view, defocus_um = self.rig, self.view(), self.defocus_um()
        if Fault.NO_SLIDE in self.faults:
            return np.full((*rig.size_px[::-1], 3), WHITE, np.uint8)
        if abs(defocus_um) <= _FLAT_BEYOND * rig.depth_of_field_um:
            return paint(self.smear, view, focus=self.focus_of(view, defocus_um))
        if self._scene is None or self._scene[0] != view.centre_um:
            self._scene = view.centre_um, paint(self.smear, view)
        return optics.defocus(
            self._scene[1], defocus_um, rig.um_per_px, rig.depth_of_field_um, self.smear.mount
        )
