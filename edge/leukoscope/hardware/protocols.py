"""All that scan code may know about an instrument, real or simulated."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from leukoscope.vision.image import Image


class Position(NamedTuple):
    """Where the motors are, backlash not accounted for. Z grows towards the slide."""

    x_um: float
    y_um: float
    z_um: float


class Limits(NamedTuple):
    """The box that the stage may move in."""

    low: Position
    high: Position


class Camera(Protocol):
    """A colour camera with locked exposure and white balance."""

    def capture(self) -> Image:
        """Return a BGR frame whose exposure began after this call, or raise HardwareError in time."""

    def close(self) -> None:
        """Release the camera."""


class TimedFrame(NamedTuple):
    """A frame, and its time on the instrument's clock. Which row that refers to, calibration finds out."""

    frame: Image
    at_s: float


@runtime_checkable
class TimedCamera(Camera, Protocol):
    """A camera that runs freely and stamps its frames, so that one can be taken as the slide goes by."""

    @property
    def exposure_s(self) -> float:
        """How long each row gathers light."""

    def last_frame_s(self) -> tuple[float, float]:
        """The time of a recent frame, and the time from one to the next."""

    def book(self, times_s: Sequence[float]) -> list[Callable[[], TimedFrame]]:
        """Keep the frames nearest these rising times, and return at once. Each call returned waits for its own."""


class Stage(Protocol):
    """A motorised XYZ stage. Moves run in the background, so that a field is analysed meanwhile."""

    def position(self) -> Position:
        """The position now, during a move too."""

    def begin_move(self, waypoints: Sequence[Position], um_per_s: float = math.inf) -> None:
        """Start through the waypoints, no faster than this, and return at once. The stage must be at rest."""

    def is_moving(self) -> bool:
        """Whether the last move is still under way."""

    def wait(self) -> None:
        """Block until at rest. Raise MoveCancelledError or HardwareError if it did not arrive."""

    def stop(self) -> None:
        """Halt within 200 ms and keep the position. Any thread may call this, at any time."""

    def release(self) -> None:
        """Let the motors cool until the next move."""

    def close(self) -> None:
        """Stop, and release the hardware."""


class Light(Protocol):
    """The lamp."""

    def set_brightness(self, fraction: float) -> None:
        """0 is off and 1 is full."""

    def close(self) -> None:
        """Switch off, and release the hardware."""


class Clock(Protocol):
    """Instrument time: real on a device, virtual in the simulator."""

    def now_s(self) -> float:
        """Seconds from an arbitrary start; never runs backwards."""

    def sleep(self, seconds: float) -> None:
        """Let that much time pass."""


class Exposure(NamedTuple):
    """What calibration locks a camera to. The gains are relative to green."""

    time_us: int = 5000
    red_gain: float = 1.5
    blue_gain: float = 1.5
    controls: tuple[tuple[str, int], ...] = ()
    """A USB camera's gain, white balance and the like, by name. With none, it keeps those that it has."""


@runtime_checkable
class AdjustableCamera(Camera, Protocol):
    """A camera whose exposure calibration can choose."""

    def set_exposure(self, exposure: Exposure) -> Exposure:
        """Use it from the next capture on, and return what the camera could make of it."""


class Homing(Protocol):
    """A stage's way to find its endstops."""

    @property
    def homed(self) -> bool:
        """Whether positions are measured from home and can be trusted."""

    def home(self) -> None:
        """Retract Z, then find X and Y; this place becomes (0, 0, 0). Blocks, and `Stage.stop` cancels it."""
