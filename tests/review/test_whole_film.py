"""What a scan keeps of its film, and all that a reviewer can then report of it."""

import csv
import io
import json
from dataclasses import replace

import numpy as np
import pytest
from fhirclient.models.diagnosticreport import DiagnosticReport
from pydantic import ValidationError

from devices import schema, stored_scan
from leukoscope.config.report import ReportSection
from leukoscope.domain.cell import Cell, Rejected
from leukoscope.domain.field import Field
from leukoscope.domain.film import FilmMarks
from leukoscope.domain.request import ScanRequest
from leukoscope.domain.result import Ending
from leukoscope.errors import InputError
from leukoscope.images import decode_image
from leukoscope.reports import MEDIA_TYPES
from leukoscope.reports.content import is_correction
from leukoscope.reports.formats import report_text
from leukoscope.review.editor import ReviewEditor
from leukoscope.review.record import review_of
from leukoscope.run import run
from leukoscope.simulator.film_truth import drawn_film
from leukoscope.store import film_writer
from leukoscope.store.film import cell_picture, field_jpeg, field_marks, film_of
from leukoscope.store.outbox import MQTT
from leukoscope.store.recording import StoredRecord
from leukoscope.store.scans import Store
from leukoscope.store.teaching import reviewed_cells
from leukoscope.vision.jpeg import close_up
from leukoscope.vision.patch import cut_patch

UM_PER_PX = 0.1
PICTURE = drawn_film(1, 0.8, (800, 600), UM_PER_PX).image
MIRRORED_QUARTER_TURN = ((0, 1), (1, 0))


def cell(field, x_px, y_px, label):
    pictures = {
        "patch": cut_patch(PICTURE, x_px, y_px, UM_PER_PX),
        "close_up": close_up(PICTURE, x_px, y_px, UM_PER_PX),
    }
    return Cell(field, x_px, y_px, label, label, 0.9, "blast", **pictures)


def scanned(store, fields=2, clumps=0, **request):
    """Fields that overlap by half. The first holds a neutrophil and a rejected find, which the second shows too."""

    def source(count):
        for number in range(fields):
            marks = FilmMarks(
                np.ones((600, 2)), np.ones((9, 2)), np.ones((clumps, 2)), 0.0048, free_red_cells=number % 12
            )
            seen = [(700, 100), (500, 300)][: 2 * (number < 2)]
            rejected = [Rejected(cell(number, x - 400 * number, y, "artefact")) for x, y in seen]
            field = Field(
                number, (800, 600), UM_PER_PX, centre_um=(0, 40 * number), turn=MIRRORED_QUARTER_TURN
            )
            count.add_field(field, lambda: PICTURE, [marks, *rejected])
        count.add_cell(cell(0, 500, 300, "neutrophil"))
        return Ending()

    record = StoredRecord(
        store, ScanRequest(**{"sample_id": "S1", **request}), {"id": "m", "recipe": "default"}
    )
    return run(source, (), record)["id"]


def slide(store, sample_id="S1", wbc=None, **counts):
    labels = [label for label, count in counts.items() for _ in range(count)]
    return stored_scan(store, labels, sample_id=sample_id, wbc_10e9_per_l=wbc)["id"]


def edit(store, scan, reviewer="Ada"):
    return ReviewEditor(store, scan, review_of(store, scan).version, reviewer)


def report(store, scan, ending):
    return report_text(ending, review_of(store, scan).document, [], store.report)


def rows(store, scan):
    return {row["class"]: row for row in csv.DictReader(io.StringIO(report(store, scan, "csv")))}


def observations(store, scan):
    resource = json.loads(report(store, scan, "fhir.json"))
    DiagnosticReport(resource)
    return {each["code"]["text"]: each for each in resource["contained"][1:]}


def published(store):
    documents = []
    while queued := store.outbox(MQTT).first():
        schema("result").validate({**queued.document, "device": "bench"})
        documents.append(queued.document)
        store.outbox(MQTT).remove(queued.number)
    return documents


