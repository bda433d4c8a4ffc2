"""Working quickly: the focus, the keys, the banners, and screens of every size."""

import pytest
from playwright.sync_api import expect

from pages import desk
from tabs import button, click, group, press, saved, sign

# What sticks out of the window, or out of a parent that would cut it off sideways.
CUT_OFF = """() => [...document.querySelectorAll("html, main, .body, .card, .tools, .tabs, .bar, .closing, .findings")]
  .filter((box) => box.scrollWidth > box.clientWidth + 1).map((box) => box.className || box.tagName)"""


def selected(page):
    return page.locator(".tile[aria-selected=true]")


@pytest.mark.parametrize("size", [(360, 640), (768, 1024), (1024, 768), (1280, 720)], ids=str)
def test_every_view_fits_the_screen_and_sign_needs_no_scrolling(lab, size):
    labels = ["neutrophil"] * 20 + ["blast", "plasma_cell", "reactive_lymphocyte", "other", "erythroblast"]
    scan, cells = lab.slide(labels, status="incomplete", simulated=True, wbc_10e9_per_l=999.9)
    desk(lab.store, scan).label(dict.fromkeys(cells[:20], "lymphocyte"))
    page = lab.context.new_page()
    page.set_viewport_size({"width": size[0], "height": size[1]})
    for path, ready in (
        ("/", "#last"),
        ("/scans", ".list"),
        (f"/scans/{scan}/trail", ".move"),
        ("/teach", ".tile"),
    ):
        page.goto(path)
        expect(page.locator(ready).first).to_be_visible()
        assert page.evaluate(CUT_OFF) == [], path
    page.goto(f"/scans/{scan}")
    expect(page.locator(".tile").first).to_be_in_viewport(ratio=1)
    assert page.locator("#gallery").bounding_box()["height"] > 250
    for tab in page.get_by_role("tab").all():
        tab.click()
        assert page.evaluate(CUT_OFF) == [], tab.inner_text()
    expect(button(page, "Sign")).to_be_in_viewport(ratio=1)
    expect(page.locator("#cautions li").last).to_be_in_viewport(ratio=0.99)


def test_keys_act_on_the_cells_that_are_seen_selected(lab):
    scan, cells = lab.slide(["neutrophil"] * 120)
    page = lab.open(scan)
    press(page, "Shift+ArrowRight Shift+ArrowRight m")
    expect(group(page, "Monocyte")).to_have_count(3)
    press(page, "Control+z")
    expect(selected(page)).to_have_count(3)
    press(page, "End e")
    expect(group(page, "Eosinophil")).to_have_count(1)
    press(page, "PageDown Control+a ArrowRight")
    expect(selected(page)).to_have_count(1)
    press(page, "Space ArrowRight b")
    expect(group(page, "Basophil")).to_have_count(2)
    page.locator(".tile").last.scroll_into_view_if_needed()
    expect(selected(page)).not_to_be_in_viewport()
    press(page, "t")
    expect(selected(page)).to_be_in_viewport()
    saved(page)
    assert lab.review(scan).labels == {cells[-1]: "eosinophil", cells[1]: "basophil", cells[2]: "basophil"}


def test_a_banner_goes_with_its_cause_and_one_key_opens_the_next_slide(lab):
    scan, _ = lab.slide(["unidentified", "unidentified"])
    lab.slide(sample_id="waiting")
    page = lab.open(scan)
    press(page, "x Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("2 unidentified")
    lab.link.fault = "refused"
    press(page, "Control+a n Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("not saved yet")
    lab.link.fault = None
    expect(page.get_by_role("alert")).to_be_hidden()
    sign(page, "Reviewer A")
    press(page, "x")
    expect(page.locator("#sample")).to_have_text("waiting")


def test_the_id_box_has_the_focus_and_keys_jog_again_and_again(lab):
    page = lab.tab("/")
    expect(page.locator("#scan [name=sample_id]")).to_be_focused()
    click(page, "X +")
    expect(page.locator("#position")).to_contain_text("X 100 ")
    for key, x_um in (("Enter", 200), ("Enter", 300), ("ArrowLeft", 200)):
        expect(page.locator("#stage")).to_have_attribute("aria-disabled", "false")
        press(page, key)
        expect(page.locator("#position")).to_contain_text(f"X {x_um} ")
    page.fill("#scan [name=target]", "1")
    click(page, "Start scan")
    expect(page.locator("#last")).to_be_visible()
    expect(page.locator("#scan [name=sample_id]")).to_be_focused()


def test_a_skipped_cell_is_not_labelled_and_not_offered_again(lab):
    scan, cells = lab.slide(["neutrophil"] * 3)
    page = lab.tab("/teach")
    saved(page)
    press(page, "x m")
    expect(page.locator("#tally")).to_have_text("1 of 3 labelled")
    expect(group(page, "Skipped")).to_have_count(1)
    click(page, "Next batch", "link")
    expect(page.locator("#tally")).to_have_text("0 of 1 labelled")
    assert lab.review(scan).labels == {cells[1]: "monocyte"}


def test_the_trail_shows_one_correction_above_a_whole_confirmed_class(lab):
    scan, cells = lab.slide(["neutrophil"] * 99 + ["blast"])
    desk(lab.store, scan).label(dict.fromkeys(cells, "neutrophil"))
    page = lab.tab(f"/scans/{scan}/trail")
    correction = "Blast (model) → Neutrophil: 1 cell"
    expect(page.locator(".move p")).to_have_text([correction, correction, "Neutrophil confirmed: 99 cells"])
    expect(page.locator("main img:visible")).to_have_count(2)
