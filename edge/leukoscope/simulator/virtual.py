"""The virtual microscope: a camera, a stage and a lamp around one smear."""

import bisect
import math
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import cv2
import numpy as np

from leukoscope.errors import HardwareError
from leukoscope.hardware.protocols import Clock, Limits, Position, TimedFrame
from leukoscope.scan.microscope import Geometry, Microscope
from leukoscope.simulator import optics
from leukoscope.simulator.carriage import Carriage
from leukoscope.simulator.clock import VirtualClock
from leukoscope.simulator.faults import Fault
from leukoscope.simulator.moving import in_motion, margins_px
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
_EXPOSURE_NOISE = 0.01
_FLAT_BEYOND = 3.0  # depths of field; so far off focus, relief makes no difference that shows
_KEPT_EXPOSURES = 25_000  # more than an hour's scan takes


@dataclass(frozen=True)
class Exposure:
    """The truth about one frame."""

    captured_s: float
    view: View
    defocus_um: float
    """At the frame's centre."""
    slope: float = 0.0
    """What Z gained from row to row, for each µm down the frame."""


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

    def __init__(
        self,
        expose: Callable[[float], Image],
        recall: Callable[[float], Image],
        rig: Rig,
        clock: Clock,
        faults: set[Fault],
    ) -> None:
        self._expose, self._recall, self._clock, self._faults = expose, recall, clock, faults
        self._period_s, self._full_s = 1 / rig.frames_per_s, rig.exposure_s

    @property
    def exposure_s(self) -> float:
        """How long each row gathers light."""
        return self.exposure * self._full_s

    def capture(self) -> Image:
        """Wait for the next frame to begin, and expose it."""
        self._fail_if_hung()
        self._clock.sleep(-self._clock.now_s() % self._period_s)
        return self._expose(self._period_s)

    def last_frame_s(self) -> tuple[float, float]:
        """When the present frame began, and the time from one to the next."""
        return self._clock.now_s() // self._period_s * self._period_s, self._period_s

    def book(self, times_s: Sequence[float]) -> list[Callable[[], TimedFrame]]:
        """The frames that begin nearest these times, or the next if one has begun. Each arrives a period later."""
        soonest = math.ceil(self._clock.now_s() / self._period_s)
        return [
            partial(self._collect, max(round(at_s / self._period_s), soonest) * self._period_s)
            for at_s in times_s
        ]

    def _collect(self, began_s: float) -> TimedFrame:
        self._fail_if_hung()
        self._clock.sleep(began_s + self._period_s - self._clock.now_s())
        return TimedFrame(self._recall(began_s), began_s)

    def close(self) -> None:
        """There is nothing to release."""

    def _fail_if_hung(self) -> None:
        if Fault.HUNG_CAMERA in self._faults:
            self._clock.sleep(_CAPTURE_DEADLINE_S)
            raise HardwareError(f"the simulated camera gave no frame within {_CAPTURE_DEADLINE_S:g} s")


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
        self.exposures: deque[Exposure] = deque()
        self.carriage = Carriage(rig.backlash, self.faults, rng, self.clock)
        self.stage = VirtualStage(rig, self.carriage, self.clock, self.faults)
        self.camera = VirtualCamera(self._expose, self._recall, rig, self.clock, self.faults)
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
        self._scene: tuple[object, Image] | None = None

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

    def focus_of(self, view: View, defocus_um: float, slope: float = 0.0) -> Focus:
        """The focus all over a view, given that of its centre. The stage's dome lifts a field as a whole."""
        z_um = defocus_um + self._relief_um(*np.array(view.centre_um))
        (x, y), (x_slope, y_slope) = view.centre_um, slope * view.turn[:, 1]

        def defocus_at(x_um: Floats, y_um: Floats) -> Floats:
            at: Floats = z_um + x_slope * (x_um - x) + y_slope * (y_um - y) - self._relief_um(x_um, y_um)
            return at

        return Focus(defocus_at, self.rig.depth_of_field_um)

    def render(self) -> Image:
        """The frame at this instant. It takes no instrument time."""
        with self._free_of_charge():
            image = self._through_lens(self.view(), self.defocus_um())
            if self.stage.is_shaking():
                image = cv2.blur(image, (math.ceil(_SHAKE_UM / self.rig.um_per_px),) * 2)
            return self._on_sensor(image, self.camera.exposure)

    def _recall(self, began_s: float) -> Image:
        """The frame whose top row was exposed then, from the path that the slide has since been seen to take."""
        with self._free_of_charge():
            rig = self.rig
            self.stage.position()  # brings the carriage up to date
            top, middle, bottom = (
                np.add(self._zero, self.carriage.position_at(began_s + share * rig.readout_s))
                for share in (0, 0.5, 1)
            )
            x, y, z = middle.tolist()
            view, defocus_um = replace(self.view(), centre_um=(x, y)), z - self._focus_z_um(x, y)
            moved_px = (bottom - top)[:2] @ rig.turn / rig.um_per_px
            slope = float((bottom - top)[2] / (rig.size_px[1] + moved_px[1]) / rig.um_per_px)
            width, height = np.add(rig.size_px, 2 * margins_px(rig, moved_px)).tolist()
            wider = self._through_lens(replace(view, size_px=(width, height)), defocus_um, slope)
            image = in_motion(wider, rig, moved_px, self.camera.exposure_s, self._rng)
            frame = self._on_sensor(image, self.camera.exposure * self._rng.normal(1, _EXPOSURE_NOISE))
            self._note(Exposure(began_s, view, defocus_um, slope))
            return frame

    def _on_sensor(self, image: Image, exposure: float) -> Image:
        rig = self.rig
        image = optics.shade(image, rig.vignetting, rig.edge_fading, rig.colour_cast)
        light = 0.0 if Fault.LAMP_OFF in self.faults else self.light.brightness
        gains = light * exposure * np.array(self.camera.colour_gains)
        if (gains != 1).any():
            image = cv2.transform(image, np.diag(gains))
        return optics.add_noise(image, rig.noise, self._rng)

    def _free_of_charge(self) -> AbstractContextManager[None]:
        return self.clock.paused() if isinstance(self.clock, VirtualClock) else nullcontext()

    def _expose(self, seconds: float) -> Image:
        ends_s = self.clock.now_s() + seconds
        view, defocus_um, frame = self.view(), self.defocus_um(), self.render()
        self.clock.sleep(max(ends_s - self.clock.now_s(), 0.0))
        self._note(Exposure(self.clock.now_s(), view, defocus_um))
        return frame

    def _note(self, exposure: Exposure) -> None:
        if len(self.exposures) == _KEPT_EXPOSURES:
            self.exposures.popleft()
        bisect.insort(self.exposures, exposure, key=lambda each: each.captured_s)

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

    def _through_lens(self, view: View, defocus_um: float, slope: float = 0.0) -> Image:
        rig = self.rig
        if Fault.NO_SLIDE in self.faults:
            return np.full((*view.size_px[::-1], 3), WHITE, np.uint8)
        if abs(defocus_um) <= _FLAT_BEYOND * rig.depth_of_field_um:
            return paint(self.smear, view, focus=self.focus_of(view, defocus_um, slope))
        if self._scene is None or self._scene[0] != (view.centre_um, view.size_px):
            self._scene = (view.centre_um, view.size_px), paint(self.smear, view)
        return optics.defocus(
            self._scene[1], defocus_um, rig.um_per_px, rig.depth_of_field_um, self.smear.mount
        )