def test_a_scan_keeps_every_overview_its_ten_best_fields_and_cells_at_the_cameras_resolution(store):
    scan = scanned(store, fields=12)
    film = film_of(store.database, scan)
    assert [field.number for field in film.fields if field.full] == list(range(2, 12))
    assert decode_image(field_jpeg(store.database, scan, 0), "overview").shape == (71, 94, 3)
    assert field_jpeg(store.database, scan, 0, full=True) is None
    assert (
        abs(decode_image(field_jpeg(store.database, scan, 5, True), "full") - PICTURE.astype(int)).mean() < 3
    )
    assert len(field_marks(store.database, scan, 5)["platelets"]) == 9
    (neutrophil,) = store.cells(scan)
    assert decode_image(cell_picture(store.database, neutrophil)[0], "cell").shape == (360, 360, 3)
    assert film.cells[neutrophil] == pytest.approx((0, 500, 300, 0, 10))


def test_a_slide_of_many_fields_is_shrunk_into_its_room(store, monkeypatch):
    monkeypatch.setattr(film_writer, "SLIDE_BYTES", 400_000)
    scan = scanned(store, fields=60)
    fields = film_of(store.database, scan).fields
    pictures = [
        field_jpeg(store.database, scan, field.number, full) for field in fields for full in (False, True)
    ]
    pictures += [cell_picture(store.database, key)[0] for key in review_of(store, scan).cells]
    assert sum(len(each or b"") for each in pictures) + len(store.patch_png(min(store.cells(scan)))) < 400_000
    assert len(fields) == 60
    assert {field.number % 12 for field in fields if field.full} == {11}


def test_a_rejected_find_is_kept_once_unless_another_view_counted_it_and_can_be_restored(store):
    scan = scanned(store)
    (rejected,) = (key for key, each in review_of(store, scan).gallery.items() if each.label == "artefact")
    assert len(store.document(scan)["cells"]) == store.document(scan)["total"] == 1
    assert edit(store, scan).label({rejected: "lymphocyte"}).document["total"] == 2
    assert [(each.id, each.label) for each in reviewed_cells(store, False)] == [(rejected, "lymphocyte")]
    assert decode_image(store.patch_png(rejected), "patch").shape == (180, 180, 3)


def test_an_added_cell_counts_has_a_picture_and_goes_with_an_undo(store):
    scan = scanned(store)
    review = edit(store, scan).add_cell(0, 100, 500, "monocyte")
    added = max(review.cells)
    assert review.document["counts"]["monocyte"] == 1
    shown = decode_image(cell_picture(store.database, added)[0], "cell")
    assert abs(shown - cut_patch(PICTURE, 100, 500, UM_PER_PX, 360).astype(int)).mean() < 4
    review = edit(store, scan).undo()
    assert added not in review.gallery
    assert review.document["total"] == 1


def test_pointing_at_a_counted_cell_in_any_view_is_refused_and_at_a_rejected_find_restores_it(store):
    scan = scanned(store)
    for place, cause in (((1, 110, 290), "counted already"), ((1, 900, 5), "not on"), ((7, 5, 5), "not on")):
        with pytest.raises(InputError, match=cause):
            edit(store, scan).add_cell(*place)
    review = edit(store, scan).add_cell(1, 305, 95, "basophil")
    assert (len(review.cells), review.document["counts"]["basophil"]) == (2, 1)


def test_subtypes_have_their_own_lines_and_add_up_into_their_class(store):
    scan = slide(store, wbc=10, neutrophil=70, lymphocyte=30)
    keys = list(store.cells(scan))
    document = (
        edit(store, scan)
        .label({**dict.fromkeys(keys[:12], "band_neutrophil"), keys[12]: "myelocyte"})
        .document
    )
    assert (document["counts"]["neutrophil"], document["counts"]["immature_granulocyte"]) == (69, 1)
    assert (document["total"], document["reclassified"], document["flags"]) == (
        100,
        1,
        ["immature_granulocytes"],
    )
    bands = rows(store, scan)["band_neutrophil"]
    shown = [
        bands[column] for column in ("per_100_wbc", "per_100_wbc_mark", "absolute_10e9_per_l", "part_of")
    ]
    assert shown == ["12.0", "H", "1.2", "neutrophil"]
    assert "of which myelocyte" in report(store, scan, "html")
    assert (
        observations(store, scan)["Myelocyte per 100 white cells"]["code"]["coding"][0]["code"] == "26498-6"
    )


