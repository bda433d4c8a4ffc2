"""Loading a slide: retract, load, focus by eye, confirm. The soft limits follow from these steps."""

from pathlib import Path
from typing import Literal

from leukoscope.config.stages import LimitSettings, LoadingSettings
from leukoscope.hardware.origin import Origin, read_origin, write_origin
from leukoscope.hardware.protocols import Homing, Limits, Position, Stage
from leukoscope.hardware.safe_stage import NotReadyError, SafeStage

LoadingState = Literal["unconfirmed", "retracted", "focusing", "ready"]


def travel_of(settings: LimitSettings) -> Limits:
    """The rig file's limits as a box."""
    return Limits(*map(Position, settings.x_um, settings.y_um, settings.z_um))


class SlideLoader:
    """The steps block and are taken one at a time. `stage.stop()` cancels one, from any thread.

    A stage that homes measures `travel` from home, and keeps its origin in `origin_file` across restarts.
    Any other measures it from the confirmed origin, and until there is one from where it stands.
    """

    def __init__(
        self,
        stage: Stage,
        homing: Homing | None,
        travel: Limits,
        settings: LoadingSettings,
        origin_file: Path | None,
    ) -> None:
        self.stage = SafeStage(stage, travel if homing and homing.homed else None)
        self._homing = homing
        self._travel = travel
        self._settings = settings
        self._origin_file = origin_file if homing else None
        self._origin = read_origin(self._origin_file) if self._origin_file else None
        self._return_to = self._origin.position if self._origin else None
        self.state: LoadingState = "ready" if self._origin and self._origin.confirmed else "unconfirmed"
        if not homing:
            self._measure_limits_from_here()

    @property
    def can_home(self) -> bool:
        """Whether the stage has endstops."""
        return self._homing is not None

    def home(self) -> None:
        """Find the endstops. This retracts the objective."""
        if not self._homing:
            raise NotReadyError("this stage has no endstops to home on; load a slide and confirm its focus")
        self.stage.forget_limits()
        self._homing.home()
        self.stage.limits = self._travel

    def retract(self) -> None:
        """Back the objective away, so that the slide can be changed."""
        if self._origin and self._origin.confirmed:
            self._keep(Origin(position=self._origin.position, confirmed=False))
        first_time, self.state = self.state != "retracted", "retracted"
        self._home_if_needed()
        here = self.stage.position()
        if first_time and not self._origin and not self._homing:
            self._return_to = here
        clear_um = (self._return_to or here).z_um - self._settings.retract_um
        self._move(here._replace(z_um=min(here.z_um, max(clear_um, self.stage.limits.low.z_um))))

    def load(self) -> None:
        """Come back to just short of the last focus, or with none to the middle of the travel."""
        if self.state != "retracted":
            raise NotReadyError("the objective is not retracted; retract it, change the slide, then load")
        self._home_if_needed()
        low, high = self.stage.limits
        place = self._return_to or Position((low.x_um + high.x_um) / 2, (low.y_um + high.y_um) / 2, low.z_um)
        self._approach(place._replace(z_um=max(place.z_um - self._settings.stop_short_um, low.z_um)))
        self.state = "focusing"

    def jog(self, x_um: float = 0.0, y_um: float = 0.0, z_um: float = 0.0) -> None:
        """Move by this much, within the limits. Z grows towards the slide."""
        here = self.stage.position()
        self._move(Position(here.x_um + x_um, here.y_um + y_um, here.z_um + z_um))

    def extend_limits(self) -> None:
        """Measure the limits from here, for an operator who has seen that the objective is clear."""
        if self._homing:
            raise NotReadyError("the limits of a stage that homes are fixed; change [limits] in the rig file")
        self._measure_limits_from_here()

    def confirm(self) -> None:
        """Take the operator's word that the smear is in focus here. Scans will start from this place."""
        if self.state == "retracted":
            raise NotReadyError("the objective is retracted; load the slide and focus it first")
        if self._homing and not self._homing.homed:
            raise NotReadyError("the stage does not know where it is; home it first")
        here = self.stage.position()
        if not self._homing:
            self._measure_limits_from_here()
        self._keep(Origin(position=here, confirmed=True))
        self._return_to, self.state = here, "ready"

    def check_ready(self) -> Position:
        """The confirmed origin, or NotReadyError."""
        if self.state != "ready" or not self._origin:
            raise NotReadyError("no slide is confirmed; load one, focus it and confirm")
        return self._origin.position

    def go_to_origin(self) -> None:
        """Go to where scans start, homing first if need be."""
        origin = self.check_ready()
        self._home_if_needed()
        self._approach(origin)

    def _home_if_needed(self) -> None:
        if self._homing and not self._homing.homed:
            self.home()

    def _measure_limits_from_here(self) -> None:
        here = self.stage.position()
        limits = [
            Position(*(at + by for at, by in zip(here, corner, strict=True))) for corner in self._travel
        ]
        if self._origin:
            # Were X and Y to follow every slide, the box would creep past the end of the stage's travel.
            limits = [old._replace(z_um=new.z_um) for old, new in zip(self.stage.limits, limits, strict=True)]
        self.stage.limits = Limits(*limits)

    def _keep(self, origin: Origin) -> None:
        if self._origin_file:
            write_origin(self._origin_file, origin)
        self._origin = origin

    def _approach(self, place: Position) -> None:
        """Cross the slide at the lower of the two heights."""
        here = self.stage.position()
        low_um = min(here.z_um, place.z_um)
        if here != place:
            self._move(here._replace(z_um=low_um), place._replace(z_um=low_um), place)

    def _move(self, *waypoints: Position) -> None:
        self.stage.begin_move(waypoints)
        self.stage.wait()
