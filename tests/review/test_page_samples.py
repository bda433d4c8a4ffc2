"""Each id, concentration and image stays with its own sample, and the page tells the truth about the device."""

import re
import signal

import pytest
from playwright.sync_api import expect

from brokers import wait_until
from devices import Served, rig_file
from leukoscope.images import write_image
from leukoscope.store.search import Search, find_scans
from pages import drawn_field
from tabs import button, click, press, read_barcode, watched_context


@pytest.fixture
def field(tmp_path):
    write_image(tmp_path / "field.png", drawn_field()[0])
    return tmp_path / "field.png"


def instrument(lab):
    page = lab.tab("/")
    expect(button(page, "Start scan")).to_be_enabled()
    return page


def samples(lab):
    found = find_scans(lab.store.database, Search(), 10)
    return [(scan["sample_id"], lab.review(scan["id"]).details["wbc_10e9_per_l"]) for scan in reversed(found)]


def start(page, sample_id, target="3"):
    page.fill("#scan [name=sample_id]", sample_id)
    page.fill("#scan [name=target]", target)
    click(page, "Start scan")


def upload(page, field, sample_id):
    click(page, "Count saved fields…")
    page.set_input_files("[name=fields]", field)
    page.fill("#upload [name=sample_id]", sample_id)
    page.get_by_label("µm per pixel").fill(str(drawn_field()[1]))
    click(page, "Count")


@pytest.mark.parametrize("in_the_field", [True, False])
def test_a_wbc_typed_after_a_barcode_belongs_to_that_sample(lab, in_the_field):
    page = instrument(lab)
    if in_the_field:
        page.focus("#scan [name=sample_id]")
    read_barcode(page, "S-2041")
    page.keyboard.type("7,5\n", delay=100)
    expect(page.locator("#last")).to_contain_text("S-2041")
    assert samples(lab) == [("S-2041", 7.5)]
    expect(page.locator("#scan [name=wbc]")).to_have_value("")


def test_a_barcode_that_replaces_an_id_takes_its_wbc_away(lab):
    page = instrument(lab)
    page.fill("#scan [name=sample_id]", "S-1")
    page.fill("#scan [name=wbc]", "40")
    click(page, "Pause")
    read_barcode(page, "S-2041")
    click(page, "Start scan")
    expect(page.locator("#last")).to_contain_text("S-2041")
    assert samples(lab) == [("S-2041", None)]


def test_nothing_can_be_typed_for_the_next_sample_during_a_scan(lab):
    page = instrument(lab)
    start(page, "S-1", "1000")
    expect(page.locator("#progress-text")).to_contain_text("S-1")
    expect(page.locator("#scan [name=wbc]")).to_be_disabled()
    read_barcode(page, "S-2041")
    expect(page.get_by_role("alert")).to_contain_text("not taken")
    click(page, "Stop")
    expect(page.locator("#scan [name=sample_id]")).to_be_enabled()
    expect(page.locator("#scan [name=sample_id]")).to_have_value("")


def test_the_same_glass_is_scanned_under_a_new_id_only_after_a_question(lab):
    page = instrument(lab)
    start(page, "S-1")
    expect(page.locator("#last")).to_contain_text("S-1")
    page.reload()
    start(page, "S-2")
    expect(page.get_by_role("dialog")).to_contain_text("since this glass was scanned as S-1")
    press(page, "Enter")
    click(page, "Go back")
    expect(button(page, "Start scan")).to_be_enabled()
    assert (lab.controller.status().state, samples(lab)) == ("idle", [("S-1", None)])
    click(page, "Start scan")
    click(page, "Scan this glass")
    expect(page.locator("#last")).to_contain_text("S-2")
    for step in ("Retract", "Load", "Confirm focus"):
        click(page, step)
    expect(page.locator("#slide")).to_contain_text("Confirmed")
    start(page, "S-3")
    expect(page.locator("#last")).to_contain_text("S-3")


def test_going_back_after_an_upload_offers_an_empty_form(lab, field):
    page = instrument(lab)
    upload(page, field, "S-1")
    expect(page.locator("h1#sample")).to_have_text("S-1")
    page.go_back()
    click(page, "Count saved fields…")
    for name in ("fields", "sample_id", "scale"):
        expect(page.locator(f"#upload [name={name}]")).to_have_value("")
    page.fill("#upload [name=sample_id]", "S-2")
    click(page, "Count")
    expect(page.locator("[name=fields]:invalid")).to_be_focused()
    assert samples(lab) == [("S-1", None)]


def test_review_opens_the_scan_though_an_upload_was_stored_during_it(lab, field):
    page = instrument(lab)
    start(page, "scanned", "1000")
    expect(page.locator("#progress-text")).to_contain_text("scanned")
    other = lab.tab("/")
    upload(other, field, "uploaded")
    expect(other.locator("h1#sample")).to_have_text("uploaded")
    click(page, "Stop")
    click(page, "Review", "link")
    expect(page.locator("h1#sample")).to_have_text("scanned")


@pytest.mark.parametrize("closing", ["button", "escape"])
def test_closing_the_dialog_cancels_an_upload(lab, field, closing):
    page = instrument(lab)
    with lab.link.holding():
        upload(page, field, "cancelled")
        expect(page.locator("#upload progress")).to_be_visible()
        click(page, "Cancel") if closing == "button" else press(page, "Escape")
        expect(page.get_by_role("dialog")).to_be_hidden()
    wait_until(lambda: len(lab.link.answered) == 2)
    upload(page, field, "kept")
    expect(page.locator("h1#sample")).to_have_text("kept")
    assert samples(lab) == [("kept", None)]


def test_a_cancel_that_overtakes_the_storing_of_a_count_still_cancels_it(lab, field):
    page = instrument(lab)
    with lab.link.holding("/keep"):
        with page.expect_request("**/keep"):
            upload(page, field, "cancelled")
        with page.expect_response("**/cancel"):
            click(page, "Cancel")
    wait_until(lambda: len(lab.link.answered) == 3)
    assert samples(lab) == []
    expect(button(page, "Start scan")).to_be_enabled()


def test_a_stop_that_was_lost_is_sent_again_and_stops_no_later_scan(lab):
    page = instrument(lab)
    start(page, "S-1", "1000")
    expect(page.locator("#progress-text")).to_contain_text("S-1")
    page.route("**/api/cancel", lambda route: route.abort(), times=1)
    click(page, "Stop")
    expect(page.locator("#last")).to_contain_text("incomplete (cancelled on the page)")
    expect(page.get_by_role("alert")).to_be_hidden()
    start(page, "S-1", "10")
    wait_until(lambda: len(samples(lab)) == 2)
    assert find_scans(lab.store.database, Search(), 1)[0]["status"] == "complete"


def test_a_frozen_device_is_shown_as_offline_within_seconds_and_stop_as_unconfirmed(browser, tmp_path):
    with Served(rig_file(tmp_path, web={"enabled": True, "port": 0})) as served:
        address = re.search(r"http://127\.0\.0\.1:\d+", served.log.read_text())[0]
        with watched_context(browser, address) as context:
            page = context.new_page()
            page.goto("/")
            start(page, "S-1", "1000")
            expect(page.locator("#state")).to_have_text("Scanning")
            served.process.send_signal(signal.SIGSTOP)
            click(page, "Stop")
            expect(page.locator("#state")).to_have_text("Offline", timeout=10_000)
            expect(page.get_by_role("alert")).to_contain_text("Stop is not confirmed")
            expect(page.locator("#frame")).to_be_hidden()
            served.process.send_signal(signal.SIGCONT)
            expect(page.locator("#last")).to_contain_text("S-1")
