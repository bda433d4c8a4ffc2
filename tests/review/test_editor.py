from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from leukoscope.domain.classes import KEYS
from leukoscope.domain.request import ScanRequest
from leukoscope.errors import InputError
from leukoscope.review.draft import labels_on_offer
from leukoscope.review.editor import ConflictError, ReviewEditor, undoable
from leukoscope.store.outbox import MQTT
from pages import desk, review_of, stored_slide

SLIDE = ["unidentified", "blast", *["neutrophil"] * 6, "lymphocyte", "lymphocyte"]


def test_a_correction_changes_the_differential_its_intervals_and_flags(store):
    scan, cells = stored_slide(store, SLIDE, wbc_10e9_per_l=9)
    result = desk(store, scan).label({cells[0]: "plasma_cell", cells[1]: "artefact"}).document
    assert (result["total"], result["reclassified"], result["review"]) == (9, 2, "unreviewed")
    assert result["percent"]["neutrophil"] == pytest.approx(66.67, abs=0.01)
    assert result["interval95"]["neutrophil"] == pytest.approx([29.93, 92.51], abs=0.01)
    assert result["absolute"]["counts_10e9_per_l"]["plasma_cell"] == 1
    assert set(result["flags"]) == {"short_count", "plasma_cells"}


def test_the_models_own_count_is_kept(store):
    scan, cells = stored_slide(store, SLIDE)
    original = store.document(scan)
    desk(store, scan).label({cells[0]: "monocyte"})
    review = desk(store, scan).sign()
    assert store.document(scan) == original
    assert review.revision(0)["counts"] == original["counts"]
    assert review.document["model"] == original["model"]
    first = review.document["cells"][0]
    assert (first["label"], first["model_label"]) == ("monocyte", "unidentified")


@pytest.mark.parametrize(
    ("labels", "reviewer", "cause"),
    [
        (SLIDE, "Reviewer A", "1 unidentified cell is left"),
        (["neutrophil"], None, "name"),
        (["neutrophil"], " \t", "name"),
        (["neutrophil"], "A\u202eB", "visible"),
        (["smudge"], "Reviewer A", "no white cell"),
    ],
)
def test_signing_is_refused(store, labels, reviewer, cause):
    scan, _ = stored_slide(store, labels)
    with pytest.raises(InputError, match=cause):
        desk(store, scan, reviewer).sign()
    assert review_of(store, scan).document["review"] == "unreviewed"
    assert store.outbox(MQTT).waiting() == 1


def test_a_slide_is_signed_only_once_it_has_a_sample_id(store):
    scan, _ = stored_slide(store, ["neutrophil"], sample_id=None)
    with pytest.raises(InputError, match="no sample id"):
        desk(store, scan).sign()
    desk(store, scan).describe(ScanRequest(sample_id="S1"))
    assert desk(store, scan).sign().document["review"] == "signed"


def test_signing_names_every_other_scan_that_now_bears_the_sample_id(store):
    ids = ("s1", "mistyped", "S1", "S10", "S1")
    _, corrected, renamed, _, scan = (stored_slide(store, ["neutrophil"], sample_id=text)[0] for text in ids)
    desk(store, corrected).describe(ScanRequest(sample_id="S1"))
    desk(store, renamed).describe(ScanRequest(sample_id="S2"))
    for seen, missed in (([], 2), ([1], 2), ([2], 1)):
        with pytest.raises(ConflictError, match=f"scan {missed} has the same sample id"):
            desk(store, scan).sign(seen)
    assert desk(store, scan).sign([1, 2]).document["review"] == "signed"


def test_a_change_after_signing_is_unreviewed_until_signed_as_a_new_revision(store):
    scan, cells = stored_slide(store, ["neutrophil"] * 3)
    first = desk(store, scan).sign().document
    with pytest.raises(InputError, match="nothing has changed"):
        desk(store, scan).sign()
    draft = desk(store, scan, "Reviewer B").label({cells[0]: "blast"}).document
    assert (draft["review"], draft["revision"]) == ("unreviewed", None)
    assert "reviewer" not in draft
    assert store.outbox(MQTT).waiting() == 2
    review = desk(store, scan, "Reviewer B").sign()
    assert (review.document["revision"], review.document["reviewer"]) == (2, "Reviewer B")
    assert review.revision(1) == {**first, "superseded_by": 2}
    assert store.outbox(MQTT).waiting() == 3


