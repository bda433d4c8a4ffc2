import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leukoscope.domain.cell import Cell
from leukoscope.domain.classes import NOT_COUNTED, PER_100_WHITE_CELLS, WHITE_CELLS, class_name
from leukoscope.domain.differential import differential
from leukoscope.domain.flags import flags_for
from leukoscope.domain.interval import interval95_percent


@pytest.mark.parametrize(
    ("seen", "total", "limits"),
    [
        (0, 100, (0, 3.6)),
        (1, 100, (0, 5.4)),
        (10, 200, (2.4, 9.0)),
        (40, 400, (7.2, 13.4)),
        (50, 100, (39.8, 60.2)),
    ],
)
def test_intervals_match_the_published_table(seen, total, limits):
    assert interval95_percent(seen, total) == pytest.approx(limits, abs=0.051)


@given(st.integers(1, 300), st.integers(0, 300))
def test_the_lower_limit_leaves_a_tail_of_one_in_forty(seen, others):
    total = seen + others
    share = interval95_percent(seen, total)[0] / 100
    tail = sum(math.comb(total, k) * share**k * (1 - share) ** (total - k) for k in range(seen, total + 1))
    assert tail == pytest.approx(0.025, abs=1e-4)


@given(
    st.lists(st.sampled_from([*WHITE_CELLS, *PER_100_WHITE_CELLS, *NOT_COUNTED, "plasma_cell"]), max_size=300)
)
def test_shares_add_up_and_lie_in_their_intervals(labels):
    result = differential(["neutrophil", *labels])
    assert result["total"] == 1 + sum(label in (*WHITE_CELLS, "plasma_cell") for label in labels)
    assert sum(result["percent"].values()) == pytest.approx(100, abs=0.05)
    for label, (low, high) in result["interval95"].items():
        assert low <= result["percent"][label] <= high


def test_smudges_and_erythroblasts_stay_outside_the_total():
    result = differential(
        ["neutrophil"] * 30 + ["unidentified"] * 20 + ["smudge"] * 10 + ["erythroblast", "platelet"]
    )
    assert result["total"] == 50
    assert result["percent"]["neutrophil"] == 60
    assert result["per_100_wbc"] == {"smudge": 20, "erythroblast": 2}


def test_no_cells_give_no_shares():
    result = differential([])
    assert set(result["percent"].values()) == {None}
    assert result["interval95"]["blast"] == [0, 100]


def cells(count, label, readable=True):
    return [Cell(0, 0, 0, label, label, 0.9, "monocyte", readable)] * count


@pytest.mark.parametrize(
    ("others", "flags"),
    [
        (cells(10, "lymphocyte"), []),
        (cells(9, "lymphocyte"), ["short_count"]),
        (cells(10, "blast"), ["blasts"]),
        (cells(2, "immature_granulocyte") + cells(8, "monocyte"), []),
        (cells(3, "immature_granulocyte") + cells(7, "monocyte"), ["immature_granulocytes"]),
        (cells(5, "unidentified") + cells(5, "monocyte"), []),
        (cells(6, "unidentified") + cells(4, "monocyte"), ["many_unidentified"]),
        (cells(10, "monocyte") + cells(11, "smudge"), ["smudge_rich"]),
        (cells(10, "monocyte") + cells(1, "erythroblast"), ["erythroblasts"]),
        (cells(40, "unidentified", readable=False), ["many_unidentified", "unreadable"]),
    ],
)
def test_flags(others, flags):
    assert flags_for(cells(90, "neutrophil") + others) == flags


@pytest.mark.parametrize(
    ("typed", "label"),
    [
        ("Neutrophils", "neutrophil"),
        ("NEU", "neutrophil"),
        ("broken", "smudge"),
        ("Smudge cells", "smudge"),
        ("ig", "immature_granulocyte"),
        ("Immature-Granulocytes", "immature_granulocyte"),
        ("NRBC", "erythroblast"),
        ("EOS", "eosinophil"),
        (" Plasma cell ", "plasma_cell"),
    ],
)
def test_classes_as_people_name_them(typed, label):
    assert class_name(typed) == label