def test_smudges_counted_as_lymphocytes_are_said_in_every_report_and_stay_smudges_for_training(store):
    scan = scanned(store)
    edit(store, scan).label({max(review_of(store, scan).cells): "smudge"})
    edit(store, scan).count_smudges_as_lymphocytes(True)
    document = edit(store, scan).sign().document
    assert (document["total"], document["counts"]["lymphocyte"], document["per_100_wbc"]["smudge"]) == (
        2,
        1,
        0,
    )
    for ending in MEDIA_TYPES:
        assert ("smudges_as_lymphocytes" if ending == "json" else "counted as lymphocytes") in report(
            store, scan, ending
        )
    assert {each.label for each in reviewed_cells(store, False)} == {"smudge", "neutrophil"}


def test_grades_reach_every_report_and_only_icshs_are_taken(store):
    scan = scanned(store)
    edit(store, scan).grade({"schistocytes": "1+", "target_cells": "3+", "malaria_parasites": "present"})
    edit(store, scan).grade({"target_cells": None})
    for grades in ({"spherocytes": "1+"}, {"rouleaux": "2+"}, {"burr_cells": "2+"}):
        with pytest.raises(InputError):
            edit(store, scan).grade(grades)
    edit(store, scan).sign()
    assert published(store)[-1]["morphology"] == {"schistocytes": "1+", "malaria_parasites": "present"}
    assert (
        rows(store, scan)["schistocytes"]["finding"]
        == observations(store, scan)["Schistocytes"]["valueString"]
        == "few (1+)"
    )
    for ending in MEDIA_TYPES:
        assert "malaria" in report(store, scan, ending).lower()
    assert edit(store, scan).grade({"rouleaux": "present"}).document["changed_since_revision"] == 1


def test_platelets_are_reported_only_once_accepted_and_can_be_critical(store):
    scan = scanned(store)
    assert review_of(store, scan).platelet_offer["per_1000_red_cells"] == 15
    assert not any("platelet_estimate" in report(store, scan, ending) for ending in MEDIA_TYPES)
    assert (
        edit(store, scan).accept_platelets(True, 4.5).document["platelet_estimate"]["platelets_10e9_per_l"]
        == 68
    )
    assert "68 ×10⁹/L" in report(store, scan, "html")
    assert "critical_value" in edit(store, scan).accept_platelets(True, 1.2).document["flags"]
    assert rows(store, scan)["platelet_estimate"]["absolute_10e9_per_l_mark"] == "LL"
    for rbc in (4_500_000, 0, float("nan")):
        with pytest.raises(InputError, match="red-cell count"):
            edit(store, scan).accept_platelets(True, rbc)


def test_an_estimate_needs_a_thousand_red_cells_and_among_clumps_is_a_lower_bound(store):
    with pytest.raises(InputError, match="fewer than 1,000"):
        edit(store, scanned(store, fields=1)).accept_platelets(True)
    by_device, by_eye = scanned(store, clumps=1), scanned(store)
    edit(store, by_eye).grade({"platelet_clumps": "present"})
    for scan in (by_device, by_eye):
        edit(store, scan).accept_platelets(True, 4.5)
        assert "at least 68" in report(store, scan, "html")
        assert observations(store, scan)["Platelet estimate"]["valueQuantity"]["comparator"] == ">="


