"""The whole film on the page, with slow clicks and slow saves."""

import math

import pytest
from playwright.sync_api import expect

import needs
from films import RIG, filmed_slide
from pages import desk
from tabs import CLICK_MS, button, click, confirm_signature, counted, group, laboratory, press, saved, sign

LAPTOP = {"viewport": {"width": 1280, "height": 720}}
PHONE = {"viewport": {"width": 360, "height": 640}, "is_mobile": True, "has_touch": True}
# The share of the film's middle that is as dark in green as a nucleus.
DARK_IN_THE_MIDDLE = """(canvas) => {
  const { data } = canvas.getContext("2d").getImageData(canvas.width / 2 - 12, canvas.height / 2 - 12, 24, 24);
  return data.filter((level, at) => at % 4 === 1 && level < 100).length / 24 ** 2;
}"""


def film(page):
    canvas = page.get_by_role("img", name="The scanned film")
    expect(canvas).to_have_attribute("aria-busy", "false")
    return canvas


def middle(page):
    box = film(page).bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def px_per_um(page):
    bar = page.locator("#scale-bar")
    return bar.bounding_box()["width"] / float(bar.inner_text().split()[0])


def drag_from_cell_to_cell(page, first, second):
    """Two cells of one field, which lies upright however the camera is turned."""
    (x, y), zoom = middle(page), RIG.um_per_px * px_per_um(page)
    across, down = zoom * (first.x_px - second.x_px), zoom * (first.y_px - second.y_px)
    drags = math.ceil(math.hypot(across, down) / 90)
    for _ in range(drags):
        page.mouse.move(x, y)
        page.mouse.down()
        page.mouse.move(x + across / drags, y + down / drags, steps=2)
        page.mouse.up()


def point_at_the_missed_cell(page, slide, tap=False):
    """The rejected cell is the chosen one."""
    click(page, "Film", "tab")
    drag_from_cell_to_cell(page, slide.rejected, slide.missed)
    page.touchscreen.tap(*middle(page)) if tap else page.mouse.click(*middle(page), delay=CLICK_MS)
    expect(page.get_by_text("A missed cell?")).to_be_visible()


def choose_the_rejected_cell(lab, page, slide):
    (key,) = (key for key, cell in lab.review(slide.id).cells.items() if cell.x_px == slide.rejected.x_px)
    page.locator(f"#cell-{key}").click(delay=CLICK_MS)
    return key


def added(lab, slide):
    review = lab.review(slide.id)
    return [(cell, review.labels[key]) for key, cell in review.gallery.items() if cell.added]


