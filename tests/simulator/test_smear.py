from collections import Counter

import cv2
import numpy as np
import pytest

from leukoscope.analysis.white_cells import classify_cell
from leukoscope.errors import InputError
from leukoscope.images import read_image, write_image
from leukoscope.model.classifier import load_model
from leukoscope.scan.loop import finder_for
from leukoscope.simulator.drawn import DrawnCells
from leukoscope.simulator.patches import drawn_patches
from leukoscope.simulator.real import RealCells, shows_one_cell
from leukoscope.simulator.scene import View, paint
from leukoscope.simulator.smear import Smear
from leukoscope.simulator.truth import score
from leukoscope.vision.patch import background_colour, centre_crop
from virtual import scan, small_scope

MONOLAYER = np.array([-2000, -3000]), np.array([2000, 3000])


def cell_folder(folder, per_class=3):
    for number, (label, patch) in enumerate(drawn_patches(per_class, seed=1)):
        if label in {"neutrophil", "lymphocyte"}:
            (folder / label).mkdir(exist_ok=True)
            write_image(folder / label / f"{number}.png", patch)
    return folder


def test_the_monolayer_has_the_density_and_mix_asked_for():
    mix = {"neutrophil": 95, "blast": 5, "smudge": 20}
    seen = Counter(cell.label for cell in Smear(1, 100, mix).cells_within(*MONOLAYER))
    assert seen == pytest.approx({label: 24 * share for label, share in mix.items()}, rel=0.2)
    assert len(Smear(0).cells_within(*MONOLAYER)) == pytest.approx(15 * 24, rel=0.15)


def test_overlapping_views_show_the_same_slide():
    left, right = (paint(Smear(3, 300), View((x, 0), (400, 300), 0.25, np.eye(2))) for x in (0, 50))
    assert cv2.absdiff(left[:, 200:], right[:, :200]).max() <= 2
    assert cv2.absdiff(left, paint(Smear(4, 300), View((0, 0), (400, 300), 0.25, np.eye(2)))).mean() > 10


def test_drawn_patches_are_seeded_and_white_balanced():
    first, again = (list(drawn_patches(2, seed=5)) for _ in range(2))
    assert Counter(label for label, _ in first) == dict.fromkeys([*DrawnCells.labels, "artefact"], 2)
    for (_, patch), (_, same) in zip(first, again, strict=True):
        assert patch.shape == (180, 180, 3)
        assert np.array_equal(patch, same)
        assert background_colour(patch) == pytest.approx([240] * 3, abs=2)


def test_an_image_with_a_second_cell_is_passed_over():
    patch = dict(drawn_patches(1, seed=2))["lymphocyte"]
    assert shows_one_cell(patch)
    patch[:50, :50] = patch[65:115, 65:115]
    assert not shows_one_cell(patch)


def test_images_are_dealt_without_repeats_and_a_damaged_one_is_named(tmp_path, caplog):
    (cell_folder(tmp_path) / "neutrophil/broken.png").write_bytes(b"no picture")
    source, rng = RealCells([tmp_path]), np.random.default_rng(0)
    dealt = [source.path("neutrophil", source.pick("neutrophil", rng)) for _ in range(6)]
    assert len(set(dealt[:3])) == len(set(dealt)) == 3
    assert "broken.png" in caplog.text


def test_real_cells_keep_the_mix_of_their_folders(tmp_path):
    patches = dict(drawn_patches(1, seed=1))
    for label, count in {"blast": 10, "neutrophil": 2, "smudge": 3}.items():
        (tmp_path / label).mkdir()
        for number in range(count):
            write_image(tmp_path / label / f"{number}.png", patches["lymphocyte"])
    seen = Counter(cell.label for cell in Smear(0, 30, cells=RealCells([tmp_path])).cells_within(*MONOLAYER))
    assert seen == pytest.approx({"blast": 600, "neutrophil": 120, "smudge": 180}, rel=0.2)


def test_a_class_that_no_folder_has_is_named(tmp_path):
    with pytest.raises(InputError, match="blast"):
        Smear(mix={"neutrophil": 95, "blast": 5}, cells=RealCells([cell_folder(tmp_path)]))


def test_what_a_model_reads_of_a_pasted_cell_is_its_own_image(tmp_path):
    smear = Smear(0, 300, cells=RealCells([cell_folder(tmp_path)]))
    for cell in smear.cells_within(np.zeros(2), np.full(2, 200)):
        pasted = paint(smear, View((cell.x_um, cell.y_um), (180, 180), 0.2, np.eye(2)))
        own = read_image(smear.source.path(cell.label, cell.key))
        assert cv2.absdiff(centre_crop(pasted), centre_crop(own)).mean() < 1


def test_real_cells_of_two_folders_are_typed_in_a_scan_as_in_their_own_images(data):
    source, model = RealCells([data / "cells/pbc/test", data / "cells/jhu/test"]), load_model()
    mix = {"neutrophil": 50, "lymphocyte": 30, "eosinophil": 10, "blast": 10}
    scope = small_scope(smear=Smear(0, 200, mix, source), size_px=(820, 616), um_per_px=0.21)
    marks = score(scope, scan(scope, 50, finder=finder_for(model)))
    same = [
        cell.best_label == classify_cell(read_image(source.path(true.label, true.key)), model, 0.1).best_label
        for cell, true in marks.pairs
        if true
    ]
    assert sum(same) >= 45
    assert "blast" in {true.label for true in marks.found}