def test_neutrophils_of_0_08_are_critical_from_the_first_result_on(store):
    scan = slide(store, wbc=2, neutrophil=4, lymphocyte=96)
    (document,) = published(store)
    assert document["flags"] == ["critical_value", "leukopenia", "neutropenia"]
    assert document["critical"] == [
        {"name": "neutrophil", "value": 0.08, "unit": "10*9/L", "limit": 0.5, "mark": "LL"}
    ]
    assert rows(store, scan)["neutrophil"]["absolute_10e9_per_l_mark"] == "LL"
    assert (
        observations(store, scan)["Neutrophil, absolute count"]["interpretation"][0]["coding"][0]["code"]
        == "LL"
    )
    assert "Critical (LL): neutrophils 0.08" in report(store, scan, "html")
    document = edit(store, scan).describe(ScanRequest(sample_id="S1", wbc_10e9_per_l=12.5)).document
    assert (document["flags"], "critical" in document) == (["lymphocytosis", "neutropenia"], False)


@pytest.mark.parametrize(
    ("wbc", "counts", "flags"),
    [
        (7, {"neutrophil": 70, "lymphocyte": 30}, []),
        (50, {"neutrophil": 90, "lymphocyte": 10}, ["leukocytosis", "neutrophilia"]),
        (50.1, {"neutrophil": 100}, ["critical_value", "leukocytosis", "neutrophilia"]),
        (
            10,
            {"neutrophil": 57, "monocyte": 16, "eosinophil": 21, "basophil": 6},
            ["monocytosis", "eosinophilia", "basophilia"],
        ),
        (None, {"neutrophil": 99, "blast": 1}, ["critical_value", "blasts"]),
        (0.2, {}, ["critical_value", "short_count", "leukopenia"]),
    ],
)
def test_counts_past_a_limit_raise_its_flag(store, wbc, counts, flags):
    assert store.document(slide(store, wbc=wbc, **counts))["flags"] == flags


def test_a_laboratorys_own_limits_and_sets_apply_and_a_countersignature_keeps_those_signed_under(tmp_path):
    newborn = {
        "absolute_10e9_per_l": {"lymphocyte": [2, 11]},
        "critical": {"below_10e9_per_l": {"neutrophil": 1.5}},
    }
    settings = ReportSection(critical={"above_10e9_per_l": {"wbc": 9}}, range_sets={"newborn": newborn})
    with Store(tmp_path, report=settings) as store:
        scan, waiting = (slide(store, name, wbc=10, neutrophil=12, lymphocyte=88) for name in "AB")
        assert review_of(store, scan).document["flags"] == ["critical_value", "lymphocytosis"]
        document = edit(store, scan).choose_ranges("newborn").document
        assert ([each["name"] for each in document["critical"]], document["flags"]) == (
            ["neutrophil", "wbc"],
            ["critical_value"],
        )
        assert rows(store, scan)["monocyte"]["per_100_wbc_range_high"] == ""
        edit(store, scan).sign()
        edit(store, waiting).choose_ranges("newborn")
        signed = rows(store, scan)["lymphocyte"]
    with Store(tmp_path) as store:
        edit(store, scan, "Bo").countersign()
        changed = {key for key, value in rows(store, scan)["lymphocyte"].items() if value != signed[key]}
        assert changed - {"notice"} == {"revision", "countersigned_by", "countersigned_utc"}
        with pytest.raises(InputError, match="no longer set up"):
            edit(store, waiting).sign()


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"critical": {"below_10e9_per_l": {"neutrophils": 1}}}, "did you mean neutrophil"),
        ({"critical": {"above_10e9_per_l": {"wbc": True}}}, "valid number"),
        ({"range_sets": {"child": {"percent": {"lymphocyte": [70, 30]}}}}, "low, high"),
        ({"range_sets": {"default adult ranges": {}}}, "names both"),
    ],
)
def test_bad_limits_are_refused(table, cause):
    with pytest.raises(ValidationError, match=cause):
        ReportSection(**table)


