import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from leukoscope.sources.scales import Estimate, Optics
from leukoscope.vision.keypoints import ofast_keypoints, sift_descriptors, stretched_grey
from leukoscope.vision.locate import locate_cells
from leukoscope.vision.patch import PATCH_PX, WHITE, centre_crop, cut_patch
from leukoscope.vision.scale import estimate_um_per_px, framed_um_per_px, single_cell_um_per_px
from pictures import UM_PER_PX, drawn, red_cells

CHROMATIN = (150, 40, 80)


def with_discs(*discs_um, colour=CHROMATIN):
    field = red_cells()
    for x, y, radius in discs_um:
        centre = (round(x / UM_PER_PX), round(y / UM_PER_PX))
        cv2.circle(field, centre, round(radius / UM_PER_PX), colour, -1, cv2.LINE_AA)
    return field


def found_um(field):
    return sorted((cell.x_px * UM_PER_PX, cell.y_px * UM_PER_PX) for cell in locate_cells(field, UM_PER_PX))


def test_touching_lymphocytes_are_split():
    found = found_um(with_discs((50, 50, 4.3), (58.4, 50, 4.3), (66.8, 50, 4.3)))
    assert np.allclose(found, [(50, 50), (58.4, 50), (66.8, 50)], atol=1)


def test_the_lobes_of_one_nucleus_are_one_cell():
    assert len(found_um(with_discs((50, 50, 2.2), (55.5, 50, 2.2), (53, 55, 2.2), (47.5, 55, 1.8)))) == 1


def test_touching_neutrophils_are_two_cells():
    lobes = [(-2.5, -1.5), (2.5, -1.5), (0, 2.8)]
    assert len(found_um(with_discs(*[(x + dx, 50 + dy, 2.1) for x in (50, 63) for dx, dy in lobes]))) == 2


def test_platelets_dirt_and_pointers_are_not_cells():
    pointer = cv2.line(red_cells(), (700, 530), (400, 300), (45, 45, 45), 20)
    for field in (with_discs((50, 50, 1.3)), with_discs((50, 50, 4), colour=(60, 62, 65)), pointer):
        assert found_um(field) == []


def test_a_cell_at_the_edge_is_found_and_marked_cut():
    cells = locate_cells(with_discs((1, 30, 4.3), (60, 60, 4.3)), UM_PER_PX)
    assert [cell.cut for cell in cells] == [True, False]


@given(st.tuples(*[st.floats(0.45, 1.0)] * 3), st.floats(0, 0.4))
def test_lamp_and_vignetting_move_no_cell(gains, fall):
    field = with_discs((20, 20, 4), (100, 70, 5))
    y, x = np.indices(field.shape[:2]) / np.reshape(field.shape[:2], (2, 1, 1)) - 0.5
    dimmed = (field * np.array(gains) * (1 - 2 * fall * (x * x + y * y))[..., None]).astype(np.uint8)
    assert np.allclose(found_um(dimmed), [(20, 20), (100, 70)], atol=1)


@given(st.integers(1, 60), st.integers(1, 60), st.floats(0.01, 2), st.floats(0, 1), st.floats(0, 1))
def test_any_size_of_image_gives_a_whole_patch(width, height, um_per_px, x, y):
    image = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    assert cut_patch(image, x * width, y * height, um_per_px).shape == (PATCH_PX, PATCH_PX, 3)
    assert all(0 <= cell.x_px <= width for cell in locate_cells(image, um_per_px))
    assert (single_cell_um_per_px(image) or framed_um_per_px(image)) > 0


def test_a_patch_is_white_balanced_and_blank_beyond_the_frame():
    patch = cut_patch((red_cells() * np.array([0.5, 0.8, 0.6])).astype(np.uint8), 10, 200, UM_PER_PX)
    assert (patch[:, :75] == WHITE).all()
    assert np.percentile(patch[:, 85:], 90, axis=(0, 1)) == pytest.approx(WHITE, abs=2)


@pytest.mark.parametrize("um_per_px", [0.07, 0.2, 0.5])
def test_red_cells_give_the_scale(um_per_px):
    assert estimate_um_per_px(red_cells(1000, 800, um_per_px)) == pytest.approx(um_per_px, rel=0.12)


def test_a_single_cell_in_a_wide_frame_is_scaled_by_its_red_cells():
    assert single_cell_um_per_px(red_cells(400, 400)) == pytest.approx(UM_PER_PX, rel=0.15)


def test_scales_are_pooled_by_objective_and_stragglers_follow_the_rest():
    own = [0.1, 0.11, 0.09] * 5 + [0.25, 0.26, 0.24] + [0.03, None]
    estimates = [Estimate((480, 640), scale) for scale in own] + [Estimate((9, 9), None)]
    pooled = list(map(Optics(estimates).scale_of, estimates))
    assert pooled == [0.1] * 15 + [0.25] * 3 + [0.1, 0.1, None]


def test_keypoints_from_high_pyramid_levels_are_described_like_any_other():
    grey = stretched_grey(centre_crop(drawn("basophil")[0]))
    high = [point for point in ofast_keypoints(grey, 200, 10, 3) if point.octave > 0]
    plain = [cv2.KeyPoint(*point.pt, 5, point.angle) for point in high]
    descriptors = sift_descriptors(grey, high, 16, 0.8)
    assert len(high) > 10
    assert descriptors.any(axis=1).all()
    assert np.array_equal(descriptors, sift_descriptors(grey, plain, 16, 0.8))


def test_a_platelet_beside_a_cell_does_not_pull_it_off_centre():
    (centre,) = found_um(with_discs((50, 50, 4.3), (58, 50, 1.3)))
    assert centre == pytest.approx((50, 50), abs=1)


def test_a_platelet_does_not_take_a_lobe_from_its_nucleus():
    lobes = [(50, 50, 2.1), (54.1, 50, 2.1), (58.2, 50, 2.1), (62.3, 50, 2.1)]
    assert len(found_um(with_discs(*lobes, (45.2, 50, 1.1)))) == 1