@pytest.mark.parametrize("screen", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_a_slide_of_real_cells_is_finished_without_the_microscope(browser, tmp_path, monkeypatch, screen):
    with laboratory(browser, tmp_path, monkeypatch, **screen) as lab:
        slide = filmed_slide(lab.store, needs.data_folder() / "cells/pbc/test", sample_id="S-16")
        before = lab.review(slide.id).document
        page = lab.open(slide.id)
        for left in range(group(page, "Unidentified").count(), 0, -1):
            expect(group(page, "Unidentified")).to_have_count(left)
            click(page, "Other", exact=False)

        expect(page.locator("#gallery h2").last).to_contain_text("not counted")
        restored = choose_the_rejected_cell(lab, page, slide)
        click(page, "Plasma cell", exact=False)
        group(page, "Plasma cell").click(delay=CLICK_MS)
        point_at_the_missed_cell(page, slide, tap=screen is PHONE)
        assert film(page).evaluate(DARK_IN_THE_MIDDLE) > 0.2
        click(page, "Reactive lymphocyte", exact=False)
        expect(page.locator("#call")).to_contain_text("Added on the film")
        click(page, "Cells", "tab")
        expect(group(page, "Reactive lymphocyte")).to_be_in_viewport()

        click(page, "Red cells", "tab")
        film(page)
        page.get_by_label("Red cells, ×10¹²/L").fill("4,5")
        click(page, "Accept")
        click(page.get_by_role("group", name="Target cells"), "2+")
        if screen is PHONE:
            click(page, "Result", "tab")
        click(page, "Sign")
        expect(page.get_by_role("dialog")).to_contain_text("Target cells: moderate (2+)")
        confirm_signature(page, "Reviewer A")
        click(page, "Countersign")
        page.get_by_label("Reviewer").fill("Reviewer B")
        click(page.get_by_role("dialog"), "Countersign")
        expect(page.locator("#standing")).to_have_text(
            "Signed by Reviewer A, countersigned by Reviewer B, revision 2"
        )

        review = lab.review(slide.id)
        ((cell, label),) = added(lab, slide)
        assert math.dist((cell.x_px, cell.y_px), (slide.missed.x_px, slide.missed.y_px)) * RIG.um_per_px < 2
        assert (label, review.labels[restored]) == ("reactive_lymphocyte", "plasma_cell")
        result, counts = review.issued[2], before["film"]
        assert (result["total"], result["morphology"]) == (before["total"] + 2, {"target_cells": "2+"})
        per_litre = result["platelet_estimate"]["platelets_10e9_per_l"]
        assert 0 < per_litre == pytest.approx(4500 * counts["platelets"] / counts["red_cells"], abs=0.5)
        page.goto(f"/scans/{slide.id}/report.html")
        for words in ("Target cells", f"{per_litre:.0f} ×10⁹/L", "Reviewer B"):
            expect(page.locator("body")).to_contain_text(words)


def test_keys_typed_ahead_of_an_added_cell_touch_no_other_and_undo_takes_it_out(lab):
    slide = filmed_slide(lab.store)
    page = lab.open(slide.id)
    choose_the_rejected_cell(lab, page, slide)
    point_at_the_missed_cell(page, slide)
    with lab.link.holding():
        press(page, "p")
        expect(page.locator("#saving")).to_have_text("Saving…")
        press(page, "t")
        expect(page.get_by_role("alert")).to_contain_text("being added")
    expect(page.locator("#call")).to_contain_text("Added on the film")
    press(page, "r")
    expect(counted(page, "reactive_lymphocyte")).to_have_text("1")
    assert list(lab.review(slide.id).labels.values()) == ["reactive_lymphocyte"]
    press(page, "Control+z Control+z")
    saved(page)
    assert lab.review(slide.id).labels == {}
    page.goto(f"/scans/{slide.id}/trail")
    expect(page.locator("main")).to_contain_text("Missed (model) → Plasma cell")


def test_a_stale_tab_adds_no_cell(lab):
    slide = filmed_slide(lab.store)
    page = lab.open(slide.id)
    choose_the_rejected_cell(lab, page, slide)
    point_at_the_missed_cell(page, slide)
    desk(lab.store, slide.id).comment("first")
    press(page, "n")
    expect(page.get_by_role("alertdialog")).to_contain_text("Neutrophil: a missed cell")
    assert added(lab, slide) == []


def test_two_fingers_and_the_wheel_zoom_and_a_ring_leads_back_to_its_cell(lab):
    slide = filmed_slide(lab.store)
    page = lab.open(slide.id)
    choose_the_rejected_cell(lab, page, slide)
    press(page, "f")
    (x, y), at_first = middle(page), px_per_um(page)
    touches = lab.context.new_cdp_session(page)
    for kind, reach in (("touchStart", 40), ("touchMove", 80), ("touchEnd", 0)):
        points = [{"x": x + side * reach, "y": y} for side in (-1, 1) if reach]
        touches.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    expect(page.locator("#scale-bar")).to_have_text("10 µm")
    assert px_per_um(page) == pytest.approx(2 * at_first, rel=0.02)
    page.mouse.move(x, y)
    page.mouse.wheel(0, 260)
    expect(page.locator("#scale-bar")).to_have_text("20 µm")
    page.set_viewport_size({"width": 360, "height": 640})
    page.reload()
    saved(page)
    press(page, "f")
    film(page)
    click(page, "All")
    expect(page.locator("#scale-bar")).to_have_text("200 µm")
    film(page)
    page.set_viewport_size(LAPTOP["viewport"])
    page.reload()
    choose_the_rejected_cell(lab, page, slide)
    press(page, "f")
    key, other = next(
        (key, cell) for key, cell in lab.review(slide.id).cells.items() if cell.field == 0 and not cell.cut
    )
    drag_from_cell_to_cell(page, slide.rejected, other)
    page.mouse.click(*middle(page), delay=CLICK_MS)
    press(page, "f")
    expect(page.locator(".tile[aria-selected=true]")).to_have_id(f"cell-{key}")


def test_grades_and_their_undoing_can_run_ahead_of_the_saves_on_a_slide_with_no_film(lab):
    scan, _ = lab.slide()
    page = lab.open(scan)
    click(page, "Red cells", "tab")
    expect(page.get_by_text("No fields were kept")).to_be_visible()
    expect(button(page, "Accept")).to_be_hidden()
    with lab.link.holding():
        for finding, grade in (("Schistocytes", "1+"), ("Rouleaux", "Present"), ("Schistocytes", "3+")):
            click(page.get_by_role("group", name=finding), grade)
        press(page, "Control+z t")
        expect(page.locator("#findings [aria-pressed=true]")).to_have_text(["1+", "Present"])
    saved(page)
    review = lab.review(scan)
    assert (review.document["morphology"], review.labels) == (
        {"schistocytes": "1+", "rouleaux": "present"},
        {},
    )
    sign(page, "Reviewer A")
    expect(page.locator("#findings button").last).to_be_disabled()


def test_smudges_ranges_a_second_film_and_a_referral(browser, tmp_path, monkeypatch):
    children = {"report.range_sets.children.percent": {"lymphocyte": [40, 90]}}
    with laboratory(browser, tmp_path, monkeypatch, children) as lab:
        lab.slide(["lymphocyte"] * 2, sample_id="S-1")
        scan, _ = lab.slide(["neutrophil", "smudge", "lymphocyte"], sample_id="S-1", wbc_10e9_per_l=0.9)
        page = lab.open(scan)
        expect(page.locator("#flags")).to_contain_text("Critical value")
        page.get_by_label("Count smudges as lymphocytes").click(delay=CLICK_MS)
        click(page, "Combine with scan 1, a second film")
        expect(counted(page, "lymphocyte")).to_have_text("4")
        share = page.locator("#differential th[data-label=lymphocyte] + td + td")
        expect(share).to_have_text("H 80.0")
        page.get_by_label("Reference ranges").focus()
        page.get_by_label("Reference ranges").select_option("children")
        expect(share).to_have_text("80.0")
        expect(page.get_by_label("Reference ranges")).not_to_be_focused()
        click(page, "Refer")
        page.get_by_label("Question").fill("CLL?")
        page.get_by_label("Your name").fill("Reviewer A")
        click(page.get_by_role("dialog"), "Refer")
        expect(page.locator("#referral")).to_have_text("Referred by Reviewer A: CLL?")
        expect(lab.tab("/scans?review=referred").locator("tbody tr")).to_have_count(1)
        sign(page, "Reviewer B")
        expect(page.locator("#referral")).to_be_hidden()
        click(page, "Next slide", "link", exact=False)
        expect(page.locator("h1")).to_have_text("No slide is waiting")
        page.goto(f"/scans/{scan}/trail")
        expect(page.locator(".detail")).to_have_text(
            [
                "Referral: CLL?",
                "Reference ranges: none → children",
                "Combined with: none → scan 1",
                "Smudges as lymphocytes: no → yes",
            ]
        )
