import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from leukoscope.config.scan import ScanSettings
from leukoscope.images import images_in, read_image
from leukoscope.simulator import optics
from leukoscope.simulator.scene import View, paint
from leukoscope.simulator.smear import Smear
from leukoscope.vision.coverage import covered_share, thumbnail
from leukoscope.vision.registration import shift_px
from leukoscope.vision.sharpness import contrast, crispness, sharpness

UM_PER_PX = 0.35
CHULA_UM_PER_PX = 0.19


def red_cell_coverage(image, um_per_px):
    return covered_share(thumbnail(image, um_per_px))


def frame(centre_um=(0, 0), thickness=0.8, defocus_um=0.0, seed=0):
    image = paint(Smear(seed, 60, thickness=thickness), View(centre_um, (480, 360), UM_PER_PX, np.eye(2)))
    image = optics.shade(optics.defocus(image, defocus_um, UM_PER_PX), 0.3, 0.25, (0.88, 0.95, 1.0))
    return optics.add_noise(image, 2.0, np.random.default_rng([seed, abs(centre_um[0])]))


@given(st.integers(-145, 145), st.integers(-103, 103))
def test_a_shift_is_measured_to_half_a_micrometre(x_um, y_um):
    assume((168 - abs(x_um)) * (126 - abs(y_um)) > 2500)
    measured = shift_px(frame(), frame((x_um, y_um), defocus_um=0.8), UM_PER_PX)
    assert np.array(measured) * UM_PER_PX == pytest.approx((x_um, y_um), abs=0.6)


@pytest.mark.parametrize("thickness", [0, 0.1, 0.8, 3])
def test_fields_that_share_nothing_do_not_register(thickness):
    first = frame(thickness=thickness)
    assert not any(shift_px(first, frame((200 * n, 70 * n), thickness), UM_PER_PX) for n in range(1, 9))


@pytest.mark.parametrize("side", [-1, 1])
def test_sharpness_rises_all_the_way_to_focus_whatever_the_lamp(side):
    values = [sharpness(frame(defocus_um=side * z), UM_PER_PX) for z in (40, 25, 12, 5, 2, 1, 0)]
    assert values == sorted(values)
    assert sharpness(frame() // 2, UM_PER_PX) == pytest.approx(values[-1], rel=0.03)


def test_crispness_tells_focus_across_different_fields():
    fields = [{"thickness": thickness, "seed": seed} for seed, thickness in enumerate((0.45, 0.7, 1, 1.3))]
    sharp, *soft = (
        [crispness(frame(defocus_um=z, **field), UM_PER_PX) for field in fields] for z in (0, -1, 1)
    )
    assert np.max(soft) < 0.7 * min(sharp)


def test_coverage_tells_the_zones_apart_despite_vignetting():
    bare, thin, monolayer, thick = (
        red_cell_coverage(frame(thickness=t), UM_PER_PX) for t in (0, 0.2, 0.8, 2)
    )
    assert bare < 0.005
    assert thin < ScanSettings.min_coverage < monolayer < ScanSettings.max_coverage < thick


@pytest.mark.parametrize("level", [0, 255])
def test_a_flat_frame_has_no_measures(level):
    flat = np.full((300, 400, 3), level, np.uint8)
    assert [measure(flat, 0.3) for measure in (contrast, crispness, red_cell_coverage)] == [0, 0, 0]
    assert sharpness(flat, 0.3) < 0.01
    assert shift_px(flat, flat, 0.3) is None


def test_real_fields_pass_for_monolayer_register_and_show_blur(data):
    fields = [read_image(path) for path in images_in(data / "fields/chula/empty_train")]
    monolayer = [ScanSettings().is_monolayer(red_cell_coverage(field, CHULA_UM_PER_PX)) for field in fields]
    assert np.mean(monolayer) >= 0.8
    for field, other in zip(fields, fields[1:] + fields[:1], strict=True):
        moved = shift_px(field[:400, :480], field[60:460, 150:630], CHULA_UM_PER_PX)
        assert moved == pytest.approx((150, 60), abs=3)
        assert shift_px(field[:400, :480], other[:400, :480][::-1], CHULA_UM_PER_PX) is None
        blurred = optics.defocus(field, 1.0, CHULA_UM_PER_PX)
        assert crispness(blurred, CHULA_UM_PER_PX) < 0.7 * crispness(field, CHULA_UM_PER_PX)