def test_two_scans_of_one_sample_are_combined_once_and_the_other_stays_as_it_was(store):
    first, second = slide(store, neutrophil=40, lymphocyte=20), slide(store, "s1", neutrophil=50)
    edit(store, second).label({min(store.cells(second)): "monocyte"})
    document = edit(store, first).combine(second).document
    assert (document["total"], document["counts"]["monocyte"], document["flags"]) == (110, 1, [])
    for into, other in (
        (first, second),
        (first, first),
        (second, first),
        (first, slide(store, "S2", blast=1)),
    ):
        with pytest.raises(InputError, match="cannot be combined"):
            edit(store, into).combine(other)
    edit(store, first).label({max(review_of(store, first).cells): "basophil"})
    assert review_of(store, second).document["counts"]["basophil"] == 0
    assert edit(store, first).separate(second).document["total"] == 60
    assert edit(store, first).combine(second).document["total"] == 110
    edit(store, first).describe(ScanRequest(sample_id="S9"))
    with pytest.raises(InputError, match="combined with scan 2"):
        edit(store, first).sign()
    edit(store, first).undo()
    edit(store, first).sign()
    assert "Includes the cells of scan 2" in report(store, first, "html")
    assert (store.document(first)["total"], len(store.cells(first))) == (60, 60)


def test_a_combined_slide_keeps_its_pictures_when_retention_takes_the_other_scan(store):
    older, newer = scanned(store), scanned(store)
    edit(store, older).add_cell(0, 100, 500, "monocyte")
    edit(store, newer).combine(older)
    edit(store, newer).sign()
    assert len(reviewed_cells(store, False)) == 2
    published(store)
    assert store.prune(1, None) == 1
    review = review_of(store, newer)
    assert (review.document["total"], review.document["review"]) == (3, "signed")
    assert all(cell_picture(store.database, key) for key in review.gallery)


def test_a_referral_stands_until_somebody_else_countersigns_which_is_no_correction(store):
    scan = slide(store, neutrophil=3)
    with pytest.raises(InputError, match="not been signed"):
        edit(store, scan, "Bo").countersign()
    edit(store, scan).refer("Blasts?")
    assert edit(store, scan).sign().document["referral"]["note"] == "Blasts?"
    with pytest.raises(InputError, match="somebody else"):
        edit(store, scan, "ADA").countersign()
    assert "referral" not in edit(store, scan, "Bo").countersign().document
    with pytest.raises(InputError, match="already"):
        edit(store, scan, "Cy").countersign()
    _, signed, countersigned = published(store)
    differing = {key for key in {*signed, *countersigned} if signed.get(key) != countersigned.get(key)}
    assert differing == {"revision", "countersigned_by", "countersigned_utc"}
    assert json.loads(report(store, scan, "fhir.json"))["status"] == "final"
    assert "Countersigned by Bo" in report(store, scan, "html")
    edit(store, scan).comment("Seen again")
    document = edit(store, scan).sign().document
    assert is_correction(document)
    assert "countersigned_by" not in document


def test_what_the_source_noted_of_its_pictures_is_in_every_report(store):
    document = {**store.document(slide(store, neutrophil=1)), "notes": ["Two pictures overlap."]}
    for ending in MEDIA_TYPES:
        assert "Two pictures overlap." in report_text(ending, document, [], store.report)


def test_saved_pictures_with_no_place_lie_side_by_side_and_a_slide_without_fields_has_no_film(store):
    def source(count):
        for number, name in enumerate("abc"):
            count.add_field(Field(number, (800, 600), UM_PER_PX, name=name), lambda: PICTURE)
            count.add_cell(replace(cell(0, 50, 50, "neutrophil"), field=name))
        return Ending()

    scan = run(source, (), StoredRecord(store, ScanRequest(), {"id": "m", "recipe": "default"}))["id"]
    places = {(round(at.x_um), round(at.y_um)) for at in film_of(store.database, scan).cells.values()}
    assert places == {(5, 5), (88, 5), (5, 67)}
    assert edit(store, scan).add_cell(2, 400, 400).document["cells"][-1]["field"] == "c"
    assert film_of(store.database, slide(store, neutrophil=1)) == ([], {})
