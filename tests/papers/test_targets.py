import importlib

import numpy as np
import pytest

pytestmark = pytest.mark.acceptance


@pytest.fixture
def benchmark(monkeypatch, pytestconfig):
    monkeypatch.syspath_prepend(pytestconfig.rootpath / "benchmarks")
    return importlib.import_module


def test_outlines_match_bccds_masks(data, benchmark):
    fields = [field for field in benchmark("public_data").bccd_fields(data) if not field.tuning]
    nucleus, cell = np.mean([benchmark("papers").field_dice(data, field) for field in fields], axis=0)
    assert nucleus >= 0.92
    assert cell >= 0.90


def test_the_recipes_that_paper_1_ranks_well_beat_its_accuracy(data, benchmark):
    rows = benchmark("papers_study").study(data, "six", "--recipes", "ofast", "fs", "mlus", "hlus")["recipes"]
    assert min(row["accuracy"] for row in rows.values()) > 0.79


def test_texture_and_the_joined_recipe_reach_their_accuracy_on_unseen_cells(data, benchmark):
    accuracy = {name: right.mean() for name, right, _ in benchmark("papers").held_out_results(data)}
    assert accuracy["geometry"] < 0.95 <= accuracy["meanshift"]
    assert accuracy["classic"] >= 0.98
