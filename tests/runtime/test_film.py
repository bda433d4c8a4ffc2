"""Counting red cells and platelets."""

import functools
import json

import cv2
import numpy as np
import pytest

from leukoscope.analysis.film import measure_film, read_film
from leukoscope.cli.main import main
from leukoscope.images import images_in, read_image, write_image
from leukoscope.model.classifier import load_model
from leukoscope.simulator.brush import UM_PER_PX
from leukoscope.simulator.drawn import draw_platelet
from leukoscope.simulator.film_truth import drawn_film

SIZE_PX = (800, 600)
model = functools.cache(load_model)


def nearest_um(marks, truth, um_per_px):
    return np.linalg.norm(truth[:, None] - marks, axis=2).min(axis=1) * um_per_px


@pytest.mark.parametrize(("layers", "um_per_px"), [(0.4, 0.21), (0.9, 0.12), (1.3, 0.21), (0.8, 0.4)])
def test_drawn_red_cells_are_counted_within_5_percent_and_platelets_marked_where_they_lie(layers, um_per_px):
    film = drawn_film(3, layers, SIZE_PX, um_per_px)
    marks = measure_film(film.image, um_per_px, model())
    assert len(marks.red_cells) == pytest.approx(len(film.red_cells), rel=0.05)
    assert (nearest_um(marks.red_cells, film.red_cells, um_per_px) < 2.5).mean() > 0.85
    assert len(marks.platelets) == pytest.approx(len(film.platelets), rel=0.1, abs=1)
    assert (nearest_um(marks.platelets, film.platelets, um_per_px) < 1.5).mean() >= 0.8
    assert not len(marks.platelet_clumps)


def test_shading_and_a_colour_cast_change_no_count():
    film = drawn_film(4, 0.8, SIZE_PX)
    y, x = np.mgrid[-1:1:600j, -1:1:800j]
    shaded = (film.image * (1 - 0.2 * (x**2 + y**2))[..., None] * (0.7, 0.85, 1.0)).astype(np.uint8)
    plain, marks = (measure_film(image, film.um_per_px, model()) for image in (film.image, shaded))
    assert len(marks.red_cells) == pytest.approx(len(plain.red_cells), rel=0.02)
    assert len(marks.platelets) == pytest.approx(len(plain.platelets), abs=1)


def test_grey_dirt_is_no_platelet():
    film = drawn_film(5, 0.5, SIZE_PX)
    dirty = np.ones(film.image.shape[:2], np.float32)
    for place in np.random.default_rng(0).integers(20, 580, (40, 2)).tolist():
        cv2.circle(dirty, place, 5, 0.5, cv2.FILLED)
    image = (film.image * cv2.GaussianBlur(dirty, (0, 0), 1.5)[..., None]).astype(np.uint8)
    assert len(measure_film(image, film.um_per_px, model()).platelets) == pytest.approx(
        len(film.platelets), abs=1
    )


def test_a_clump_of_platelets_is_noted():
    image, rng = drawn_film(20, 0.3, (500, 500), UM_PER_PX).image.astype(float), np.random.default_rng(20)
    for number in range(12):
        place, platelet = 2.1 * (number + 0.5) ** 0.5 * np.exp(2.4j * number) / UM_PER_PX, draw_platelet(rng)
        x, y = (round(250 + part - len(platelet) / 2) for part in (place.real, place.imag))
        image[y : y + len(platelet), x : x + len(platelet)] *= platelet / 240
    (clump,) = measure_film(image.clip(0, 255).astype(np.uint8), UM_PER_PX, model()).platelet_clumps
    assert np.hypot(*(clump - 250)) * UM_PER_PX < 5


def test_nothing_is_measured_on_bare_glass_in_the_thick_end_or_too_coarsely_to_see_platelets():
    for layers, um_per_px in ((0, 0.21), (3, 0.21), (0.8, 0.6)):
        assert measure_film(drawn_film(1, layers, (400, 300), um_per_px).image, um_per_px, model()) is None


def test_a_scan_measures_a_share_of_its_fields_and_saved_pictures_are_all_measured():
    image = drawn_film(1, 0.8, (200, 200)).image
    assert [number for number in range(30) if read_film(image, 0.21, number, model())] == [
        0,
        1,
        2,
        3,
        4,
        12,
        24,
    ]
    assert read_film(image, 0.21, "7", model())


def test_count_sums_the_film_and_no_report_prints_it_unasked(tmp_path, capsys):
    films, report = [drawn_film(seed, 0.8, SIZE_PX) for seed in (1, 2)], tmp_path / "report.csv"
    for number, film in enumerate(films):
        write_image(tmp_path / f"{number}.png", film.image)
    assert main(["count", str(tmp_path), "--json", "--report", str(report)]) == 0
    counted = json.loads(capsys.readouterr().out)["film"]
    assert counted["red_cells"] == pytest.approx(sum(len(film.red_cells) for film in films), rel=0.05)
    assert counted["platelets"] == pytest.approx(sum(len(film.platelets) for film in films), rel=0.1)
    assert "platelet" not in report.read_text(encoding="utf-8").lower()


def test_a_real_neutrophils_lobes_and_granules_are_no_platelets(data):
    pictures = images_in(data / "cells/pbc/train/neutrophil")[:20]
    marks = [measure_film(read_image(path), 0.1, model()) for path in pictures]
    assert sum((np.hypot(*(each.platelets - 180).T) < 45).sum() for each in marks if each) <= 1
    assert sum(map(bool, marks)) >= 18
