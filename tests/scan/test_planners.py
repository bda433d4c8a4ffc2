import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from leukoscope.config.scan import ScanSettings
from leukoscope.hardware.protocols import Limits, Position
from leukoscope.scan.motion import approach
from leukoscope.scan.seek import seek_monolayer
from leukoscope.scan.surface import FocusSurface
from leukoscope.scan.track import Battlement
from leukoscope.simulator.carriage import Carriage
from leukoscope.simulator.clock import VirtualClock

LIMITS = Limits(Position(-100, -100, -100), Position(100, 100, 100))
STEP_UM = np.array([300.0, 250.0])


def positions(low, high):
    return st.builds(Position, *[st.floats(low, high)] * 3)


@given(st.lists(positions(-75, 100), min_size=1, max_size=6), positions(0, 20))
def test_an_approach_puts_the_slide_on_target_whatever_came_before(targets, backlash):
    carriage, start = (
        Carriage(backlash, set(), np.random.default_rng(0), VirtualClock()),
        Position(*[np.inf] * 3),
    )
    for target in targets:
        for waypoint in approach(start, target, backlash, LIMITS):
            carriage.drive(waypoint)
        assert carriage.position() == pytest.approx(target, abs=1e-6)
        start = target


@given(positions(-100, 100), positions(-100, 100), positions(0, 50))
def test_an_approach_stays_within_limits_and_never_rises_above_its_target(start, target, backlash):
    for waypoint in approach(start, target, backlash, LIMITS):
        assert min(waypoint) >= -100
        assert all(np.array(waypoint) <= target)


def walk(coverage_at, reach_um=6000, most=10_000):
    track = Battlement(np.zeros(2), STEP_UM, 0.4, lambda place: np.abs(place).max() <= reach_um)
    squares = []
    while len(squares) < most and (place := track.advance()) is not None:
        squares.append(tuple((place / STEP_UM).round().astype(int).tolist()))
        if coverage := coverage_at(*place):
            track.spread(coverage)
    return squares


def test_the_track_is_a_battlement_along_the_short_side():
    up = list(range(12))
    assert walk(lambda x, y: 0.4, most=36) == [(x, y) for x in range(3) for y in (up[::-1] if x == 1 else up)]


def test_the_track_turns_towards_the_middle_of_the_monolayer():
    assert walk(lambda x, y: 0.33 - x / 20_000, most=48)[-1][0] == -2
    assert walk(lambda x, y: 0.47 - x / 20_000, most=48)[-1][0] == 3


@given(st.floats(400, 2000), st.floats(400, 2000), st.floats(0, 450))
def test_the_track_covers_a_monolayer_with_a_hole_once(wide_um, high_um, hole_um):
    def coverage_at(x, y):
        return 0.4 * (np.hypot(x / wide_um, y / high_um) < 1 and np.hypot(x - 900, y) >= hole_um)

    squares = walk(coverage_at)
    assert len(set(squares)) == len(squares)
    for x, y in squares:
        if coverage_at(*STEP_UM * (x, y)):
            assert {(x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1)} <= set(squares)


@pytest.mark.parametrize("thinning", [(1, 0), (-1, 0), (0, 1), (0, -1)])
@pytest.mark.parametrize("start_um", [-3000, 2500])
@pytest.mark.parametrize("width_um", [500, 4000])
def test_the_monolayer_is_found_whichever_way_the_slide_lies(thinning, start_um, width_um):
    def coverage_at(place):
        return float(np.clip(0.42 - 0.33 * (place @ thinning) / width_um, 0, 0.95))

    start, settings = start_um * np.array(thinning, float), ScanSettings()
    seeker = seek_monolayer(start, coverage_at(start), lambda place: np.abs(place).max() < 6000, settings)

    def follow():
        place = next(seeker)
        while True:
            place = seeker.send(coverage_at(place))

    with pytest.raises(StopIteration) as arrival:
        follow()
    assert settings.is_monolayer(coverage_at(arrival.value.value))


def test_the_surface_carries_a_dome_into_the_next_run():
    def dome(x, y):
        return 0.003 * x - ((x + 2000) ** 2 + (y - 500) ** 2) / 150_000

    surface = FocusSurface()
    for x in range(0, 1200, 300):
        for y in range(0, 3000, 250):
            surface.add(x, y, dome(x, y), 0.1)
    assert surface.predict(1200, 1000) == pytest.approx(dome(1200, 1000), abs=0.3)
