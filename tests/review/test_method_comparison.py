import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from devices import rig_file, stored_scan
from leukoscope.cli.main import main
from leukoscope.config.report import DEFAULT_SETTINGS
from leukoscope.quality.agreement.regression import regression
from leukoscope.quality.agreement.screening import missed_blasts, screening
from leukoscope.store.scans import Store


def film(**cells):
    """200 cells, of which those not given are a normal film's."""
    count = Counter({"lymphocyte": 60, "monocyte": 10, **cells})
    return count + Counter(neutrophil=200 - count.total())


def test_with_no_falling_pair_the_line_is_theil_and_sens():
    rng = np.random.default_rng(1)
    manual = np.linspace(5, 90, 30)
    device = 2 + 0.9 * manual + rng.uniform(-1, 1, 30)
    line, expected = regression(manual, device), stats.theilslopes(device, manual, method="joint")
    assert (line.slope, line.intercept) == pytest.approx((expected.slope, expected.intercept))
    assert line.slope_interval95 == pytest.approx((expected.low_slope, expected.high_slope))
    assert line.correlation == pytest.approx(stats.pearsonr(manual, device).statistic)


def test_the_line_is_the_same_from_either_method_and_ignores_an_outlier():
    rng = np.random.default_rng(2)
    truth = rng.uniform(10, 80, 42)
    manual, device = truth + rng.normal(0, 3, 42), 0.8 * truth + rng.normal(0, 2.4, 42)
    device[0] += 40
    line, mirrored = regression(manual, device), regression(device, manual)
    assert line.slope * mirrored.slope == pytest.approx(1)
    assert line.slope_interval95[0] < 0.8 < line.slope_interval95[1] < 1


def test_the_intervals_cover_a_perfect_counter_in_95_studies_of_100():
    rng = np.random.default_rng(3)
    truths = rng.uniform(0.1, 0.85, (400, 40))
    lines = [regression(rng.binomial(400, truth) / 4, rng.binomial(200, truth) / 2) for truth in truths]
    assert (
        0.91 < np.mean([line.slope_interval95[0] <= 1 <= line.slope_interval95[1] for line in lines]) < 0.99
    )
    assert (
        np.mean([line.intercept_interval95[0] <= 0 <= line.intercept_interval95[1] for line in lines]) > 0.91
    )


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), min_size=1, max_size=15))
def test_tied_counts_give_a_finite_line_in_any_order_or_none(pairs):
    line = regression(*zip(*pairs, strict=True))
    if line is not None:
        other = regression(*zip(*sorted(pairs), strict=True))
        assert (other.slope, other.slope_interval95) == (line.slope, line.slope_interval95)
        low, high = line.slope_interval95 or (line.slope, line.slope)
        assert low <= line.slope <= high < np.inf


def test_a_class_that_is_hardly_seen_has_no_line():
    assert regression([1, 2, 3, 4], [0, 0, 0, 0]) is None
    assert regression([0, 0, 0, 5], [0, 0, 0, 3]) is None


def test_abnormal_films_worked_out_on_paper():
    pairs = {
        "normal": (film(), film()),
        "few immature": (film(immature_granulocyte=4), film()),
        "false blast": (film(), film(blast=1)),
        "left shift": (film(immature_granulocyte=12), film(immature_granulocyte=9)),
        "leukaemia": (film(blast=6), film()),
        "eosinophilia": (film(eosinophil=30), film(eosinophil=8)),
        "lymphocytosis": (film(lymphocyte=150), film(lymphocyte=140)),
        "doubtful": (film(), film(lymphocyte=20, unidentified=40)),
    }
    manual, device = ({sample: [pair[side]] for sample, pair in pairs.items()} for side in (0, 1))
    found = {
        name: [(rate.agreed, rate.films, rate.disagreed) for rate in (each.sensitivity, each.specificity)]
        for name, each in screening(manual, device, DEFAULT_SETTINGS.percent).items()
    }
    assert found == {
        "abnormal_cells": [(1, 2, ["leukaemia"]), (5, 6, ["false blast"])],
        "out_of_range": [(1, 2, ["eosinophilia"]), (6, 6, [])],
        "either": [(2, 4, ["leukaemia", "eosinophilia"]), (3, 4, ["false blast"])],
    }


def test_blasts_missed_by_an_earlier_scan_are_named_too():
    manual = {"a": [film(), film(blast=2)], "b": [film(blast=2)]}
    device = {"a": [film(unidentified=3), film(blast=1)], "b": [film(blast=1)]}
    (missed,) = missed_blasts(manual, device)
    assert (missed.sample, missed.manual_blasts, missed.manual_cells, missed.device_unidentified) == (
        "a",
        2,
        400,
        3,
    )


def test_agree_names_every_sample_whose_blasts_were_missed(tmp_path, capsys):
    samples = [f"<{number}>" for number in range(12)]
    with Store(tmp_path / "bench-state") as store:
        for sample in samples:
            stored_scan(store, ["neutrophil"] * 3 + ["lymphocyte"] * 2, sample_id=sample)
    manual, page = tmp_path / "manual.csv", tmp_path / "study.html"
    manual.write_text("\n".join(["sample,neut,lymph,blasts", *(f"{sample},60,38,2" for sample in samples)]))
    command = ["agree", str(manual), "--config", str(rig_file(tmp_path))]
    assert main([*command, "--report", str(page)]) == 0
    text = capsys.readouterr().out
    assert all(f"BLASTS MISSED in '{sample}': 2 of 100" in text for sample in samples)
    assert page.read_text(encoding="utf-8").count("BLASTS MISSED in &#39;&lt;") == len(samples)
    assert main([*command, "--json"]) == 0
    study = json.loads(capsys.readouterr().out)
    assert [each["sample"] for each in study["missed_blasts"]] == samples
    assert study["classes"]["blast"]["within_limits"] == 0
    assert study["abnormal_films"]["abnormal_cells"]["sensitivity"]["percent"] == 0
