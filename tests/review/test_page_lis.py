"""Delivery to the LIS and the backup's download, on the page."""

from playwright.sync_api import expect

from devices import device, rig_file
from leukoscope.cli.main import main
from leukoscope.service.web.app import create_app
from leukoscope.store.accounts import Accounts
from leukoscope.store.scans import Store
from listeners import Listener, accept, acknowledgement, validated
from pages import desk, paged_device, stored_slide
from tabs import PASSWORD, click, saved, sign, watched_context

CELLS = ["neutrophil"] * 4


def test_a_rejection_shows_on_the_page_and_can_be_sent_again_or_dismissed(browser, tmp_path):
    with (
        Listener(lambda heard: acknowledgement(heard.control_id, "AE", "|<b>No such order")) as listener,
        paged_device(tmp_path, lis=listener.table()) as service,
        watched_context(browser, service.page_address) as context,
    ):
        store, page = service.controller.store, context.new_page()
        scan, other = (stored_slide(store, CELLS, sample_id=sample)[0] for sample in ("S-1", "S-2"))
        desk(store, other).sign()
        page.goto(f"/scans/{scan}")
        saved(page)
        expect(page.locator("#delivery")).to_contain_text("Not sent to the LIS")
        sign(page, "Reviewer A")
        expect(page.locator("#delivery")).to_contain_text("<b>No such order (AE)")
        listener.answer = accept
        click(page, "Send again")
        expect(page.locator("#delivery")).to_contain_text("Arrived at the LIS")
        assert validated(context.request.get(f"/scans/{scan}/report.hl7").text()) == listener.heard[-1]

        page.goto("/scans")
        expect(page.get_by_role("row").filter(has_text="S-1")).to_contain_text("Arrived at the LIS")
        expect(page.get_by_role("row").filter(has_text="S-2")).to_contain_text("Held from the LIS")
        click(page, "LIS 1 held", "link")
        page.on("dialog", lambda question: question.accept())
        click(page.get_by_role("row").filter(has_text="S-2"), "Dismiss")
        expect(page.get_by_text("No signed result is waiting or held.")).to_be_visible()


def test_the_download_restores_and_holds_no_secret(tmp_path, capsys):
    rig = rig_file(tmp_path, web={"certificate_file": "page.crt", "key_file": "page.key"})
    for name in ("page.crt", "page.key"):
        (tmp_path / name).write_text(f"the content of {name}")
    with device(rig) as service:
        store, web = service.controller.store, create_app(service.controller).test_client()
        scan, cells = stored_slide(store, CELLS)
        before = store.document(scan), store.patch_png(cells[0])
        assert 'href="/backup.zip"' in web.get("/backup").text
        web.get("/backup.zip").close()
        with web.get("/backup.zip") as response:
            assert web.get("/backup.zip").status_code == 503
            (tmp_path / "b.zip").write_bytes(content := response.data)
        assert not list((tmp_path / "bench-state").glob(".*"))
        Accounts(store.database).put("Reviewer A", PASSWORD)
        assert web.get("/backup.zip").status_code == 401
    assert (b"content of page.crt" in content, b"content of page.key" in content) == (True, False)
    assert main(["restore", str(tmp_path / "b.zip"), "--config", str(tmp_path / "new/bench.toml")]) == 0
    assert "page.key, the rig file's web.key_file" in capsys.readouterr().out
    with Store(tmp_path / "new/bench-state") as store:
        assert (store.document(scan), store.patch_png(cells[0])) == before
