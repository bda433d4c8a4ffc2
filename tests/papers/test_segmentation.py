import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage.feature import graycomatrix, graycoprops, local_binary_pattern

from leukoscope.model.features import measurer
from leukoscope.vision.segmented.geometry import geometry, lobes, shape
from leukoscope.vision.segmented.mean_shift import feature_points, grow_regions, mean_shift_texture
from leukoscope.vision.segmented.segment import central_body, filled, segment
from leukoscope.vision.segmented.snake import gradient_vector_flow, snake
from leukoscope.vision.segmented.texture import co_occurrence, haralick, local_binary_patterns
from leukoscope_trainer.training.recipes import RECIPES

GLASS, RED_CELL, CYTOPLASM, CHROMATIN = (240, 240, 240), (175, 165, 215), (225, 180, 200), (150, 50, 85)
GRANULES = np.array([[x, y] for x in (44, 56, 70, 83) for y in (47, 62, 79)])


def discs(*circles):
    mask = np.zeros((128, 128), np.uint8)
    for x, y, radius in circles:
        cv2.circle(mask, (x, y), radius, (255,), cv2.FILLED)
    return mask


def dice(first, second):
    return 2 * np.count_nonzero(first & second) / (np.count_nonzero(first) + np.count_nonzero(second))


def painted(*layers):
    crop = np.full((128, 128, 3), GLASS, np.uint8)
    for mask, colour in layers:
        crop[mask > 0] = colour
    return crop


def depth_reached_in_a_bay(iterations):
    """The U of Xu and Prince: its bay is 12 px wide and runs from row 20 to row 50."""
    letter = np.zeros((80, 80), np.uint8)
    letter[20:62, 18:62], letter[20:50, 34:46] = 255, 0
    edges = cv2.GaussianBlur(cv2.Canny(letter, 50, 100).astype(np.float32), (0, 0), 1)
    turns = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    circle = 40 + 32 * np.column_stack([np.cos(turns), np.sin(turns)])
    outline = snake(circle, gradient_vector_flow(edges, iterations), tension=0.05, rigidity=0.01, steps=500)
    inside = filled([outline], letter.shape)
    return np.flatnonzero(inside[:, 40])[0], dice(inside, letter)


def test_the_snake_enters_a_concavity_only_with_gradient_vector_flow():
    floor, overlap = depth_reached_in_a_bay(iterations=300)
    assert floor == pytest.approx(50, abs=2)
    assert overlap > 0.95
    assert depth_reached_in_a_bay(iterations=0)[0] < 30


def test_hue_parts_a_cell_from_the_red_cells_that_it_overlaps():
    cell, nucleus = discs((64, 64, 30)), discs((54, 58, 11), (74, 70, 11))
    red_cells = discs((20, 64, 20), (100, 40, 20), (95, 95, 20), (60, 20, 20))
    found = segment(painted((red_cells, RED_CELL), (cell, CYTOPLASM), (nucleus, CHROMATIN)))
    assert dice(filled(found.cell, cell.shape), cell) > 0.96
    assert dice(filled(found.nucleus, cell.shape), nucleus) > 0.93


def test_a_touching_white_cell_is_cut_off_at_the_neck():
    cell, nucleus = discs((64, 64, 24)), discs((64, 64, 14))
    crop = painted((cell | discs((110, 64, 24)), CYTOPLASM), (nucleus | discs((110, 64, 14)), CHROMATIN))
    found = segment(crop)
    assert dice(filled(found.cell, cell.shape), cell) > 0.94
    assert dice(filled(found.nucleus, cell.shape), nucleus) > 0.93


def test_holes_are_filled():
    body = central_body(discs((64, 64, 24)) & ~discs((70, 64, 6)), discs((60, 64, 3)) > 0)
    assert np.array_equal(body, discs((64, 64, 24)))


def test_a_ring_shaped_nucleus_keeps_its_hole():
    ring = discs((64, 64, 20)) & ~discs((64, 64, 9))
    found = segment(painted((discs((64, 64, 30)), CYTOPLASM), (ring, CHROMATIN)))
    assert not filled(found.nucleus, ring.shape)[64, 64]


