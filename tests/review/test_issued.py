"""What the reports of a stored slide say, fetched from the page, and that an issued one never changes."""

import csv
import io
import json
from contextlib import contextmanager
from decimal import ROUND_HALF_UP, Decimal
from uuid import uuid4

import pytest
from hypothesis import given
from hypothesis import strategies as st

from devices import device, rig_file, stored_scan
from leukoscope.cli.main import main
from leukoscope.config.report import DEFAULT_SETTINGS
from leukoscope.domain import absolute, flags
from leukoscope.domain.differential import differential
from leukoscope.images import write_image
from leukoscope.reports import MEDIA_TYPES
from leukoscope.reports.content import content_of
from leukoscope.service.web.app import create_app
from pages import chromium, desk, drawn_field

NORTH = {"report": {"laboratory": "North Wing"}, "report.percent": {"neutrophil": [40, 60]}}
SOUTH = {
    "report": {"laboratory": "South Wing", "order_code": "69738-3"},
    "report.percent": {"neutrophil": [0, 100]},
}


class Bench:
    def __init__(self, controller):
        self.store, self.web = controller.store, create_app(controller).test_client()

    def slide(self, wbc=None, includes=False, **counts):
        labels = [label for label, count in counts.items() for _ in range(count)]
        request = {"wbc_10e9_per_l": wbc, "wbc_includes_erythroblasts": includes}
        return stored_scan(self.store, labels, sample_id=str(uuid4()), **request)["id"]

    def report(self, scan, ending, query=""):
        response = self.web.get(f"/scans/{scan}/report.{ending}{query}")
        assert response.status_code == 200
        return response.text

    def rows(self, scan, query=""):
        return {row["class"]: row for row in csv.DictReader(io.StringIO(self.report(scan, "csv", query)))}

    def marks(self, scan):
        return {
            (label, column.split("_")[0]): mark
            for label, row in self.rows(scan).items()
            for column, mark in row.items()
            if column.endswith("_mark") and mark
        }

    def every_issue(self, scan):
        queries = ("", "?revision=0", "?revision=1")
        return [self.report(scan, ending, query) for ending in MEDIA_TYPES for query in queries]


@contextmanager
def bench_with(folder, tables):
    with device(rig_file(folder, **tables)) as service:
        yield Bench(service.controller)


@pytest.fixture
def bench(controller):
    return Bench(controller)


def test_a_new_rig_file_changes_no_issued_report_and_holds_for_the_next(tmp_path):
    with bench_with(tmp_path, NORTH) as bench:
        scan, waiting = bench.slide(neutrophil=7, lymphocyte=3), bench.slide(neutrophil=7, lymphocyte=3)
        desk(bench.store, scan).sign()
        issued = bench.every_issue(scan)
        assert bench.marks(scan) == bench.marks(waiting) == {("neutrophil", "per"): "H"}
    with bench_with(tmp_path, SOUTH) as bench:
        assert bench.every_issue(scan) == issued
        assert bench.marks(waiting) == {}
        desk(bench.store, waiting).sign()
        assert "South Wing" in bench.report(waiting, "html")
        assert "North Wing" in bench.report(waiting, "html", "?revision=0")
        desk(bench.store, scan).comment("Seen again")
        desk(bench.store, scan).sign()
        assert "South Wing" in bench.report(scan, "fhir.json")
        assert "North Wing" in bench.report(scan, "fhir.json", "?revision=1")


def test_a_release_with_other_rules_changes_no_issued_report_and_undoes_no_signature(bench, monkeypatch):
    scan = bench.slide(4.5, neutrophil=7, lymphocyte=2, blast=1)
    desk(bench.store, scan).sign()
    issued = bench.every_issue(scan)
    monkeypatch.setattr("leukoscope.review.draft.flags_for", lambda *_: [])
    monkeypatch.setattr("leukoscope.review.draft.absolute_counts", lambda *_: None)
    monkeypatch.delitem(flags.MEANINGS, "blasts")
    assert bench.every_issue(scan) == issued
    assert json.loads(bench.report(scan, "json", "?revision=0"))["flags"] == [
        "critical_value",
        "short_count",
        "blasts",
    ]


def test_an_absolute_count_is_rounded_once(bench):
    scan = bench.slide(4.5, neutrophil=89, monocyte=10)
    assert bench.rows(scan)["monocyte"]["absolute_10e9_per_l"] == "0.45"
    assert ">0.45<" in bench.report(scan, "html")


