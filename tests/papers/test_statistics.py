from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leukoscope.model.recipe import Recipe
from leukoscope_trainer.data.folds import folds
from leukoscope_trainer.study.significance import corrected_t_test, five_by_two_test
from leukoscope_trainer.training import search
from leukoscope_trainer.training.balance import balanced
from leukoscope_trainer.training.scores import scores
from leukoscope_trainer.training.svm import fit_balanced_svm, fit_svm

SMOTES = ["borderline-smote", "svm-smote"]
RECIPE = Recipe("r", (), search="coarse")


def overlapping(*counts, seed=0):
    targets = np.repeat(np.arange(len(counts)), counts)
    return np.random.default_rng(seed).normal(size=(len(targets), 2)) + 1.2 * targets[:, None], targets


def test_multi_class_mcc_against_a_worked_value():
    # 15 of 20 right; true totals 6, 8, 6; answered totals 7, 8, 5.
    confusion = [[5, 1, 0], [1, 6, 1], [1, 1, 4]]
    pairs = [("abc"[t], "abc"[a]) for (t, a), count in np.ndenumerate(confusion) for _ in range(count)]
    result = scores(*zip(*pairs, strict=True))
    assert result["confusion"] == confusion
    assert result["mcc"] == pytest.approx((15 * 20 - 136) / np.sqrt((400 - 136) * (400 - 138)))


def test_corrected_t_against_a_worked_value():
    # Mean 0.03 and variance 0.00025, so t = 0.03 / √((1/5 + 1/4) × 0.00025) = √8.
    t, p = corrected_t_test([0.01, 0.02, 0.03, 0.04, 0.05], 1 / 4)
    assert t == pytest.approx(np.sqrt(8))
    # With four degrees of freedom, p = 1 − s(3 − s²)/2 where s = t / √(t² + 4).
    assert p == pytest.approx(1 - np.sqrt(2 / 3) * (3 - 2 / 3) / 2)


def test_five_by_two_against_a_worked_value():
    # The repeats' variances are 2, 2, 0, 8 and 8 ten-thousandths, so t = 0.05142 / 0.02: the 5% point of t₅.
    t, p = five_by_two_test([0.05142, 0.03142, 0.01, 0.03, 0.02, 0.02, 0.0, 0.04, 0.05, 0.01])
    assert (t, p) == pytest.approx((2.571, 0.05), rel=1e-3)


def test_no_spread_is_no_proof():
    assert corrected_t_test([0.0] * 5, 1 / 4) == five_by_two_test([0.0] * 10) == (0, 1)
    assert corrected_t_test([0.1] * 5, 1 / 4) == five_by_two_test([0.1] * 10) == (None, None)


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 7)), min_size=1, max_size=40), st.integers(2, 5)
)
def test_folds_never_split_a_group_nor_test_a_cell_twice(cells, count):
    labels, groups = map(np.array, zip(*cells, strict=True))
    tests = folds(labels, groups, count, 0)
    for test in tests:
        assert not set(groups[test]) & set(groups[~test])
        assert len(set(labels[~test])) > 1
    assert set(np.sum(tests, axis=0).ravel()) <= ({1} if len(tests) == count else {0, 1})


@pytest.mark.parametrize("method", ["weights", *SMOTES])
def test_balancing_raises_the_recall_of_a_rare_class(method):
    def recall(balance):
        svm = fit_balanced_svm(*overlapping(200, 20), Recipe("r", (), cost=1, gamma=0.2, balance=balance), 0)
        return svm.score(*overlapping(0, 300, seed=1))

    assert recall(method) > recall("none") + 0.15


@settings(max_examples=20)
@given(st.lists(st.integers(1, 14), min_size=2, max_size=4), st.sampled_from(SMOTES))
def test_smote_takes_classes_of_any_size_and_keeps_the_real_cells(counts, method):
    features, targets = overlapping(*counts)
    rows, labels, _ = balanced(features, targets, method, 0)
    assert np.array_equal(rows[: len(features)], features)
    assert np.bincount(labels).max() == max(counts)


def test_the_full_grid_is_the_papers():
    costs, gammas, aim = search.grid(replace(RECIPE, search="full"))
    assert (list(costs), aim) == (list(range(1, 12)), "precision")
    assert np.log10(gammas) == pytest.approx(range(-6, 5))


def test_the_search_chooses_the_kernel_that_the_data_need():
    features = np.random.default_rng(0).normal(size=(150, 2))
    groups = np.arange(150)
    ring = (np.hypot(*features.T) > 1.2).astype(int)
    chosen = search.searched(features, ring, groups, RECIPE, 0)
    assert chosen.kernel == "rbf"
    assert fit_svm(features, ring, chosen).score(features, ring) > 0.95
    # Every γ of this grid is so large that an RBF kernel can only memorise.
    halves = (features[:, 0] > 0).astype(int)
    assert search.searched(features, halves, groups, replace(RECIPE, gamma=1e5), 0).kernel == "linear"


def test_the_search_oversamples_only_after_its_own_split(monkeypatch):
    sizes = []
    monkeypatch.setattr(
        search, "balanced", lambda rows, *rest: sizes.append(len(rows)) or balanced(rows, *rest)
    )
    search.searched(*overlapping(60, 30), np.arange(90), replace(RECIPE, balance="svm-smote"), 0)
    assert sizes == [60] * 3


def test_one_patient_leaves_the_recipe_as_it_is():
    assert search.searched(*overlapping(9, 9), np.zeros(18), RECIPE, 0) == RECIPE
