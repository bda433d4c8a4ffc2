import csv
import io
import json
import re

import pytest
from fhir.resources.R4B.diagnosticreport import DiagnosticReport as TypedReport
from fhirclient.models.diagnosticreport import DiagnosticReport
from fhirclient.models.observation import Observation
from fhirclient.models.specimen import Specimen
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from leukoscope.cli.main import main
from leukoscope.config.file import load_config
from leukoscope.config.report import DEFAULT_SETTINGS, ReportSection
from leukoscope.domain.cell import Cell
from leukoscope.domain.result import result_document, utc_now
from leukoscope.images import write_image
from leukoscope.reports import MEDIA_TYPES
from leukoscope.reports.content import content_of
from leukoscope.reports.formats import report_text
from leukoscope.reports.gallery import Gallery, shown_cells
from leukoscope.reports.text import NOTICE
from pages import desk, drawn_field, example, review_of, stored_slide

SLIDE = ["neutrophil"] * 17 + ["lymphocyte", "monocyte", "blast", "erythroblast"]


def cells_of(**counts):
    return [
        Cell(0, 0, 0, label, label, 0.9, "blast") for label, count in counts.items() for _ in range(count)
    ]


def counted(**counts):
    times = {"started_utc": utc_now(), "finished_utc": utc_now()}
    return result_document(cells_of(**counts), result_id="r", status="complete", model={"id": "m"}, **times)


def marks(document, settings=DEFAULT_SETTINGS):
    return {
        line.label: line.percent.mark for line in content_of(document, settings).lines if line.percent.mark
    }


def fhir(document):
    """Checked against R4's structure by one library, and against the formats of its values by another."""
    report = json.loads(report_text("fhir.json", document, [], DEFAULT_SETTINGS))
    TypedReport.model_validate(report)
    DiagnosticReport({**report, "contained": []}, strict=True)
    specimen, *observations = report["contained"]
    Specimen(specimen, strict=True)
    for observation in observations:
        Observation(observation, strict=True)
    assert [result["reference"] for result in report["result"]] == [f"#{each['id']}" for each in observations]
    assert not re.search(r'null|""|\[\]|\{\}', json.dumps(report))
    return report, {
        each["code"]["coding"][0]["code"]: each for each in observations if "coding" in each["code"]
    }


@pytest.mark.parametrize("ending", MEDIA_TYPES)
def test_every_form_bears_the_notice_and_says_unreviewed_until_signed(store, ending):
    scan, _ = stored_slide(store, SLIDE)
    unsigned = report_text(ending, review_of(store, scan).document, [], DEFAULT_SETTINGS)
    signed = report_text(ending, desk(store, scan).sign().document, [], DEFAULT_SETTINGS)
    assert NOTICE in unsigned
    assert NOTICE in signed
    assert "unreviewed" in unsigned
    assert "unreviewed" not in signed
    assert "Reviewer A" in signed


@pytest.mark.parametrize("ending", MEDIA_TYPES)
def test_every_form_reports_a_count_of_nothing_and_says_what_went_wrong(store, ending):
    scan, _ = stored_slide(store, [], status="failed", simulated=True, wbc_10e9_per_l=5)
    text = report_text(ending, review_of(store, scan).document, [], DEFAULT_SETTINGS).lower()
    assert all(word in text for word in ("failed", "cancelled", "simulated"))


def test_values_outside_the_reference_are_marked_and_its_ends_are_inside():
    assert marks(counted(neutrophil=84, lymphocyte=16)) == {}
    assert marks(counted(neutrophil=85, lymphocyte=15)) == {"neutrophil": "H", "lymphocyte": "L"}


def test_a_class_is_not_called_low_while_unidentified_cells_could_make_it_up():
    assert marks(counted(neutrophil=40, lymphocyte=47, unidentified=13)) == {}
    assert marks(counted(neutrophil=40, lymphocyte=56, unidentified=4)) == {
        "neutrophil": "L",
        "lymphocyte": "H",
    }


def test_figures_are_rounded_once():
    assert content_of(counted(neutrophil=1, lymphocyte=99), DEFAULT_SETTINGS).lines[0].interval95 == (0, 5.4)
    assert content_of(counted(neutrophil=40, lymphocyte=34), DEFAULT_SETTINGS).lines[0].percent.value == 54.1


def test_a_laboratorys_ranges_replace_all_the_adult_ones():
    settings = ReportSection(percent={"lymphocyte": [45, 75]})
    assert marks(counted(neutrophil=10, lymphocyte=90), settings) == {"lymphocyte": "H"}
    assert settings.absolute_10e9_per_l == {}
    assert "adult" not in report_text("html", counted(neutrophil=1), [], settings)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"percent": {"neutrophils": [1, 2]}}, "did you mean neutrophil"),
        ({"percent": {"neutrophil": [70, 40]}}, "low, high"),
        ({"order_code": "diff"}, "pattern"),
    ],
)
def test_bad_report_settings_are_refused(table, cause):
    with pytest.raises(ValidationError, match=cause):
        ReportSection(**table)


