import dataclasses

import numpy as np
import pytest

from leukoscope.config.scan import ScanSettings
from leukoscope.hardware.protocols import Position
from leukoscope.run import Listener
from leukoscope.scan.cancel import Cancel
from leukoscope.scan.loop import scan_slide
from leukoscope.scan.microscope import NO_BACKLASH
from leukoscope.simulator.optics import MOUNTS
from leukoscope.simulator.truth import exposure_of, score
from virtual import find_nuclei, small_scope


class Hand(Listener):
    """A camera under which someone moves the slide, one place for each frame, and then presses Ctrl-C."""

    def __init__(self, places, target=1000, **changes):
        flat = {"tilt_um_per_mm": 0, "ripple_um": 0, "start_defocus_um": 0, "backlash": NO_BACKLASH}
        self.scope = small_scope(size_px=(560, 420), **flat, **{"per_mm2": 300, **changes})
        self.places, self.phases, self.cancel = list(places), [], Cancel()
        microscope = dataclasses.replace(self.scope.for_scan(), camera=self, stage=None, limits=None)
        self.result = scan_slide(microscope, find_nuclei, ScanSettings(target), self, self.cancel)
        self.marks = score(self.scope, self.result)

    def capture(self):
        self.scope.carriage.drive(Position(*self.places.pop(0)))
        if not self.places:
            self.cancel.request()
        return self.scope.camera.capture()

    def on_progress(self, progress):
        self.phases.append(progress.phase)


def resting(*places):
    return [place for place in places for _ in range(3)]


def test_a_wandering_hand_counts_no_cell_twice():
    stops = np.random.default_rng(0).uniform(0, 350, (25, 3)) * (1, 1, 0)
    hand = Hand(resting(*stops, *stops[:5]))
    assert len(hand.marks.found) == len(hand.result.cells) > 30
    assert len(hand.result.fields) <= 25


def test_a_field_is_counted_once_however_often_it_is_seen():
    hand = Hand(resting((0, 0, 0), (3, 2, 0), (300, 0, 0), (0, 0, 0), (295, 5, 0)))
    assert len(hand.result.fields) == 2
    assert hand.marks.duplicates == 0


def test_a_moving_slide_is_not_counted():
    assert Hand([(8 * step, 0, 0) for step in range(10)]).result.fields == ()


def test_a_blurred_field_waits_for_focus():
    hand = Hand(resting((0, 0, 2.5), (0, 0, 0), (300, 0, -1.4), (300, 0, 0.3)))
    assert hand.phases[2] == hand.phases[8] == "focusing"
    assert len(hand.result.fields) == 2
    assert hand.marks.in_focus == len(hand.result.cells) > 0


@pytest.mark.parametrize("mount", MOUNTS)
@pytest.mark.parametrize("side", [-1, 1])
def test_a_field_is_counted_from_the_sharpest_frame_of_a_turn_through_focus(mount, side):
    hand = Hand(resting(*((0, 0, side * z_um) for z_um in np.arange(-3, 3, 0.3))), mount=mount)
    (field,) = hand.result.fields
    assert abs(exposure_of(hand.scope, field).defocus_um) < 0.35


@pytest.mark.parametrize("mount", MOUNTS)
@pytest.mark.parametrize("z_um", [-4, -2.5, -1.5, 1.5, 2.5, 4])
def test_a_field_that_is_never_focused_is_never_counted(mount, z_um):
    assert Hand(resting((0, 0, z_um)), mount=mount).result.fields == ()


def test_a_hand_that_rests_in_focus_need_not_move_on():
    hand = Hand([(0, 0, 0)] * 60, target=2)
    assert hand.result.status == "complete"
    assert hand.places


def test_the_thick_end_is_not_counted():
    hand = Hand(resting((0, 0, 0), (200, 0, 0)), start="thick")
    assert (hand.result.cells, hand.phases[-1]) == ((), "seeking")


def test_a_manual_scan_stops_at_its_target():
    hand = Hand(resting(*((150 * step, 0, 0) for step in range(8))), target=10)
    assert (hand.result.status, len(hand.marks.found)) == ("complete", 10)
    assert hand.places