@pytest.mark.parametrize(
    "change",
    [
        lambda desk, cells: desk.label({cells[0]: "other"}),
        lambda desk, cells: desk.label({cells[0]: "lymphocyte", cells[1]: "neutrophil"}),
        lambda desk, cells: desk.comment("toxic granulation"),
        lambda desk, cells: desk.describe(ScanRequest(sample_id="S2")),
        lambda desk, cells: desk.describe(ScanRequest(sample_id="S1", wbc_10e9_per_l=5)),
    ],
)
def test_any_change_lifts_the_signature_and_undoing_it_restores_it(store, change):
    scan, cells = stored_slide(store, ["neutrophil", "lymphocyte"], sample_id="S1")
    signed = desk(store, scan).sign().document
    assert change(desk(store, scan), cells).document["review"] == "unreviewed"
    review = desk(store, scan).undo()
    assert review.document == signed
    assert [edit.kind for edit in review.edits] == ["sign", "change", "undo"]


def test_undo_stops_at_a_signature(store):
    scan, cells = stored_slide(store, ["unidentified"])
    desk(store, scan).label({cells[0]: "monocyte"})
    desk(store, scan).sign()
    with pytest.raises(InputError, match="nothing to undo"):
        desk(store, scan).undo()


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.dictionaries(st.integers(0, 2), st.sampled_from(list(KEYS)), min_size=1), max_size=5))
def test_undoing_retraces_every_step(store, steps):
    scan, cells = stored_slide(store, SLIDE[:3])
    states = [review_of(store, scan)]
    for step in steps:
        review = desk(store, scan).label({cells[index]: label for index, label in step.items()})
        if review.version != states[-1].version:
            states.append(review)
    for earlier in reversed(states[:-1]):
        review = desk(store, scan).undo()
        assert (review.labels, review.document) == (earlier.labels, earlier.document)
    assert not undoable(review_of(store, scan))


def test_a_stale_view_can_neither_change_nor_sign(store):
    scan, cells = stored_slide(store, ["neutrophil"] * 2)
    stale = desk(store, scan, "Reviewer B")
    desk(store, scan).label({cells[0]: "blast"})
    for step in (
        lambda: stale.label({cells[0]: "monocyte"}),
        lambda: stale.comment("x"),
        stale.undo,
        stale.sign,
    ):
        with pytest.raises(ConflictError, match="Reviewer A changed"):
            step()
    assert review_of(store, scan).labels == {cells[0]: "blast"}


def test_of_simultaneous_edits_exactly_one_is_made(store):
    scan, cells = stored_slide(store, ["neutrophil"])

    def attempt(label):
        with suppress(ConflictError):
            return ReviewEditor(store, scan, 0, None).label({cells[0]: label}).labels

    with ThreadPoolExecutor(8) as pool:
        made = list(filter(None, pool.map(attempt, KEYS)))
    assert made == [review_of(store, scan).labels]


def test_a_step_with_one_bad_part_changes_nothing(store):
    (scan, cells), (_, others) = stored_slide(store, SLIDE), stored_slide(store, SLIDE)
    for bad, cause in (({others[0]: "blast"}, "no cell"), ({cells[1]: "../x"}, "no class")):
        with pytest.raises(InputError, match=cause):
            desk(store, scan).label({cells[0]: "blast", **bad})
    for comment in ("x" * 501, "\x1b[2J"):
        with pytest.raises(InputError, match="comment"):
            desk(store, scan).comment(comment)
    assert review_of(store, scan).version == 0


def test_a_running_scan_cannot_be_reviewed(store):
    scan = store.begin(ScanRequest(), {"id": "m", "recipe": "default"})
    with pytest.raises(InputError, match="still running"):
        ReviewEditor(store, scan, 0, "Reviewer A").sign()


def test_an_incomplete_scan_stays_incomplete_when_signed(store):
    scan, _ = stored_slide(store, ["neutrophil"], status="incomplete")
    assert desk(store, scan).sign().document["status"] == "incomplete"


def test_every_class_has_a_key_of_its_own(store):
    scan, _ = stored_slide(store, ["heterophil", "neutrophil"])
    keys = labels_on_offer(review_of(store, scan).cells.values())
    assert keys["heterophil"] == "1"
    assert len({*keys.values(), "c"}) == len(keys) + 1


def test_retention_removes_a_review_with_its_scan(store):
    scan, cells = stored_slide(store, ["neutrophil"])
    desk(store, scan).label({cells[0]: "blast"})
    desk(store, scan).sign()
    stored_slide(store, [])
    while queued := store.outbox(MQTT).first():
        store.outbox(MQTT).remove(queued.number)
    assert store.prune(keep_scans=1, keep_days=None) == 1
    with store.database.reading() as sql:
        for table in ("reviews", "labels", "edits", "revisions"):
            assert not sql.execute(f"SELECT * FROM {table}").fetchall()
