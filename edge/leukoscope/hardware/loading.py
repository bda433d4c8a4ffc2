"""Loading a slide: retract, load, focus by eye, confirm. The soft limits follow from these steps."""

from pathlib import Path
from typing import Literal

from leukoscope.config.stages import LimitSettings, LoadingSettings
from leukoscope.errors import LimitError
from leukoscope.hardware.direction import ZDirection
from leukoscope.hardware.origin import Origin, read_origin, write_origin
from leukoscope.hardware.protocols import Homing, Limits, Position, Stage
from leukoscope.hardware.safe_stage import NotReadyError, SafeStage

LoadingState = Literal["unconfirmed", "retracted", "focusing", "ready"]
Step = Literal["try_z", "came_closer", "went_away", "retract", "load", "confirm", "home", "extend_limits"]
"""The methods of `SlideLoader` that an operator calls with no argument."""

TRIAL_UM = 50.0
"""How far a stage may stray until the direction of Z is confirmed: under any objective's working distance."""

_TRIAL_STEPS: tuple[Step, ...] = ("try_z", "came_closer", "went_away")


def travel_of(settings: LimitSettings) -> Limits:
    """The rig file's limits as a box."""
    return Limits(*map(Position, settings.x_um, settings.y_um, settings.z_um))


class SlideLoader:
    """The steps block and are taken one at a time. `stage.stop()` cancels one, from any thread.

    A step gives up the old `state` before it moves, and claims the new one only when it has arrived.

    A stage that homes measures `travel` from home, and keeps its origin in `origin_file` across restarts.
    Any other measures it from the confirmed origin, and until there is one from where it stands.
    Only the virtual stage has no `direction` to be confirmed.
    """

    def __init__(
        self,
        stage: Stage,
        homing: Homing | None,
        travel: Limits,
        settings: LoadingSettings,
        origin_file: Path | None,
        direction: ZDirection | None,
    ) -> None:
        self.stage = SafeStage(stage, None)
        self._homing = homing
        self._travel = travel
        self._settings = settings
        self._direction = direction
        self._origin_file = origin_file if homing else None
        self._origin = read_origin(self._origin_file) if self._origin_file else None
        self._return_to = self._origin.position if self._origin else None
        self._opened_at = stage.position()
        self._trial_um = min(TRIAL_UM, travel.high.z_um)
        self._last_z_move_um = 0.0
        self.state: LoadingState = "unconfirmed"
        if not self.direction_confirmed:
            corners = ([at + way * self._trial_um for at in self._opened_at] for way in (-1, 1))
            self.stage.limits = Limits(*map(Position._make, corners))
            return
        self._open_limits()
        if self._origin and self._origin.confirmed:
            self.state = "ready"

    @property
    def can_home(self) -> bool:
        """Whether the stage has endstops."""
        return self._homing is not None

    @property
    def direction_confirmed(self) -> bool:
        """Until it is, "away from the slide" may lead into it, so only small moves are allowed."""
        return self._direction is None or self._direction.confirmed

    @property
    def steps(self) -> dict[Step, bool]:
        """The steps that this stage has, and whether each may be taken now. This touches no hardware."""
        own: Step = "home" if self._homing else "extend_limits"
        steps: tuple[Step, ...] = ("retract", "load", "confirm", own)
        return {
            step: not self._refusal(step) for step in (steps if self.direction_confirmed else _TRIAL_STEPS)
        }

    def try_z(self) -> None:
        """Move Z a little for the operator to watch: out from where it stood, and the next time back."""
        self._require("try_z")
        if abs(off_um := self.stage.position().z_um - self._opened_at.z_um) > self._trial_um / 4:
            self.jog(z_um=-off_um)
            return
        # Z rounds away from the slide, so a move to the very edge could end beyond it.
        reach_um = 0.9 * self._trial_um
        try:
            self.jog(z_um=-reach_um - off_um)
        except LimitError:
            # A GRBL board that has not homed takes itself to be at one end of its travel.
            self.jog(z_um=reach_um - off_um)

    def came_closer(self) -> None:
        """The operator saw the last move of Z bring objective and slide together."""
        self._require("came_closer")
        self._judge_direction(self._last_z_move_um > 0)

    def went_away(self) -> None:
        """The operator saw the last move of Z take them apart."""
        self._require("went_away")
        self._judge_direction(self._last_z_move_um < 0)

    def home(self) -> None:
        """Find the endstops. This retracts the objective, so the slide must be loaded and confirmed again."""
        self._require("home")
        self._withdraw_confirmation()
        self._find_home()
        self.state = "retracted"

    def retract(self) -> None:
        """Back the objective away, so that the slide can be changed."""
        self._require("retract")
        self._withdraw_confirmation()
        self._home_if_needed()
        here, wanted_um = self.stage.position(), self._settings.retract_um
        if not self._homing:
            self._return_to = self._return_to or here
        focus_um = (self._return_to or here).z_um
        clear_um = min(here.z_um, max(focus_um - wanted_um, self.stage.limits.low.z_um))
        if not self._homing and focus_um - clear_um < min(wanted_um, -self._travel.low.z_um) / 2:
            raise LimitError("Z is too near its lower limit to retract; extend the limits first")
        self._move(here._replace(z_um=clear_um))
        self.state = "retracted"

    def load(self) -> None:
        """Come back to just short of the last focus, or with none to the middle of the travel."""
        self._require("load")
        self.state = "unconfirmed"
        self._home_if_needed()
        low, high = self.stage.limits
        place = self._return_to or Position((low.x_um + high.x_um) / 2, (low.y_um + high.y_um) / 2, low.z_um)
        self._approach(place._replace(z_um=max(place.z_um - self._settings.stop_short_um, low.z_um)))
        self._forget_unconfirmed_place()
        self.state = "focusing"

    def jog(self, x_um: float = 0.0, y_um: float = 0.0, z_um: float = 0.0) -> None:
        """Move by this much, within the limits. Z grows towards the slide."""
        here = self.stage.position()
        try:
            self.stage.begin_move([Position(here.x_um + x_um, here.y_um + y_um, here.z_um + z_um)])
        except LimitError:
            if self.direction_confirmed:
                raise
            raise LimitError(
                f"the stage stays within {self._trial_um:g} µm until the direction of Z is confirmed"
            ) from None
        if self.state == "retracted" and z_um > 0:
            self.state = "unconfirmed"
        if self.state != "retracted":
            self._forget_unconfirmed_place()
        self._last_z_move_um = 0.0
        self.stage.wait()
        self._last_z_move_um = self.stage.position().z_um - here.z_um

    def extend_limits(self) -> None:
        """Measure the limits from here, for an operator who has seen that the objective is clear."""
        self._require("extend_limits")
        self._measure_limits_from(self.stage.position())

    def confirm(self) -> None:
        """Take the operator's word that the smear is in focus here. Scans will start from this place."""
        self._require("confirm")
        here = self.stage.position()
        if not self._homing:
            self._measure_limits_from(here)
        self._keep(Origin(position=here, confirmed=True))
        self._return_to, self.state = here, "ready"

    def check_ready(self) -> Position:
        """The confirmed origin, or NotReadyError."""
        if not self.direction_confirmed:
            self._require("confirm")
        if self.state != "ready" or not self._origin:
            raise NotReadyError("no slide is confirmed; load one, focus it and confirm")
        return self._origin.position

    def go_to_origin(self) -> None:
        """Go to where scans start, homing first if need be."""
        origin = self.check_ready()
        self._home_if_needed()
        self._approach(origin)

    def _require(self, step: Step) -> None:
        if refusal := self._refusal(step):
            raise NotReadyError(refusal)

    def _refusal(self, step: Step) -> str | None:
        match step:
            case "try_z" | "came_closer" | "went_away" if self.direction_confirmed:
                return "the direction of Z is confirmed already"
            case "came_closer" | "went_away" if not self._last_z_move_um:
                return "move Z a little first, and watch which way it goes"
            case _ if step not in _TRIAL_STEPS and not self.direction_confirmed:
                return (
                    "nobody has confirmed which way Z runs on this stage; do so on the instrument's page, "
                    "or at the first prompt of `leukoscope calibrate` or `leukoscope scan`"
                )
            case "home" if not self._homing:
                return "this stage has no endstops to home on; load a slide and confirm its focus"
            case "extend_limits" if self._homing:
                return "the limits of a stage that homes are fixed; change [limits] in the rig file"
            case "load" if self.state != "retracted":
                return "the objective is not retracted; retract it, change the slide, then load"
            case "confirm" | "extend_limits" if self.state == "retracted":
                return "the objective is retracted; load the slide and focus it first"
            case "confirm" if self._homing and not self._homing.homed:
                return "the stage does not know where it is; home it first"
        return None

    def _judge_direction(self, as_meant: bool) -> None:
        assert self._direction
        self._last_z_move_um = 0.0
        if not as_meant:
            # Otherwise each new try would start closer to the slide.
            self._move(self._opened_at)
            raise NotReadyError(f"Z runs the wrong way; {self._direction.how_to_reverse}, and start again")
        if self._direction.stage_has_changed and self._origin_file:
            # Under other settings, the same figures may be a place inside the slide.
            self._origin_file.unlink(missing_ok=True)
            self._origin = self._return_to = None
        self._withdraw_confirmation()
        self._direction.confirm()
        self._open_limits()

    def _open_limits(self) -> None:
        if not self._homing:
            self._measure_limits_from(self._opened_at)
        elif self._homing.homed:
            self.stage.limits = self._travel
        else:
            self.stage.forget_limits()

    def _withdraw_confirmation(self) -> None:
        self.state = "unconfirmed"
        if self._origin and self._origin.confirmed:
            self._keep(Origin(position=self._origin.position, confirmed=False))

    def _forget_unconfirmed_place(self) -> None:
        """With no origin, the next load returns to wherever the next retraction starts."""
        if not self._origin:
            self._return_to = None

    def _find_home(self) -> None:
        assert self._homing
        self.stage.forget_limits()
        self._homing.home()
        self.stage.limits = self._travel

    def _home_if_needed(self) -> None:
        if self._homing and not self._homing.homed:
            self._find_home()

    def _measure_limits_from(self, place: Position) -> None:
        limits = [
            Position(*(at + by for at, by in zip(place, corner, strict=True))) for corner in self._travel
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