@given(st.integers(0, 300), st.integers(1, 300), st.integers(0, 60), st.decimals("0.1", "400", places=1))
def test_every_figure_is_what_a_hand_calculation_gives(monocytes, neutrophils, erythroblasts, wbc):
    def by_hand(numerator, denominator, last_digit):
        return float((Decimal(numerator) / denominator).quantize(Decimal(last_digit), ROUND_HALF_UP))

    total = monocytes + neutrophils
    tally = differential(
        ["monocyte"] * monocytes + ["neutrophil"] * neutrophils + ["erythroblast"] * erythroblasts
    )
    document = {**tally, "flags": [], "absolute": absolute.absolute_counts(tally, float(wbc), True)}
    lines = {line.label: line for line in content_of(document, DEFAULT_SETTINGS).lines}
    nucleated = total + erythroblasts if 20 * erythroblasts >= total else total
    assert lines["monocyte"].absolute.value == by_hand(wbc * monocytes, nucleated, "0.01")
    assert lines["monocyte"].percent.value == by_hand(100 * monocytes, total, "0.1")
    assert lines["erythroblast"].percent.value == by_hand(100 * erythroblasts, total, "0.1")


def test_a_normal_count_without_basophils_or_eosinophils_has_no_mark(bench):
    assert bench.marks(bench.slide(7, neutrophil=62, lymphocyte=32, monocyte=6)) == {}
    assert bench.marks(bench.slide(4.5, neutrophil=248, lymphocyte=128, monocyte=24)) == {}


def test_segmented_cells_and_bands_may_make_up_84_percent_together(bench):
    assert bench.marks(bench.slide(neutrophil=83, lymphocyte=17)) == {}


def test_a_lower_limit_marks_a_count_only_if_it_is_worth_at_least_a_cell(tmp_path):
    ranges = {"report.absolute_10e9_per_l": {"basophil": [0.02, 0.1], "neutrophil": [2, 7]}}
    with bench_with(tmp_path, ranges) as bench:
        assert bench.marks(bench.slide(7, lymphocyte=100)) == {("neutrophil", "absolute"): "LL"}


def test_a_comment_keeps_its_lines_apart(bench):
    scan = bench.slide(neutrophil=1)
    desk(bench.store, scan).comment("Blasts: 2\n3 smudges")
    assert bench.rows(scan)["neutrophil"]["comment"] == "Blasts: 2\n3 smudges"
    assert "Blasts: 2\n3 smudges" in json.loads(bench.report(scan, "fhir.json"))["conclusion"]
    desk(bench.store, scan).comment("1\n2\n3\n4\n5")
    assert "1 ¶ 2 ¶ 3 ¶ 4 ¶ 5" in bench.report(scan, "html")


def test_a_browser_shows_a_comment_on_its_own_lines(bench):
    scan = bench.slide(neutrophil=1)
    desk(bench.store, scan).comment("Blasts: 2\n3 smudges")
    with chromium() as browser:
        page = browser.new_page()
        page.set_content(bench.report(scan, "html"))
        assert "Blasts: 2\n3 smudges" in page.inner_text("body")


@pytest.mark.parametrize(("includes", "corrected"), [(True, 8.0), (False, None)])
def test_csv_and_fhir_give_the_wbc_and_its_correction(bench, includes, corrected):
    scan = bench.slide(10, includes, neutrophil=4, erythroblast=1)
    row = bench.rows(scan)["neutrophil"]
    assert (row["wbc_10e9_per_l"], row["corrected_wbc_10e9_per_l"]) == ("10.0", str(corrected or ""))
    values = {
        each["code"]["coding"][0]["code"]: each["valueQuantity"]["value"]
        for each in json.loads(bench.report(scan, "fhir.json"))["contained"][1:]
        if "coding" in each["code"]
    }
    assert (values["26464-8"], values.get("12227-5")) == (10, corrected)


@pytest.mark.parametrize("ending", MEDIA_TYPES)
def test_every_form_names_the_files_that_failed(tmp_path, ending):
    field, um_per_px = drawn_field()
    write_image(tmp_path / "good.png", field)
    for name in ("torn.png", "blank.jpg"):
        (tmp_path / name).write_bytes(b"no image")
    report = tmp_path / f"report.{ending}"
    assert main(["count", str(tmp_path), "--um-per-px", str(um_per_px), "--report", str(report)]) == 1
    assert all(name in report.read_text(encoding="utf-8") for name in ("torn.png", "blank.jpg"))
