import html
import re
import time
from datetime import date

import pytest

from devices import stored_scan
from leukoscope.domain.request import ScanRequest
from leukoscope.reports.page import to_the_minute
from leukoscope.store.search import Search, find_scans
from pages import desk, stored_slide


def found(store, **search):
    return [scan["sample_id"] for scan in find_scans(store.database, Search(**search), 10)]


@pytest.mark.parametrize(
    ("typed", "samples"),
    [
        ("", ["x' OR '1'='1", "5%_a", "Åsa-12", None]),
        (" åSA ", ["Åsa-12"]),
        ("asa", ["Åsa-12"]),
        ("Scan 3", ["5%_a"]),
        ("scan " + "9" * 30, []),
        ("A\u030asa", ["Åsa-12"]),
        ("%", ["5%_a"]),
        ("_", ["5%_a"]),
        ("' OR '1'='1", ["x' OR '1'='1"]),
    ],
)
def test_a_sample_is_found_by_any_part_taken_literally(store, typed, samples):
    for sample_id in (None, "Åsa-12", "5%_a", "x' OR '1'='1"):
        stored_scan(store, sample_id=sample_id)
    assert found(store, sample=typed) == samples


def test_dates_include_both_ends(store):
    for day in (1, 2, 3):
        sequence = stored_scan(store, sample_id=str(day))["sequence"]
        with store.database.writing() as sql:
            sql.execute(
                "UPDATE scans SET updated_utc = ? WHERE sequence = ?",
                (f"2026-03-0{day}T23:59:59.000Z", sequence),
            )
    assert found(store, since=date(2026, 3, 2)) == ["3", "2"]
    assert found(store, since=date(2026, 3, 2), until=date(2026, 3, 2)) == ["2"]


def test_a_search_sees_the_result_as_it_now_stands(store):
    cleared, cells = stored_slide(store, ["blast"], sample_id="cleared")
    raised, others = stored_slide(store, ["monocyte"])
    stored_slide(store, ["erythroblast", "neutrophil"], sample_id="untouched")
    desk(store, cleared).label({cells[0]: "lymphocyte"})
    desk(store, cleared).sign()
    desk(store, raised).label({others[0]: "blast"})
    desk(store, raised).describe(ScanRequest(sample_id="raised"))
    assert found(store, flag="blasts") == found(store, sample="rai") == ["raised"]
    assert found(store, review="signed") == ["cleared"]
    assert found(store, review="unreviewed") == ["untouched", "raised"]


def test_older_pages_keep_the_search_and_miss_no_scan(web, controller):
    for number in range(60):
        stored_scan(controller.store, [], sample_id=f"{'odd' if number % 20 == 1 else 'a&b'} {number}")
    first = web.get("/scans", query_string={"sample": "a&b"}).text
    second = web.get("/scans" + html.unescape(re.search(r'href="(\?.*)">Older', first)[1])).text
    listed = [int(number) for number in re.findall(r" (\d+)</a></td>", first + second)]
    assert listed == [number for number in reversed(range(60)) if number % 20 != 1]
    assert "Older" not in second
    assert "Newer" not in first
    back = web.get("/scans" + html.unescape(re.search(r'href="(\?.*)">Newer', second)[1])).text
    assert back == first


@pytest.fixture
def in_auckland(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "NZST-12")
        time.tzset()
        yield
    time.tzset()


def test_days_and_times_are_the_laboratorys(store, in_auckland):
    stored_scan(store, sample_id="early")
    with store.database.writing() as sql:
        sql.execute("UPDATE scans SET updated_utc = '2026-06-01T20:30:00.000Z'")
    assert found(store, since=date(2026, 6, 2), until=date(2026, 6, 2)) == ["early"]
    assert found(store, until=date(2026, 6, 1)) == []
    assert to_the_minute("2026-06-01T20:30:00.000Z") == "2026-06-02 08:30 NZST"


def test_incomplete_slides_and_changed_signed_ones_are_found_and_shown_as_such(web, controller):
    store = controller.store
    stored_slide(store, ["neutrophil"], status="incomplete", sample_id="stopped")
    for name in ("changed", "signed"):
        scan, cells = stored_slide(store, ["neutrophil"], sample_id=name)
        desk(store, scan).sign()
        if name == "changed":
            desk(store, scan).label({cells[0]: "blast"})
    assert found(store, status="incomplete") == ["stopped"]
    assert found(store, review="changed") == ["changed"]
    assert web.get("/scans").text.count("Changed since revision 1") == 1


def test_the_next_slide_is_the_unsigned_one_that_has_waited_longest_unless_another_is_critical(
    web, controller
):
    store = controller.store
    stored_slide(store, [], status="failed")
    stopped, _ = stored_slide(store, ["neutrophil"], status="incomplete")
    first, second = (stored_slide(store, ["neutrophil"])[0] for _ in range(2))
    assert web.get(f"/next?after={first}").location == f"/scans/{second}"
    for scan in (first, second, stopped):
        assert web.get("/next").location == f"/scans/{scan}"
        desk(store, scan).sign()
    assert "No slide is waiting" in web.get("/next").text
    stored_slide(store, ["neutrophil"], wbc_10e9_per_l=5)
    critical, _ = stored_slide(store, ["neutrophil"], wbc_10e9_per_l=0.08)
    assert web.get("/next").location == f"/scans/{critical}"
    assert 'class="chip critical"' in web.get("/scans").text


@pytest.mark.parametrize(
    ("query", "name"), [("since=yesterday", "From: "), ("before=" + "9" * 30, "Before: ")]
)
def test_a_bad_search_names_the_field(web, query, name):
    response = web.get(f"/scans?{query}")
    assert response.status_code == 400
    assert name in response.text