def test_outlines_enclose_their_true_area():
    square = np.array([[9.5, 9.5], [29.5, 9.5], [29.5, 29.5], [9.5, 29.5]])
    assert np.count_nonzero(filled([square], (40, 40))) == 400


def test_geometry_of_known_shapes():
    assert shape(discs((64, 64, 25))) == pytest.approx([10, 1, 1, 1, 10], rel=0.04)
    bar = np.zeros((128, 128), np.uint8)
    bar[50:70, 20:100] = 255
    assert shape(bar) == pytest.approx([9.03, np.pi * 0.16, 1, 0.25, 4], rel=0.03)
    assert lobes(discs((40, 64, 10), (60, 64, 10), (80, 64, 10))) == [3, 3]
    share, off_centre = geometry(discs((74, 64, 15)), discs((64, 64, 30)))[10:12]
    assert (share, off_centre) == pytest.approx((1 / 4, 1 / 3), rel=0.03)


def granular(depth):
    grey = 130 + np.random.default_rng(0).normal(0, 1, (128, 128))
    for x, y in GRANULES:
        grey += depth * np.exp(-((np.arange(128) - x) ** 2 + (np.arange(128)[:, None] - y) ** 2) / 18)
    return grey.astype(np.uint8)


@pytest.mark.parametrize("dark", [True, False])
def test_mean_shift_finds_planted_granules(dark):
    cell = np.zeros((128, 128), np.uint8)
    cell[40:87, 38:90] = 255
    points = feature_points(granular(-60 if dark else 60), cell, 2.0, dark=dark)
    assert len(points) == len(GRANULES)
    assert np.linalg.norm(GRANULES[:, None] - points, axis=2).min(axis=1).max() <= 1


def test_texture_counts_the_granules_of_nucleus_and_cytoplasm_apart():
    nucleus, cell = np.zeros((2, 128, 128), np.uint8)
    nucleus[40:87, 38:50] = cell[40:87, 38:90] = 255
    features = mean_shift_texture(granular(-60), nucleus, cell, [2.0])
    assert np.square([features[0], features[7]]) == pytest.approx([3, 9])
    assert features[3] == pytest.approx(12, abs=1)  # the nearest neighbours of the first column


def test_regions_grow_within_three_grey_levels_and_within_the_cell():
    ramp = np.tile(np.arange(100, 120, dtype=np.uint8), (10, 1))
    cell = np.zeros_like(ramp)
    cell[:5] = 255
    assert grow_regions(ramp, cell, np.array([[10, 2], [15, 2]])).areas_px.tolist() == [7 * 5, 5 * 5]


def test_glcm_agrees_with_scikit_image():
    grey = granular(100)
    theirs = graycomatrix(grey // 8, [1], np.arange(4) * np.pi / 4, levels=32, symmetric=True)
    theirs = theirs.sum(axis=3, keepdims=True)
    names = ("mean", "contrast", "homogeneity", "energy", "entropy", "correlation")
    ours = haralick(co_occurrence(grey, np.ones_like(grey), 1))
    assert ours == pytest.approx([graycoprops(theirs, name).item() for name in names])


def test_lbp_agrees_with_scikit_image():
    grey = np.random.default_rng(0).integers(0, 256, (40, 50), np.uint8)
    same = local_binary_patterns(grey, 2) == local_binary_pattern(grey, 8, 2, "uniform")
    assert same[2:-2, 2:-2].mean() > 0.995


@settings(max_examples=30)
@given(st.integers(0, 2**32 - 1), st.sampled_from([1, 2, 5, 30, 128]), st.sampled_from([0, 100, 215, 250]))
def test_any_crop_gives_finite_features_of_one_length(seed, blocks, darkest):
    coarse = np.random.default_rng(seed).integers(darkest, 256, (blocks, blocks, 3), np.uint8)
    measure = measurer(RECIPES["classic"].blocks[-1], None)
    features = measure(cv2.resize(coarse, (128, 128), interpolation=cv2.INTER_NEAREST))
    assert features.shape == (194,)
    assert np.isfinite(features).all()
