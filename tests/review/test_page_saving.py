"""Stale tabs, and saves that are slow, held or failing."""

import random

import pytest
from playwright.sync_api import expect

from pages import desk
from tabs import CLICK_MS, button, click, confirm_signature, counted, group, press, read_barcode, saved, sign

ACKNOWLEDGE = "Show it as it now stands"


def refusal(page):
    return page.get_by_role("alertdialog")


def comment(page):
    return page.get_by_label("Comment")


def describe(page, **fields):
    click(page, "Edit")
    for name, text in fields.items():
        page.fill(f"[name={name}]", text)
    click(page, "Save")


def test_a_stale_tab_that_comments_and_signs_is_refused_until_it_has_looked_again(lab):
    scan, cells = lab.slide()
    a, b = lab.open(scan), lab.open(scan)
    press(a, "t")
    expect(counted(a, "blast")).to_have_text("1")
    comment(b).fill("toxic granulation")
    click(b, "Sign")
    expect(refusal(b)).to_contain_text("Comment: toxic granulation")
    press(b, "Enter Escape Escape Control+Enter Space Enter")
    expect(refusal(b)).to_be_visible()
    assert lab.review(scan).version == 1
    click(b, ACKNOWLEDGE)
    expect(group(b, "Blast")).to_have_count(1)
    expect(comment(b)).to_have_value("toxic granulation")
    expect(b.locator("#saving")).to_have_text("Not saved")
    sign(b, "Reviewer B")
    review = lab.review(scan)
    assert (review.labels, review.issued[1]["comment"]) == ({cells[0]: "blast"}, "toxic granulation")


def test_a_refused_comment_does_not_replace_the_one_that_was_saved_meanwhile(lab):
    scan, _ = lab.slide()
    page = lab.open(scan)
    desk(lab.store, scan).comment("rouleaux")
    comment(page).fill("target cells")
    press(page, "Escape")
    click(page, ACKNOWLEDGE)
    expect(comment(page)).to_have_value("rouleaux\ntarget cells")
    click(page, "Save now")
    saved(page)
    assert lab.review(scan).details["comment"] == "rouleaux\ntarget cells"


def test_a_change_made_while_the_sign_dialog_is_open_refuses_the_signature(lab):
    scan, cells = lab.slide()
    page = lab.open(scan)
    click(page, "Sign")
    expect(page.get_by_label("Reviewer")).to_be_visible()
    desk(lab.store, scan).label({cells[0]: "blast"})
    confirm_signature(page, "Reviewer B")
    expect(refusal(page)).to_contain_text("Signature of Reviewer B")
    assert len(lab.review(scan).issued) == 1


def test_a_wbc_saved_twice_from_a_stale_tab_keeps_the_corrected_id(lab):
    scan, _ = lab.slide(sample_id="mistyped")
    a, b = lab.open(scan), lab.open(scan)
    describe(a, sample_id="S-1")
    expect(a.locator("#sample")).to_have_text("S-1")
    describe(b, wbc="7.5")
    expect(refusal(b)).to_contain_text("WBC: 7.5")
    expect(button(b, "Save")).to_be_hidden()
    click(b, ACKNOWLEDGE)
    describe(b, wbc="7.5")
    expect(b.locator("#differential .total")).to_contain_text("7.50")
    assert lab.review(scan).document["sample_id"] == "S-1"


@pytest.mark.parametrize("pause_ms", [0, 700])
def test_a_stale_tab_labels_nothing_until_it_acknowledges(lab, pause_ms):
    scan, cells = lab.slide()
    a, b = lab.open(scan), lab.open(scan)
    press(a, "t")
    expect(a.locator("#flags")).to_contain_text("Blasts")
    for _ in range(3):
        press(b, "n")
        b.wait_for_timeout(pause_ms)
    expect(refusal(b)).to_contain_text("Neutrophil: 1 cell")
    click(b, ACKNOWLEDGE)
    expect(b.locator("#flags")).to_contain_text("Blasts")
    saved(b)
    assert lab.review(scan).labels == {cells[0]: "blast"}


def test_teach_cannot_change_a_slide_signed_meanwhile_and_saves_no_part_of_the_selection(lab):
    (first, _), (second, _) = lab.slide(["neutrophil"]), lab.slide(["monocyte"])
    teach = lab.tab("/teach")
    expect(teach.locator("#tally")).to_have_text("0 of 2 labelled")
    sign(lab.open(second), "Reviewer A")
    press(teach, "Control+a b")
    expect(refusal(teach)).to_contain_text("Reviewer A signed slide")
    press(teach, "Control+a b Enter")
    click(teach, ACKNOWLEDGE)
    expect(teach.locator("#tally")).to_have_text("0 of 1 labelled")
    assert lab.review(first).labels == {}
    press(teach, "Control+a b")
    expect(teach.locator("#tally")).to_have_text("1 of 1 labelled")
    assert lab.review(second).document["review"] == "signed"


@pytest.mark.parametrize("view", ["slide", "teach"])
@pytest.mark.parametrize("first_is_saved", [True, False])
def test_a_class_key_straight_after_undo_labels_the_undone_cell(lab, view, first_is_saved):
    scan, cells = lab.slide()
    page = lab.open(scan) if view == "slide" else lab.tab("/teach")
    saved(page)
    press(page, "m")
    if first_is_saved:
        expect(page.locator(".tile.given")).to_have_count(1)
    with lab.link.holding():
        press(page, "Control+z e")
        expect(group(page, "Eosinophil")).to_have_count(1)
    saved(page)
    assert lab.review(scan).labels == {cells[0]: "eosinophil"}


