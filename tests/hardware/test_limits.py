"""No sequence of commands takes the motors out of their box."""

import itertools
import math
from contextlib import closing, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from emulators.rig import move
from leukoscope.config.stages import LoadingSettings
from leukoscope.errors import LimitError
from leukoscope.hardware.loading import SlideLoader
from leukoscope.hardware.protocols import Limits, Position
from leukoscope.hardware.ramp import Ramp
from leukoscope.hardware.safe_stage import NotReadyError, SafeStage
from leukoscope.hardware.stepper_stage import StepperStage

BOX = Limits(Position(-100, -80, -60), Position(100, 80, 30.1))

values = st.floats(-130, 130) | st.floats() | st.sampled_from([*BOX.low, *BOX.high])
places = st.builds(Position, values, values, values) | st.builds(Position, st.just(0), st.just(0), values)
step_sizes = st.tuples(*[st.floats(0.01, 3)] * 3)


class InstantMotors:
    can_home = True

    def __init__(self, um_per_step=(1, 1, 1), start=(0, 0, 0)):
        self.um_per_step, self.visited = um_per_step, [start]

    def steps(self):
        return self.visited[-1]

    def travel(self, target, cancel, um_per_s):
        self.visited.append(target)

    def home(self, cancel):
        self.visited.append((0, 0, 0))

    def close(self):
        pass

    def highest_z_um(self):
        return max(z for _, _, z in self.visited) * self.um_per_step[2]


@given(step_sizes, st.lists(st.lists(places, max_size=3), max_size=8))
def test_moves_stay_inside_and_a_refused_one_moves_nothing(um_per_step, moves):
    motors = InstantMotors(um_per_step)
    with closing(SafeStage(StepperStage(motors), BOX)) as stage:
        for waypoints in moves:
            before = list(motors.visited)
            try:
                move(stage, *waypoints)
            except LimitError:
                assert motors.visited == before
                assert not all(a <= v <= b for w in waypoints for v, a, b in zip(w, *BOX, strict=True))
    assert motors.highest_z_um() <= BOX.high.z_um + 1e-5
    for steps in motors.visited:
        for count, size, low, high in zip(steps, um_per_step, *BOX, strict=True):
            assert low - size <= count * size <= high + size / 2


steps_of_loading = st.sampled_from(["retract", "load", "go_to_origin", "home"]) | places


@given(step_sizes, st.booleans(), st.booleans(), st.lists(steps_of_loading, max_size=12))
def test_loading_never_takes_z_past_its_limit(um_per_step, homes, confirmed, steps):
    motors = InstantMotors(um_per_step)
    with closing(StepperStage(motors)) as stage:
        loader = SlideLoader(stage, stage if homes else None, BOX, LoadingSettings(), None, None)
        for step in (["home", "load"] if homes else []) + (["confirm"] if confirmed else []) + steps:
            with suppress(LimitError, NotReadyError):
                getattr(loader, step)() if isinstance(step, str) else loader.jog(*step)
    assert motors.highest_z_um() <= BOX.high.z_um + 1e-5


@pytest.mark.parametrize(("z_step_um", "z_um"), [(0.1, 30.1), (0.25, 30), (4, 28)])
def test_the_limit_itself_is_allowed_and_rounding_never_passes_it(z_step_um, z_um):
    with closing(SafeStage(StepperStage(InstantMotors((1, 1, z_step_um))), BOX)) as stage:
        move(stage, BOX.high)
        assert stage.position() == pytest.approx((100, 80, z_um))


@pytest.mark.parametrize("z_um", [51, math.nan, math.inf])
def test_a_stage_outside_its_limits_may_only_come_closer(z_um):
    with closing(SafeStage(StepperStage(InstantMotors(start=(0, 0, 50))), BOX)) as stage:
        with pytest.raises(LimitError, match=r"Z = .* soft limits, -60.0 to 30.1 µm"):
            move(stage, (0, 0, z_um))
        with pytest.raises(LimitError):
            move(stage, (0, 0, 40), (0, 0, 45))
        move(stage, (0, 0, 40))
        assert stage.position().z_um == 40


@given(st.floats(0.001, 100), st.floats(0.1, 10), st.floats(1, 100))
def test_a_ramp_covers_its_length_no_faster_than_its_speed(length, speed, acceleration):
    ramp = Ramp(length, speed, acceleration)
    way = [ramp.covered(ramp.duration_s * tick / 20) for tick in range(22)]
    assert (way[0], way[10], way[-1]) == pytest.approx((0, length / 2, length))
    assert all(-1e-9 <= b - a <= speed * ramp.duration_s / 20 + 1e-9 for a, b in itertools.pairwise(way))
