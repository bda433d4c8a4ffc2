import dataclasses

import pytest

import needs
from leukoscope.hardware.protocols import Position
from leukoscope.images import images_in, read_image
from leukoscope.instrument.assembly import View
from leukoscope.service.web.focus_meter import FocusMeter
from leukoscope.simulator.rigs import SMALL
from leukoscope.simulator.smear import Smear
from leukoscope.simulator.virtual import VirtualMicroscope
from leukoscope.vision.sharpness import sharpness


def view(defocus_um, seed=1, position=None):
    rig = dataclasses.replace(SMALL, start_defocus_um=defocus_um)
    frame = VirtualMicroscope(rig, Smear(seed, 100)).render()
    return View(frame, sharpness(frame, rig.um_per_px), position)


def bars(views, um_per_px=SMALL.um_per_px):
    meter = FocusMeter()
    return [meter.read(seen, um_per_px)[0] for seen in views]


def test_the_best_blur_so_far_fills_only_half_the_bar():
    far, near, sharp, far_again = bars(map(view, (12, 6, 0, 12)))
    assert max(far, near) <= 0.5
    assert sharp == 1
    assert far_again < far


@pytest.mark.parametrize("told_by", ["picture", "stage"])
def test_another_places_best_is_forgotten(told_by):
    here = view(0, position=Position(0, 0, 0))
    there = view(0, seed=2) if told_by == "picture" else here._replace(position=Position(100, 0, 0))
    rich = here._replace(sharpness=4 * here.sharpness)
    assert bars([rich, here, there]) == [1, 0.25, 1]


def test_a_real_stack_fills_the_bar_only_near_its_sharpest_plane():
    frames = map(read_image, images_in(needs.data_folder() / "fields/focus"))
    views = [View(frame, sharpness(frame, 0.21), None) for frame in frames]
    there_and_back = bars(views * 2, 0.21)
    assert there_and_back[0] <= 0.5
    assert there_and_back[10:].index(1) in (4, 5, 6)
