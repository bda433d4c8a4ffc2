import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evidence import calls
from leukoscope.domain.classes import CLASSES
from leukoscope.domain.quality import Calls, LogEntry, Verification, check_state
from leukoscope.quality.charts import QUANTITIES, control_chart
from leukoscope.quality.record import SiteRecord
from leukoscope.store.quality import SignedSlide
from leukoscope.vision.legibility import Legibility

DEPTH = QUANTITIES[1]


def unmet(slides):
    return {name for name, met in Verification.of(slides).criteria.items() if not met}


def slides_of(all_calls=None, depths=None, lots=None):
    count = len(all_calls or depths)
    rows = zip(all_calls or [calls()] * count, depths or [60] * count, lots or [None] * count, strict=True)
    return [
        SignedSlide(number, "2027-01-01T08:00:00Z", slide, Legibility(depth / 100, 0.3, 1.0), lot, None)
        for number, (slide, depth, lot) in enumerate(rows)
    ]


@pytest.mark.parametrize(
    ("slides", "reasons"),
    [
        ([calls()] * 20, set()),
        ([], {"slides", "common_classes"}),
        ([calls()] * 19, {"slides"}),
        ([calls(neutrophil=3)] * 40, {"slides"}),
        ([calls(neutrophil=34, eosinophil=0)] * 40, {"common_classes"}),
        ([calls(("neutrophil", "eosinophil", 1))] * 20, {"classes"}),
        ([calls(("unidentified", "eosinophil", 1))] * 20, {"classes"}),
        ([calls(("monocyte", "artefact", 2))] * 20, {"classes"}),
        ([calls(("immature_granulocyte", "neutrophil", 1), neutrophil=82)] * 20, set()),
        ([calls(("immature_granulocyte", "neutrophil", 3), neutrophil=82)] * 20, {"classes"}),
        ([calls(("blast", "lymphocyte", 1), neutrophil=82)] * 20, {"classes"}),
        ([calls(("lymphocyte", "neutrophil", 3))] * 20, {"agreement"}),
        ([calls(("artefact", "neutrophil", 3))] * 20, {"agreement"}),
        ([calls(("unidentified", "neutrophil", 6))] * 20, {"unidentified"}),
        ([calls()] * 39 + [calls(("lymphocyte", "neutrophil", 20))], {"latest_agreement"}),
        ([calls()] * 39 + [calls(("lymphocyte", "basophil", 4))], {"classes"}),
        ([calls()] * 39 + [calls(("lymphocyte", "basophil", 1))], set()),
        ([calls(("lymphocyte", "blast", 1))] + [calls()] * 39, {"blasts"}),
        ([calls(("lymphocyte", "blast", 1))] + [calls()] * 40, set()),
        ([calls(("lymphocyte", "blast", 1), blast=5)] + [calls()] * 39, set()),
        ([calls(("lymphocyte", "reactive_lymphocyte", 9), ("smudge", "artefact", 9))] * 20, set()),
    ],
)
def test_each_way_of_disagreeing_leaves_a_model_unverified(slides, reasons):
    assert unmet(slides) == reasons


def test_smudges_and_rejected_finds_do_not_pad_the_agreement():
    assert unmet([calls(("lymphocyte", "neutrophil", 3), smudge=500, artefact=500)] * 20) == {"agreement"}


@given(
    st.lists(
        st.dictionaries(st.tuples(*[st.sampled_from([*CLASSES, "own"])] * 2), st.integers(1, 60)), max_size=6
    )
)
def test_any_record_can_be_put_into_words(slides):
    record = SiteRecord(slides_of(list(map(Calls, slides))) if slides else [])
    assert [each.met is False for each in record.criteria()] == [
        not met for met in record.verification.criteria.values()
    ]
    assert list(record.advice())


def test_the_advice_is_to_sign_more_or_to_adapt_and_names_the_classes():
    def advice(slides):
        return {each.heading: each.detail for each in SiteRecord(slides_of(slides)).advice()}

    good = advice([calls()] * 8)
    assert list(good) == ["Review and sign 12 more samples", "Classes that need cells"]
    assert "monocyte 4, eosinophil 4, basophil 20, blast 20" in good["Classes that need cells"]
    poor = advice([calls(("neutrophil", "eosinophil", 2), eosinophil=0)] * 8)["Adapt the model"]
    assert "poor on: eosinophil." in poor
    assert "label more of: basophil, blast." in poor


def test_the_trend_shows_when_a_class_was_lost():
    slides = [calls()] * 7 + [calls(("neutrophil", "eosinophil", 2), eosinophil=0)] * 5
    assert SiteRecord(slides_of(slides)).trend("eosinophil") == [(4, 4), (10, 10), (0, 10)]


def test_limits_worked_out_on_paper():
    assert control_chart(DEPTH, slides_of(depths=[58, 62] * 9 + [10])).limits is None
    chart = control_chart(DEPTH, slides_of(depths=[58, 62] * 10 + [70, 71, 50, 49]))
    assert chart.limits == pytest.approx((60, 4 / 1.128))
    assert [point.out_of_control for point in chart.points[-4:]] == [False, True, False, True]


def test_a_steady_stain_seldom_alarms_and_a_shift_soon_does():
    rng = np.random.default_rng(0)

    def alarms(shift_sd):
        depths = np.r_[rng.normal(60, 3, 20), rng.normal(60 + 3 * shift_sd, 3, 10)].tolist()
        return [point.out_of_control for point in control_chart(DEPTH, slides_of(depths=depths)).points[20:]]

    assert np.mean([alarms(0) for _ in range(200)]) < 0.025
    assert np.mean([any(alarms(-2)) for _ in range(200)]) > 0.8


def test_a_new_lot_is_held_to_the_old_one_until_it_has_a_baseline():
    def chart(new):
        return control_chart(DEPTH, slides_of(depths=[60] * 20 + [50] * new, lots=["a"] * 20 + ["b"] * new))

    assert (chart(19).out_of_control, chart(20).out_of_control) == (True, False)


def entry(passed=True, scan_id="s"):
    return LogEntry("2027-01-04T08:00:00.000Z", "A", "lot", "", 1, scan_id, passed=passed)


@pytest.mark.parametrize(
    ("log", "now", "state"),
    [
        ([], "04T09:00", "overdue"),
        ([entry()], "05T07:59", "passed"),
        ([entry()], "05T08:01", "overdue"),
        ([entry()], "04T07:00", "overdue"),
        ([entry(False), entry()], "09T09:00", "failed"),
        ([entry(), entry(False)], "04T09:00", "passed"),
        ([entry(False, None), entry()], "04T09:00", "overdue"),
        ([entry(False, None), entry(False)], "04T09:00", "failed"),
    ],
)
def test_a_pass_lasts_a_day_and_a_failure_until_the_next_pass(log, now, state):
    assert check_state(log, f"2027-01-{now}:00.000Z") == state