def test_fhir_gives_loinc_codes_units_ranges_and_marks(store):
    scan, _ = stored_slide(store, SLIDE, sample_id="S 1", wbc_10e9_per_l=10)
    report, by_code = fhir(review_of(store, scan).document)
    assert report["contained"][0]["accessionIdentifier"] == {"value": "S 1"}
    assert (report["code"]["coding"][0]["code"], report["category"][0]["coding"][0]["code"]) == (
        "24318-8",
        "HM",
    )
    values = {
        code: (each["valueQuantity"]["value"], each["valueQuantity"]["code"])
        for code, each in by_code.items()
    }
    assert values["26511-6"] == (85, "%")
    assert values["26446-5"] == (5, "%")
    assert values["19048-8"] == (5, "/100{WBCs}")
    assert values["26499-4"] == (8.5, "10*9/L")
    assert by_code["26511-6"]["referenceRange"][0]["high"]["value"] == 84
    assert by_code["26511-6"]["interpretation"][0]["coding"][0]["code"] == "H"
    assert "blast" in report["conclusion"]


def test_fhir_status_follows_the_signature(store):
    scan, cells = stored_slide(store, SLIDE, simulated=True)
    documents = [
        review_of(store, scan).document,
        desk(store, scan).sign().document,
        desk(store, scan).label({cells[0]: "reactive_lymphocyte"}).document,
        desk(store, scan).sign().document,
    ]
    assert [(report["status"], by_code["26511-6"]["status"]) for report, by_code in map(fhir, documents)] == [
        ("partial", "preliminary"),
        ("final", "final"),
        ("partial", "preliminary"),
        ("corrected", "corrected"),
    ]
    assert fhir(counted())[1] == {}


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", '=a","=b', "=a;=b"])
def test_text_in_a_csv_cell_is_no_formula(store, text):
    scan, _ = stored_slide(store, SLIDE, sample_id=text)
    desk(store, scan).comment(f"\t{text}\n{text}")
    table = report_text("csv", desk(store, scan, text).sign().document, [], DEFAULT_SETTINGS)
    rows = list(csv.DictReader(io.StringIO(table.removeprefix("\ufeff"))))
    assert {rows[0]["sample_id"], rows[0]["reviewer"]} == {f"'{text}"}
    assert rows[0]["comment"] == f"'{text}\n'{text}"
    assert (rows[0]["class"], rows[0]["cells"], rows[0]["per_100_wbc"]) == ("neutrophil", "17", "85.0")


def test_the_gallery_shows_every_rare_cell_first_and_fills_up_with_the_common():
    shown = [
        cell.label for cell in shown_cells(cells_of(neutrophil=400, artefact=5, blast=2, unidentified=1))
    ]
    assert shown == ["unidentified", "blast", "blast", *["neutrophil"] * 45]


def test_count_writes_a_report_that_holds_its_pictures_and_loads_nothing(tmp_path, capsys):
    field, um_per_px = drawn_field()
    write_image(tmp_path / "field.png", field)
    report = tmp_path / "report.html"
    arguments = [
        str(tmp_path / "field.png"),
        "--um-per-px",
        str(um_per_px),
        "--report",
        str(report),
        "--json",
    ]
    assert main(["count", *arguments]) == 0
    page = report.read_text(encoding="utf-8")
    assert page.count("data:image/jpeg") == len(json.loads(capsys.readouterr().out)["cells"]) > 0
    assert not re.search(r'<script|url\(|(src|href)="(?!data:)', page)


@pytest.mark.parametrize("command", [["count", "x.png"], ["demo"], ["scan", "--config", "x.toml"]])
@pytest.mark.parametrize(("name", "cause"), [("report.pdf", "must end in"), ("none/r.html", "no folder")])
def test_a_bad_report_path_is_refused_before_any_work(tmp_path, capsys, command, name, cause):
    with pytest.raises(SystemExit):
        main([*command, "--report", str(tmp_path / name)])
    assert cause in capsys.readouterr().err


@given(st.lists(st.tuples(st.sampled_from(["blast", "monocyte", "smudge"]), st.floats(0, 1)), min_size=60))
def test_a_scan_keeps_no_more_than_the_cells_that_will_be_shown(calls):
    cells = [Cell(0, number, 0, label, label, sure, "blast") for number, (label, sure) in enumerate(calls)]
    gallery = Gallery()
    for cell in cells:
        gallery.on_cell(cell, (0, 0))
    assert gallery.cells == shown_cells(cells)


def test_the_documented_tables_make_a_rig_file(tmp_path):
    rig = tmp_path / "rig.toml"
    parts = 'version = 1\ncamera.driver = "simulated"\nstage.driver = "simulated"\n'
    rig.write_text(parts + example("review.md", "toml") + example("reports.md", "toml"), encoding="utf-8")
    config = load_config(rig)
    assert config.web.exposed
    page = report_text("html", counted(neutrophil=1), [], config.report)
    assert all(text in page for text in ("North Wing", "ages 1 to 4", "20–55"))
