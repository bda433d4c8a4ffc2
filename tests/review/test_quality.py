import sqlite3
from contextlib import closing
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from brokers import Mosquitto
from devices import Client, device, rig_file
from evidence import calls, control_film, real_neutrophils, scanned, signed
from films import RIG, store_fields
from leukoscope.config.report import DEFAULT_SETTINGS
from leukoscope.domain.field import Field
from leukoscope.domain.quality import Calls
from leukoscope.domain.request import ScanRequest
from leukoscope.errors import InputError
from leukoscope.quality import location
from leukoscope.quality.charts import QUANTITIES, control_chart
from leukoscope.quality.location import Entered, log_check, log_new_stain
from leukoscope.reports.formats import report_text
from leukoscope.reports.text import result_table
from leukoscope.review.editor import ConflictError
from leukoscope.run import Findings
from leukoscope.store import migrations, quality
from leukoscope.store.quality import log_entries, quality_state, signed_slides
from leukoscope.store.scans import Store
from pages import desk, review_of

ENTERED = Entered(person="Reviewer A", stain_lot="WG-17")
UNVERIFIED = "Unverified at this site"


def evidence(store, origin="microscope"):
    with store.database.reading() as sql:
        return signed_slides(sql, "first", origin)


def next_result(store, **options):
    return store.document(scanned(store, Calls({("neutrophil", "neutrophil"): 1}), **options))


def check_now(store, simulated=False):
    return quality_state(store.database, "first", simulated)["location_check"]


def logged(store, scan, simulated=False):
    return log_check(store, simulated, scan, review_of(store, scan).version, ENTERED)


def test_results_are_unverified_until_this_model_has_agreed_on_this_microscope(store):
    for number in range(19):
        signed(store, calls(), f"S{number}")
    early = next_result(store)
    last = signed(store, calls(), "S19")
    assert (early["verified_at_site"], next_result(store)["verified_at_site"]) == (False, True)
    for other in ({"model": "second"}, {"simulated": True}, {"details": {"fields": 3}}):
        assert not next_result(store, **other)["verified_at_site"]

    def said_in(document):
        texts = [
            report_text(ending, document, [], DEFAULT_SETTINGS) for ending in ("html", "csv", "fhir.json")
        ]
        return [UNVERIFIED in text for text in (*texts, result_table(document))]

    assert all(said_in(early))
    assert not any(said_in(next_result(store)) + said_in(review_of(store, last).document))

    desk(store, last).label(dict.fromkeys(list(store.cells(last))[:1], "blast"))
    assert next_result(store)["verified_at_site"]
    desk(store, last).sign()
    assert not next_result(store)["verified_at_site"]


def test_a_sample_counts_once_and_its_evidence_outlives_its_scan(tmp_path):
    with Store(tmp_path) as store:
        few = Calls({("neutrophil", "eosinophil"): 2})
        for slide, sample in ((few, "again"), (few, "other"), (few + few, "again")):
            signed(store, slide, sample)
        assert store.prune(keep_scans=1, keep_days=None) == 2
        assert [(slide.calls, bool(slide.scan_id)) for slide in evidence(store)] == [
            (few, False),
            (few + few, True),
        ]


def test_a_subtype_upholds_its_class_and_a_combined_scan_is_not_this_models_work(store):
    other = scanned(store, Calls({("monocyte", "monocyte"): 3}), model="second", sample_id="a")
    scan = scanned(store, Calls({("neutrophil", "band_neutrophil"): 2}), sample_id="a")
    desk(store, scan).combine(other)
    assert desk(store, scan).sign().document["total"] == 5
    assert [slide.calls for slide in evidence(store)] == [{("neutrophil", "neutrophil"): 2}]


def test_slides_signed_before_the_upgrade_count(store):
    slide = Calls({("neutrophil", "neutrophil"): 2, ("monocyte", "artefact"): 1})
    for sample in ("a", "b", "a"):
        signed(store, slide, sample)
    signed(store, slide, "c", details={"fields": 1})
    scanned(store, slide, sample_id="unsigned")
    expected = evidence(store), evidence(store, "saved_pictures")
    (step,) = [step for step in migrations.steps() if "CREATE TABLE signed_slides" in step]
    with closing(sqlite3.connect(store.database.path)) as sql:
        sql.executescript("DELETE FROM signed_slides;" + step[step.index("INSERT INTO signed_slides") :])
    assert (evidence(store), evidence(store, "saved_pictures")) == expected
    assert list(map(len, expected)) == [2, 1]


def test_blur_and_a_pale_stain_show_on_the_charts_of_real_cells(store, data):
    patches = real_neutrophils(data, 23 * 8)
    spoilt = {
        20: lambda patch: patch,
        21: lambda patch: cv2.GaussianBlur(patch, (0, 0), 2.5),
        22: lambda patch: cv2.convertScaleAbs(patch, alpha=0.75, beta=60),
    }
    alarms = []
    for number in range(23):
        own = map(spoilt.get(number, spoilt[20]), patches[8 * number : 8 * number + 8])
        signed(store, Calls({("neutrophil", "neutrophil"): 8}), f"S{number}", patches=own)
        alarms.append(
            [each.title for each in QUANTITIES if control_chart(each, evidence(store)).out_of_control]
        )
    assert alarms[20] == []
    assert "Focus" in alarms[21]
    assert alarms[22] == ["Stain depth"]


