"""Real smears have stains, dirt and white cells that the drawn one lacks."""

import cv2
import numpy as np
import pytest

from leukoscope.images import images_in, read_image
from leukoscope.instrument.calibration.fading import Overlap, measure_saturation
from leukoscope.simulator.optics import add_noise, defocus, shade
from leukoscope.vision.flatfield import coarse
from leukoscope.vision.patch import white_balance

REFOCUSED = {
    "not": lambda view: view,
    "blurred as by 2 µm": lambda view: cv2.GaussianBlur(view, (0, 0), 0.5 / 0.19),
    "by 2 µm, with lensing and colour fringes": lambda view: defocus(view, 2, 0.19),
}


@pytest.mark.parametrize(
    ("fading", "refocused", "most"),
    [
        (0, "not", 0.07),
        (0.4, "not", 0.03),
        (0, "blurred as by 2 µm", 0.1),
        (0, "by 2 µm, with lensing and colour fringes", 0.15),
    ],
)
def test_two_moves_over_a_real_field_find_the_fading(data, fading, refocused, most):
    rng = np.random.default_rng(0)

    def seen(view):
        return add_noise(shade(np.ascontiguousarray(view), 0.3, fading, (0.9, 0.95, 1)), 2, rng)

    glass = coarse(seen(np.full((384, 512, 3), 240, np.uint8)))
    y, x = np.mgrid[-17.5:18, -23.5:24]
    truth = 1 - fading * (x**2 + y**2) / (24**2 + 18**2)
    errors = []
    for path in images_in(data / "fields/chula/empty_train")[:8]:
        field = white_balance(read_image(path))
        first, across = seen(field[:384, :512]), seen(REFOCUSED[refocused](field[:384, 128:]))
        down = seen(field[96:, 128:])
        overlaps = [Overlap(first, across, np.array([128, 0])), Overlap(across, down, np.array([0, 96]))]
        errors.append(np.abs(measure_saturation(overlaps, glass) - truth).max())
    assert max(errors) < most
