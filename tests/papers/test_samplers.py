import subprocess
import sys

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from leukoscope.model.features import measurer, word_counts
from leukoscope.model.recipe import Block
from leukoscope.vision.keypoints import sift_descriptors
from leukoscope.vision.local.dense_sift import dense_sift, turned
from leukoscope.vision.local.descriptors import sampled_points
from leukoscope.vision.local.detectors import censure_keypoints, harris_ofast_keypoints, sift_keypoints
from leukoscope.vision.local.grids import foveal_grid, multiscale_grids, uniform_grid
from leukoscope.vision.patch import centre_crop
from leukoscope_trainer.training.recipes import OFAST
from leukoscope_trainer.training.variants import as_local, named_recipe
from pictures import drawn

SPOTS = np.array([[40, 44], [84, 50], [60, 90]])


def crop():
    return centre_crop(drawn("neutrophil")[0])


def texture(side_px=65):
    noise = np.random.default_rng(0).normal(size=(side_px, side_px))
    return cv2.normalize(cv2.GaussianBlur(noise, (0, 0), 3), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)


def spots():
    grey = np.full((128, 128), 220, np.uint8)
    for spot in SPOTS.tolist():
        cv2.circle(grey, spot, 3, (40,), cv2.FILLED)
    return cv2.GaussianBlur(grey, (0, 0), 1)


def gaps_px(wanted, keypoints):
    found = np.array([point.pt for point in keypoints])
    return np.linalg.norm(wanted[:, None] - found, axis=2).min(axis=1)


@pytest.mark.parametrize(
    ("name", "points"), [("gus", 2601), ("lus", 961), ("fs", 436), ("mlus", 3423), ("hlus", 961)]
)
def test_published_grids_have_the_points_of_table_2(name, points):
    (block,) = named_recipe(name, as_published=True).blocks
    assert block.settings["side_px"] == 512
    assert measurer(block, None)(crop()).shape == (points, 128)
    assert len(sampled_points(crop(), **block.settings)) == points


def test_foveal_regions_have_the_points_and_strides_of_table_3():
    points = foveal_grid(512)
    regions = {}
    for point in points:
        regions.setdefault(tuple(point // 64), []).append(point[0])
    outwards = sorted(regions, key=lambda region: np.hypot(*np.subtract(region, 3.5)))
    assert [len(regions[region]) for region in outwards] == [49] * 4 + [16] * 8 + [4] * 20 + [1] * 32
    assert [regions[region][1] - regions[region][0] for region in outwards[:32]] == [8] * 4 + [16] * 8 + [
        32
    ] * 20


def test_the_multiscale_grid_loses_a_row_to_its_larger_windows():
    assert [len(grid) for grid in multiscale_grids(512, 312, 10, [16, 24, 32, 40])] == [900, 841, 841, 841]


@given(st.integers(16, 128), st.integers(1, 16))
def test_a_uniform_grid_is_centred_and_keeps_to_its_region(region_px, stride_px):
    offsets = uniform_grid(128, region_px, stride_px) - 64
    assert np.allclose(offsets.mean(axis=0), 0)
    assert np.abs(offsets).max() <= region_px / 2


def test_dense_sift_agrees_with_opencv():
    grey, points = texture(128), uniform_grid(128, 80, 10)
    ours = dense_sift(grey, points, 16, 1.5).astype(float)
    theirs = sift_descriptors(grey, [cv2.KeyPoint(x, y, 1, 0) for x, y in points], 16, 1.6).astype(float)
    cosines = (ours * theirs).sum(axis=1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)
    assert cosines.min() > 0.98


def test_noise_on_bare_glass_gives_short_descriptors():
    glass = np.random.default_rng(0).integers(238, 242, (64, 64), np.uint8)
    lengths = [np.linalg.norm(dense_sift(glass, np.array([[32, 32]]), 16, 0.5, faint)) for faint in (0, 12)]
    assert lengths[0] == pytest.approx(512, abs=5)
    assert lengths[1] < 50


@pytest.mark.parametrize("quarter", range(4))
@pytest.mark.parametrize("mirror", [1, -1])
def test_a_turned_descriptor_is_the_same_whichever_way_the_cell_lies(quarter, mirror):
    def describe(grey):
        return turned(dense_sift(np.ascontiguousarray(grey), np.array([[32, 32]]), 16, 1)).astype(int)

    assert np.abs(describe(np.rot90(texture()[::mirror], quarter)) - describe(texture())).max() <= 1


@pytest.mark.parametrize("doubled", [True, False])
def test_sift_finds_planted_spots(doubled):
    found = sift_keypoints(spots(), peak=5, edge=10, layers=3, doubled=doubled, blur_px=1.6)
    assert gaps_px(SPOTS, found).max() < 1.5


@pytest.mark.parametrize("shape", ["STAR", "DoB"])
def test_censure_finds_planted_spots(shape):
    found = censure_keypoints(spots(), shape=shape, scales=(1, 5), threshold=0.1, line_threshold=50)
    assert gaps_px(SPOTS, found).max() < 1.5


def test_harris_keeps_the_strongest_corners():
    grey = np.full((200, 200), 200, np.uint8)
    grey[50:90, 50:90], grey[110:150, 110:150] = 20, 160
    grey = cv2.GaussianBlur(grey, (0, 0), 1)
    found = harris_ofast_keypoints(grey, points=4, threshold=0.04, harris_k=0, levels=1, scale_factor=1.2)
    assert len(found) == 4
    assert gaps_px(np.array([[50, 50], [50, 89], [89, 50], [89, 89]]), found).max() < 3


def test_colour_sift_sees_what_grey_cannot():
    picture = np.full((128, 128, 3), (110, 80, 160), np.uint8)
    picture[:, 64:] = (110, 131, 60)
    assert np.ptp(cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)) == 0
    rows = measurer(named_recipe("lus-colour").blocks[0], None)(picture)
    assert not rows[:, :128].any()
    assert rows[:, 128:256].any()


def test_the_general_form_of_ofast_gives_the_same_descriptors():
    assert np.array_equal(measurer(as_local(OFAST), None)(crop()), measurer(OFAST, None)(crop()))


def test_the_pyramid_has_21_histograms_that_place_each_word():
    words = np.zeros((8, 8), int)
    words[:2, 6:] = 1
    counts = word_counts(words.ravel(), Block("local", words=2, levels=3)).reshape(21, 2) * 3
    assert counts[:, 1].tolist() == [4, 0, 4, 0, 0, 0, 0, 0, 4] + [0] * 12
    assert counts.sum(axis=1).tolist() == [64] + [16] * 4 + [4] * 16


def test_the_shipped_model_imports_none_of_this():
    script = "import sys, leukoscope.model.classifier as c; c.load_model(); print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert "vision.keypoints" in modules
    assert not any(name in modules for name in ("vision.local", "vision.segmented", "skimage"))
