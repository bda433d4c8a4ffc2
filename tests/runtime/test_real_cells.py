"""No real cell is lost, counted twice or invented."""

import cv2
import numpy as np
import pytest

from clumps import clump, lattice_um
from leukoscope.api import classify, count, load_model, read_image
from leukoscope.images import images_in
from leukoscope.vision.locate import locate_cells
from leukoscope.vision.patch import cut_patch
from pictures import red_cells


@pytest.fixture(scope="module")
def model():
    return load_model()


def patches(folder, um_per_px, step):
    images = map(read_image, images_in(folder)[::step])
    return [cut_patch(image, image.shape[1] / 2, image.shape[0] / 2, um_per_px) for image in images]


@pytest.mark.parametrize(("name", "x_px", "y_px"), [(32, 126, 125), (65, 136, 167), (55, 153, 196)])
def test_a_pale_or_grey_blue_cell_is_counted_once(name, x_px, y_px, data, model):
    result = count(read_image(data / f"fields/aslan/image-{name}.png"), model)
    assert result["total"] == 1
    assert (result["cells"][0]["x_px"], result["cells"][0]["y_px"]) == pytest.approx((x_px, y_px), abs=25)


@pytest.mark.parametrize(
    ("nucleus", "red_cell_gains"),
    [((160, 135, 130), (1, 1, 1)), ((160, 45, 150), (0.9, 0.7, 0.6))],
    ids=["slate among pink", "magenta among slate"],
)
def test_a_nucleus_that_is_not_violet_is_located(nucleus, red_cell_gains):
    field = red_cells()
    field[field[..., 1] < 200] = np.multiply((185, 165, 215), red_cell_gains)
    cv2.circle(field, (300, 240), 22, nucleus, -1, cv2.LINE_AA)
    assert [location[:2] for location in locate_cells(field, 0.2)] == [pytest.approx((300, 240), abs=5)]


@pytest.mark.parametrize("cells", [2, 3, 4, 9, 16])
def test_a_clump_of_lymphocytes_is_taken_apart_or_flagged(cells, data, model):
    real = patches(data / "cells/raabin/train/lymphocyte", 0.12, 60)[:cells]
    result = count(clump(real, lattice_um(cells, 7.6, np.random.default_rng(cells)), 5), model, 0.2)
    assert result["total"] == pytest.approx(cells, rel=0.25, abs=0)
    assert ("clumps" in result["flags"]) == (cells > 4)


@pytest.mark.parametrize("label", ["monocyte", "neutrophil", "eosinophil", "lymphocyte"])
def test_a_lone_cell_is_one_cell_and_no_clump(label, data, model):
    results = [count(patch, model, 0.2) for patch in patches(data / "cells/raabin/train" / label, 0.12, 37)]
    in_the_middle = [
        sum(np.hypot(cell["x_px"] - 90, cell["y_px"] - 90) < 35 for cell in result["cells"])
        for result in results
    ]
    assert set(in_the_middle) == {1}
    assert not any("clumps" in result["flags"] for result in results)


@pytest.mark.parametrize("width_um", [16, 22, 28])
def test_a_tight_crop_without_its_scale_is_rarely_sure_and_wrong(width_um, data, model):
    paths, half = images_in(data / "cells/pbc/train")[::125], width_um * 5
    calls = [
        classify(read_image(path)[181 - half : 181 + half, 180 - half : 180 + half], model) for path in paths
    ]
    wrong = [
        call.label not in (path.parent.name, "unidentified") for call, path in zip(calls, paths, strict=True)
    ]
    assert np.mean(wrong) <= 0.05
