import pytest
from playwright.sync_api import expect

from evidence import calls, control_film, signed
from leukoscope.quality import location
from leukoscope.store.quality import log_entries
from tabs import CLICK_MS, click, log_in, press, saved


def log_of(lab):
    with lab.store.database.reading() as sql:
        return log_entries(sql, simulated=True)


def fill_check(page, lot):
    form = page.locator("#log-check")
    form.get_by_label("Stain lot").fill(lot)
    form.get_by_label("I have looked at every field").check()
    return form


def test_a_control_film_is_scanned_marked_and_logged_from_the_page(lab, monkeypatch):
    monkeypatch.setattr(location, "CONTROL_CELLS", 12)
    page = lab.tab("/quality")
    click(page, "Scan control film")
    expect(page.locator("#last")).to_be_visible()
    page.goto("/quality")
    expect(page.locator("#verdict")).to_contain_text("0 marked as missed")
    expect(page.locator("#log-check")).to_have_count(0)
    click(page, "Mark missed cells", "link")
    film = page.get_by_role("img", name="The scanned film")
    expect(film).to_have_attribute("aria-busy", "false")
    for _ in range(len(lab.store.fields(page.url.split("/")[-1].removesuffix("#film")))):
        click(page, "Next field")
        if "Field 1 of" in page.locator("#film").inner_text():
            break
    film.click(delay=CLICK_MS)
    expect(page.get_by_text("A missed cell?")).to_be_visible()
    press(page, "l")
    expect(page.locator("#call")).to_contain_text("Added on the film")
    saved(page)
    click(page, "Log the check", "link")
    fill_check(page, "WG-17").get_by_label("Your name").fill("Ada")
    click(page, "Log the check")
    expect(page.locator("#check header")).to_contain_text("Failed")
    assert [(entry.missed, entry.stain_lot) for entry in log_of(lab)] == [(1, "WG-17")]


def test_a_failed_check_shows_at_scanning_and_signing_until_one_passes(lab):
    bench, review = lab.tab("/"), lab.open(lab.slide()[0])
    expect(bench.locator("#quality-notice")).to_contain_text(
        "is overdue. The model is unverified at this site"
    )
    expect(review.locator("#cautions")).to_contain_text("Unverified at this site")

    def log_a_check(missed, verdict, lot):
        control_film(lab.store, 100, missed, simulated=True)
        page = lab.tab("/quality")
        expect(page.locator("#verdict")).to_contain_text(verdict)
        fill_check(page, lot).get_by_label("Your name").fill("Zoë")
        click(page, "Log the check")
        expect(page.locator(".log tbody tr").first).to_contain_text(lot)

    log_a_check(4, "100 found, 4 marked as missed: 96.1%. So far it fails", "<b>17</b>")
    bench.reload()
    expect(bench.locator("#quality-notice")).to_contain_text("cell location failed")
    review.locator("#show-sign").click(delay=CLICK_MS)
    at_signing = review.get_by_role("dialog").locator("#quality-notice")
    expect(at_signing).to_contain_text("cell location failed")
    click(review.get_by_role("dialog"), "Close")

    log_a_check(0, "it passes", "18")
    review.locator("#show-sign").click(delay=CLICK_MS)
    expect(at_signing).to_be_hidden()
    assert [(entry.passed, entry.person) for entry in log_of(lab)] == [(True, "Zoë"), (False, "Zoë")]


def test_a_change_of_stain_whose_answer_is_lost_is_logged_once_under_the_login(lab):
    lab.add_accounts("Ada")
    page = lab.tab("/quality")
    log_in(page, "Ada")
    click(page, "New stain…")
    page.get_by_label("Stain lot").fill("WG-18")
    lab.link.fault = "answer lost"
    click(page, "Log the change")
    expect(page.locator("#alert")).to_be_visible()
    lab.link.fault = None
    click(page, "Log the change")
    click(page, "The whole log", "link")
    expect(page.locator(".log tbody tr")).to_have_count(1)
    assert [(entry.person, entry.stain_lot) for entry in log_of(lab)] == [("Ada", "WG-18")]


@pytest.mark.parametrize("width", [360, 1280])
def test_the_view_says_when_to_adapt_and_fits_the_screen(lab, width):
    model = lab.controller.status().model["id"]
    for number in range(5):
        slide = calls(("neutrophil", "eosinophil", 2), eosinophil=0)
        signed(lab.store, slide, f"S{number}", model=model, simulated=True)
    signed(lab.store, calls(), "S0", model="<an old & long model>" * 3, simulated=True)
    page = lab.tab("/quality")
    page.set_viewport_size({"width": width, "height": 720})
    expect(page.locator("#model")).to_contain_text("Unverified at this site")
    expect(page.locator("#model")).to_contain_text("Adapt the model")
    expect(page.get_by_role("row", name="Eosinophil Poor")).to_contain_text("0 of 10")
    expect(page.locator("#charts circle")).to_have_count(5)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.get_by_role("link", name="<an old").click(delay=CLICK_MS)
    expect(page.locator("#model")).to_contain_text("Not in use")
    expect(page.locator("#charts circle")).to_have_count(1)
