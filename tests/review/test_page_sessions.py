"""Whose name an edit bears, and what is left on the screen when a session ends."""

from playwright.sync_api import expect

from leukoscope.store.accounts import Accounts
from tabs import PASSWORD, click, confirm_signature, counted, log_in, press, saved, sign

A, B = "Reviewer Å", "Reviewer B"


def logged_in(lab, scan):
    lab.add_accounts(A, B)
    page = lab.tab(f"/scans/{scan}")
    log_in(page, A)
    saved(page)
    return page


def change_account_unannounced(lab, name):
    """Over HTTP with the browser's cookies, so that no tab hears of it."""
    login = {"name": name, "password": PASSWORD}
    assert lab.context.request.post("/api/login", data=login, headers={"X-Leukoscope": "1"}).ok


def test_a_tab_never_signs_under_an_account_that_it_did_not_show(lab):
    scan, _ = lab.slide()
    page = logged_in(lab, scan)
    page.route("**/api/session", lambda route: route.abort())
    click(page, "Sign")
    expect(page.get_by_label("Reviewer")).to_have_value(A)
    change_account_unannounced(lab, B)
    confirm_signature(page)
    expect(page.get_by_role("alertdialog")).to_contain_text("someone else has logged in")
    page.unroute("**/api/session")
    expect(page.locator(".user")).to_have_text(B)
    assert lab.review(scan).version == 0


def test_a_tab_follows_a_change_of_account_in_another(lab):
    scan, _ = lab.slide()
    first = logged_in(lab, scan)
    second = lab.tab("/scans")
    click(second, "Log out")
    log_in(second, B)
    expect(second.locator(".user")).to_have_text(B)
    expect(first.get_by_text(A)).to_have_count(0)
    first.reload()
    sign(first)
    assert lab.review(scan).document["reviewer"] == B


def test_without_accounts_only_a_signature_bears_a_name(lab):
    scan, _ = lab.slide()
    page = lab.open(scan)
    sign(page, A)
    click(page, "Amend")
    press(page, "t")
    expect(counted(page, "blast")).to_have_text("1")
    click(page, "Sign revision 2")
    expect(page.get_by_label("Reviewer")).to_be_visible()
    expect(page.get_by_label("Reviewer")).to_have_value("")
    assert [edit.reviewer for edit in lab.review(scan).edits] == [A, None]


def test_logging_in_from_a_download_link_leaves_no_password_on_the_screen(lab):
    scan, _ = lab.slide()
    lab.add_accounts(A)
    page = lab.tab(f"/scans/{scan}/report.csv")
    with page.expect_download() as started:
        log_in(page, A)
    assert "neutrophil" in started.value.path().read_text()
    expect(page.get_by_role("heading", name="Logged in")).to_be_visible()
    assert page.locator("input").count() == 0


def test_logging_out_leaves_nothing_in_any_tab_nor_in_the_cache_nor_behind_back(lab):
    scan, cells = lab.slide(sample_id="S-private")
    page = logged_in(lab, scan)
    paths = ("/", "/scans", "/teach", f"/scans/{scan}/trail", f"/scans/{scan}/report.html")
    others = [lab.open(scan), *map(lab.tab, paths)]
    expect(others[-1].locator("body")).to_contain_text("S-private")
    click(page, "Slides", "link")
    click(page, "Log out")
    expect(page.get_by_label("Password")).to_be_visible()
    page.go_back()
    for tab in (page, *others):
        expect(tab.get_by_label("Password")).to_be_visible()
        assert "S-private" not in tab.content()
    ask_cache = "path => fetch(path, {cache: 'force-cache'}).then(answer => answer.status)"
    assert page.evaluate(ask_cache, f"/scans/{scan}/cells/{cells[0]}") == 401


def test_unsaved_work_outlives_its_session_out_of_sight_and_is_saved_under_its_author_alone(lab):
    scan, _ = lab.slide(sample_id="S-private")
    page = logged_in(lab, scan)
    lab.link.fault = "refused"
    page.get_by_label("Comment").fill("rouleaux")
    press(page, "Escape")
    expect(page.locator("#saving")).to_contain_text("Not saved: ")
    lab.add_accounts(A)
    lab.link.fault = None
    expect(page.get_by_role("heading", name="The session has ended")).to_be_visible()
    assert "S-private" not in page.inner_text("body") + page.title()
    change_account_unannounced(lab, B)
    with page.expect_response(lambda answer: answer.url.endswith("/comment")) as retry:
        pass
    assert retry.value.status == 401
    change_account_unannounced(lab, A)
    expect(page.get_by_label("Comment")).to_be_visible()
    saved(page)
    review = lab.review(scan)
    assert (review.details["comment"], [edit.reviewer for edit in review.edits]) == ("rouleaux", [A])


def test_removing_the_last_account_closes_its_open_tab(lab):
    scan, _ = lab.slide()
    page = logged_in(lab, scan)
    for name in (B, A):
        Accounts(lab.store.database).remove(name)
    expect(page.get_by_label("Password")).to_be_visible()
    page.reload()
    expect(page.locator("#login")).to_contain_text("no account is left")