def test_a_held_save_is_shown_as_unsaved_and_the_report_waits_for_it(lab):
    scan, _ = lab.slide()
    page = lab.open(scan)
    with lab.link.holding():
        press(page, "t")
        expect(group(page, "Blast")).to_have_text(["unsaved"])
        expect(page.locator("#saving")).not_to_have_text("Saved")
        comment(page).fill("one blast seen")
        with page.expect_popup() as opened:
            click(page, "Report", "link")
        expect(opened.value.locator("body")).to_contain_text("Waiting")
        assert "✓" not in page.inner_text("main")
    expect(opened.value.locator("body")).to_contain_text("one blast seen")
    expect(opened.value.locator("figcaption").first).to_contain_text("Blast")
    expect(group(page, "Blast")).to_have_text(["✓"])


def test_a_download_and_a_link_wait_for_the_comment(lab):
    scan, _ = lab.slide()
    page = lab.open(scan)
    comment(page).fill("first")
    with page.expect_download() as started:
        click(page, "JSON", "link")
    assert '"first"' in started.value.path().read_text()
    comment(page).fill("second")
    click(page, "Audit trail", "link")
    expect(page.locator(".changes").first).to_contain_text("first → second")


@pytest.mark.parametrize("fault", ["offline", "refused", "answer lost"])
def test_failing_saves_keep_the_work_block_signing_and_are_made_once_in_the_end(lab, fault):
    scan, cells = lab.slide()
    page = lab.open(scan)
    lab.context.set_offline(fault == "offline")
    lab.link.fault = None if fault == "offline" else fault
    press(page, "t")
    expect(page.locator("#saving")).to_contain_text("Not saved: ")
    comment(page).fill("one blast seen")
    click(page, "Sign")
    expect(page.get_by_role("alert")).to_contain_text("not saved yet")
    expect(comment(page)).to_have_value("one blast seen")
    expect(group(page, "Blast")).to_have_text(["unsaved"])
    expect(page.get_by_role("dialog")).to_be_hidden()
    lab.context.set_offline(False)
    lab.link.fault = None
    saved(page)
    review = lab.review(scan)
    assert (review.labels, review.details["comment"]) == ({cells[0]: "blast"}, "one blast seen")
    assert review.version == 2


@pytest.mark.parametrize("seed", [1, 2])
def test_whatever_is_typed_ahead_of_the_saves_ends_as_the_screen_showed_it(lab, seed):
    scan, _ = lab.slide(["neutrophil"] * 3 + ["lymphocyte"] * 3)
    page = lab.open(scan)
    keys = ["m", "e", "Enter", "Control+z", "Control+z", "Shift+ArrowRight", "Home", "Control+a"]
    with lab.link.holding():
        for key in ["b", *random.Random(seed).choices(keys, k=20), "t", "Home"]:
            page.keyboard.press(key, delay=60)
        expected = page.locator("#gallery h2").all_text_contents()
    saved(page)
    page.reload()
    expect(page.locator("#gallery h2")).to_have_text(expected)
    assert "blast" in lab.review(scan).labels.values()


def test_a_signed_slide_is_changed_only_after_amend(lab):
    scan, cells = lab.slide()
    page = lab.open(scan)
    click(page, "Sign")
    with lab.link.holding():
        confirm_signature(page, "Reviewer A")
        press(page, "m")
        expect(page.get_by_role("alert")).to_contain_text("being signed")
    expect(page.locator("#standing")).to_contain_text("Signed by")
    read_barcode(page, "BLM-2041")
    page.keyboard.type("BLMC2041\n", delay=CLICK_MS)
    expect(page.get_by_role("alert")).to_contain_text("Press Amend")
    expect(comment(page)).not_to_be_editable()
    saved(page)
    assert [edit.kind for edit in lab.review(scan).edits] == ["sign"]
    click(page, "Amend")
    press(page, "t")
    sign(page, "Reviewer A")
    review = lab.review(scan)
    assert (review.labels, review.document["revision"]) == ({cells[0]: "blast"}, 2)


@pytest.mark.parametrize("barcode", ["BLM-2041", "20410077", "BLAST", "C 20 41"])
def test_a_barcode_labels_no_cell_of_an_unsigned_slide(lab, barcode):
    scan, _ = lab.slide()
    page = lab.open(scan)
    read_barcode(page, barcode)
    expect(page.get_by_role("alert")).to_contain_text(f"The barcode {barcode} was read")
    saved(page)
    assert lab.review(scan).version == 0


def test_a_barcode_does_not_confirm_a_signature(lab):
    scan, _ = lab.slide()
    page = lab.open(scan)
    click(page, "Sign")
    expect(page.get_by_label("Reviewer")).to_be_focused()
    read_barcode(page, "S-2041")
    confirm_signature(page, "Reviewer A")
    expect(page.locator("#standing")).to_contain_text("Signed by Reviewer A")


def test_a_slide_needs_an_id_and_a_second_scan_of_that_id_needs_a_word(lab):
    earlier, _ = lab.slide(sample_id="S-1")
    desk(lab.store, earlier).sign()
    scan, _ = lab.slide(sample_id=None)
    page = lab.open(scan)
    click(page, "Sign")
    expect(page.get_by_role("alert")).to_contain_text("no sample id")
    expect(page.get_by_label("Sample id")).to_be_focused()
    page.keyboard.type("S-1", delay=CLICK_MS)
    click(page, "Save")
    expect(page.locator("#namesakes")).to_have_text("Scan 1 has this id too, signed by Reviewer A.")
    click(page, "Sign")
    confirm_signature(page, "Reviewer B")
    page.get_by_label("This slide is of that same sample").click(delay=CLICK_MS)
    assert len(lab.review(scan).issued) == 1
    confirm_signature(page)
    expect(page.locator("#standing")).to_contain_text("Signed by Reviewer B")