@pytest.mark.parametrize(
    ("found", "missed", "state"), [(97, 3, "passed"), (126, 4, "failed"), (5, 40, "failed")]
)
def test_the_check_passes_at_97_percent_and_later_results_carry_it(store, found, missed, state):
    assert check_now(store) == "overdue"
    scan = control_film(store, found, missed)
    entry = logged(store, scan)
    assert (entry.located, entry.missed, entry.stain_lot) == (found, missed, "WG-17")
    assert entry.at_utc == store.document(scan)["finished_utc"]
    assert (check_now(store), check_now(store, simulated=True)) == (state, "overdue")
    result = next_result(store)
    assert result["location_check"] == state
    assert ("daily check had failed" in report_text("html", result, [], DEFAULT_SETTINGS)) == (
        state == "failed"
    )


def test_dirt_taken_for_cells_cannot_make_up_for_missed_ones(store):
    slide = {("neutrophil", "neutrophil"): 96, ("smudge", "artefact"): 60, ("platelet", "lymphocyte"): 4}
    assert not logged(store, scanned(store, Calls(slide), quality_control=True)).passed


@pytest.mark.parametrize(
    ("field", "x_px", "y_px", "missed"),
    [
        (0, 50, 40, 1),
        (0, 5, 40, 0),
        (0, 50, 75, 0),
        (0, 95, 40, 1),
        (1, 50, 40, 1),
        (2, 50, 40, 0),
        (2, 5, 40, 1),
    ],
)
def test_a_cell_at_the_rim_or_past_the_target_is_not_missed(store, field, x_px, y_px, missed):
    """Three fields of 100 × 80 µm in a row, overlapping by 24, under a turned and mirrored camera."""
    blank, turn = np.full((80, 100, 3), 240, np.uint8), RIG.turn
    fields = [
        (Field(n, (100, 80), 1.0, centre_um=tuple(turn @ (76 * n, 0)), turn=turn.tolist()), blank, Findings())
        for n in range(3)
    ]
    desk(store, store_fields(store, fields, quality_control=True)).add_cell(field, x_px, y_px)
    with store.database.reading() as sql:
        assert location.control_film(store, sql, False).missed == missed


def test_only_a_fresh_control_film_of_enough_cells_is_logged_and_only_once(store):
    with pytest.raises(InputError, match="needs 100 cells"):
        logged(store, control_film(store, 99))
    with pytest.raises(ConflictError):
        logged(store, scanned(store, calls(neutrophil=100), sample_id="a patient"))
    scan = control_film(store)
    with pytest.raises(ConflictError):
        log_check(store, False, scan, review_of(store, scan).version + 1, ENTERED)
    logged(store, scan)
    with pytest.raises(ConflictError):
        logged(store, scan)
    of_the_old_stain = control_film(store)
    log_new_stain(store, False, Entered(person="B", stain_lot=" WG\N{NO-BREAK SPACE}18 "))
    with pytest.raises(ConflictError):
        logged(store, of_the_old_stain)
    assert check_now(store) == "overdue"
    signed(store, Calls({("neutrophil", "neutrophil"): 1}), "b")
    assert evidence(store)[-1].stain_lot == "WG 18"


def test_a_control_film_is_never_signed_and_its_entry_outlives_it(tmp_path):
    with Store(tmp_path) as store:
        scan = control_film(store)
        desk(store, scan).describe(ScanRequest(sample_id="H-1"))
        with pytest.raises(InputError, match="control film"):
            desk(store, scan).sign()
        next_result(store)
        assert store.prune(keep_scans=1, keep_days=None) == 0
        logged(store, scan)
        assert (store.prune(keep_scans=1, keep_days=None), check_now(store)) == (1, "passed")


@pytest.mark.parametrize(("synchronised", "state"), [(True, "passed"), (False, "overdue")])
def test_a_pass_survives_a_restart_only_if_the_clock_is_right(store, monkeypatch, synchronised, state):
    logged(store, control_film(store))
    monkeypatch.setattr(quality, "clock_is_synchronised", lambda: synchronised)
    monkeypatch.setattr(quality, "time", SimpleNamespace(monotonic=lambda: 0.0))
    assert check_now(store) == state


@pytest.mark.parametrize(
    ("entered", "cause"),
    [
        ({"stain_lot": "  "}, "Stain lot"),
        ({"stain_lot": "x" * 65}, "Stain lot has at most 64"),
        ({"note": "a\u202eb"}, "invisible"),
        ({"person": " "}, "a name has"),
    ],
)
def test_a_bad_entry_is_refused_with_its_cause(web, controller, entered, cause):
    answer = web.post("/api/quality/stain", json=ENTERED.model_dump() | entered)
    assert (answer.status_code, cause in answer.json["error"]) == (400, True)
    with controller.store.database.reading() as sql:
        assert log_entries(sql, True) == []


def test_a_scan_over_mqtt_says_that_it_is_unverified_and_whether_it_is_a_control(tmp_path):
    with Mosquitto(tmp_path) as mosquitto:
        rig = rig_file(tmp_path, mosquitto)
        with Client(mosquitto.broker) as client, device(rig):
            client.wait_online()
            result = client.scan(quality_control=True, target=1)
    assert (result["verified_at_site"], result["location_check"], result["quality_control"]) == (
        False,
        "overdue",
        True,
    )
