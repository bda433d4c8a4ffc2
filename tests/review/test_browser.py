import csv
import json
import re
import signal
import subprocess
import sys
import urllib.request
import zipfile
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from brokers import Mosquitto
from devices import DEVICE, Client
from leukoscope.domain.classes import KEYS
from leukoscope.domain.request import ScanRequest
from leukoscope.images import write_image
from leukoscope.service.deploy.envelope import public_key_text
from leukoscope.store.accounts import Accounts
from leukoscope_trainer.cli.main import main as train
from leukoscope_trainer.deployment import create_key
from pages import desk, drawn_field, paged_device, review_of, stored_slide
from tabs import counted, group, press, watched_context

MARKUP = "<img src=x onerror=alert(1)>\"'&amp;"


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    deploy = {"trusted_keys": [public_key_text(create_key(folder / "key.pem"))]}
    with Mosquitto(folder) as mosquitto, paged_device(folder, mosquitto, deploy=deploy) as service:
        store, address = service.controller.store, service.page_address
        yield SimpleNamespace(folder=folder, mosquitto=mosquitto, store=store, address=address)


@pytest.fixture
def page(browser, bench):
    with watched_context(browser, bench.address) as context:
        yield context.new_page()


@pytest.fixture(scope="module")
def module_page(browser, bench):
    with watched_context(browser, bench.address) as context:
        yield context.new_page()


def sign(page, reviewer):
    press(page, "Control+Enter")
    page.get_by_label("Reviewer").fill(reviewer)
    press(page, "Enter")
    expect(page.locator("#standing")).to_contain_text(f"Signed by {reviewer}")


def download(page, link, folder):
    with page.expect_download() as started:
        page.get_by_role("link", name=link, exact=True).click()
    started.value.save_as(path := folder / started.value.suggested_filename)
    return path


@pytest.fixture(scope="module")
def worked(module_page, bench):
    """A slide taken from Start to the export, with every lymphocyte called reactive."""
    page = module_page
    page.goto("/")
    expect(page.locator("#frame")).to_be_visible()
    for name, text in (("sample_id", "S-100"), ("target", "40"), ("wbc", "7,5")):
        page.fill(f"#scan [name={name}]", text)
    page.get_by_role("button", name="Start scan").click()
    expect(page.locator("#last")).to_contain_text("S-100: 40 white cells, unreviewed")
    expect(page.locator("#map line").nth(39)).to_be_attached()
    expect(page.locator("#scan [name=sample_id]")).to_have_value("")
    page.get_by_role("link", name="Review").click()
    expect(page.locator("#standing")).to_have_text("Unreviewed")
    while group(page, "Unidentified").count():
        press(page, "Home Enter")
    lymphocytes = group(page, "Lymphocyte").count()
    group(page, "Lymphocyte").first.click()
    press(page, "Control+a r")
    expect(counted(page, "reactive_lymphocyte")).to_have_text(str(lymphocytes))
    sign(page, "Reviewer A")
    with page.expect_popup() as opened:
        page.get_by_role("link", name="Report").click()
    expect(opened.value.locator("footer")).to_be_visible()
    report, table = opened.value.inner_text("body"), download(page, "CSV", bench.folder)
    page.get_by_role("link", name="Teach").click()
    zipfile.ZipFile(download(page, "Download reviewed cells", bench.folder)).extractall(bench.folder)
    return SimpleNamespace(
        lymphocytes=lymphocytes, report=report, table=table, cells=bench.folder / "reviewed-cells"
    )


def test_a_slide_is_scanned_corrected_signed_reported_and_exported(worked):
    for text in ("S-100", "Signed by Reviewer A", "7.5 ×10⁹/L", "Reactive lymphocytes:", "not a certified"):
        assert text in worked.report
    rows = {row["class"]: row for row in csv.DictReader(worked.table.read_text("utf-8-sig").splitlines())}
    assert (rows["lymphocyte"]["cells"], rows["lymphocyte"]["review"]) == ("0", "signed")
    exported = len(list(worked.cells.glob("reactive_lymphocyte/*.png")))
    assert int(rows["reactive_lymphocyte"]["cells"]) == exported == worked.lymphocytes >= 5


def test_that_export_becomes_the_model_of_the_next_scan(worked, bench, capsys):
    model = bench.folder / "site.lkm"
    assert train(["adapt", str(worked.cells), "--out", str(model), "--json"]) == 0
    identity = json.loads(capsys.readouterr().out)["model"]
    where = ["--device", DEVICE, "--broker", bench.mosquitto.address]
    assert train(["deploy", str(model), "--key", str(bench.folder / "key.pem"), *where]) == 0
    with Client(bench.mosquitto.broker) as client:
        result = client.scan(target=20)
    assert result["model"] == identity
    assert result["counts"]["reactive_lymphocyte"] > result["counts"]["lymphocyte"]


def test_a_slide_is_reviewed_by_keyboard_alone(page, bench):
    labels = ["neutrophil"] * 130 + ["lymphocyte"] * 64 + ["unidentified"] * 4 + ["blast"] * 2
    scan, cells = stored_slide(bench.store, labels)
    page.goto(f"/scans/{scan}")
    expect(page.locator("#gallery h2")).to_have_text(
        ["Unidentified4", "Blast2", "Lymphocyte64", "Neutrophil130"]
    )
    expect(page.locator("#call")).to_contain_text("Runner-up: Blast")
    press(page, "Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("4 unidentified cells are left")
    press(page, "Enter p Shift+ArrowRight o Control+a r")
    expect(page.locator("#flags")).to_have_text(re.compile("^Plasma cells[^B]*$"))
    press(page, "End Space ArrowLeft ArrowLeft Space a")
    expect(counted(page, "neutrophil")).to_have_text("128")
    press(page, "b Control+z c")
    expect(page.get_by_label("Comment")).to_be_focused()
    page.keyboard.type("blasts? none")
    sign(page, "Reviewer A")
    review = review_of(bench.store, scan)
    given = ["monocyte", "plasma_cell", "other", "other", "reactive_lymphocyte", "reactive_lymphocyte"]
    assert review.labels == {
        **dict(zip(cells[194:], given, strict=True)),
        cells[127]: "artefact",
        cells[129]: "artefact",
    }
    assert (review.document["total"], review.document["comment"]) == (198, "blasts? none")


def test_a_second_reviewer_is_told_of_the_first_and_shown_the_truth(page, bench):
    scan, cells = stored_slide(bench.store, ["neutrophil"] * 3)
    page.goto(f"/scans/{scan}")
    expect(group(page, "Neutrophil")).to_have_count(3)
    desk(bench.store, scan, "Reviewer B").label({cells[0]: "blast"})
    press(page, "m")
    expect(page.get_by_role("alertdialog")).to_contain_text("Reviewer B changed slide")
    page.get_by_role("button", name="Show it as it now stands").click()
    expect(page.locator("#gallery h2")).to_have_text(["Blast1", "Neutrophil2"])
    assert review_of(bench.store, scan).labels == {cells[0]: "blast"}
    page.get_by_role("button", name="Select many").click()
    for index in (0, 1):
        group(page, "Neutrophil").nth(index).click()
    page.get_by_role("button", name="Eosinophil").click()
    expect(counted(page, "eosinophil")).to_have_text("2")


def test_a_sample_id_and_concentration_are_given_afterwards(page, bench):
    scan, _ = stored_slide(bench.store, ["neutrophil"] * 3 + ["lymphocyte"], sample_id=None)
    page.goto(f"/scans/{scan}")
    expect(page.locator("#sample")).to_have_text("No sample id")
    page.get_by_role("button", name="Edit").click()
    page.get_by_label("Sample id").fill("S-7")
    page.fill("[name=wbc]", "8000")
    press(page, "Enter")
    expect(page.get_by_role("alert")).to_contain_text("1000")
    page.fill("[name=wbc]", "8")
    press(page, "Enter")
    expect(page.locator("#sample")).to_have_text("S-7")
    expect(page.locator("#differential tbody tr").first).to_contain_text("6.00")
    expect(page.get_by_role("dialog")).to_be_hidden()


def test_the_stage_is_jogged_and_a_scan_stopped(page, bench):
    page.goto("/")
    for button, words in (("Home", "Retracted"), ("Load", "Loaded"), ("Confirm focus", "Confirmed")):
        page.get_by_role("button", name=button).click()
        expect(page.locator("#slide")).to_contain_text(words)
    x_um = int(page.inner_text("#position").split()[1])
    page.get_by_role("button", name="X +").click()
    expect(page.locator("#position")).to_contain_text(f"X {x_um + 100} ")
    page.fill("#scan [name=target]", "1000")
    page.get_by_role("button", name="Start scan").click()
    expect(page.locator("#progress-text")).to_contain_text("of 1000 cells")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#last")).to_contain_text("incomplete (cancelled on the page)")


def test_what_people_type_stays_text_in_every_view(page, bench):
    scan, _ = stored_slide(bench.store, ["neutrophil", MARKUP], sample_id=MARKUP)
    desk(bench.store, scan, MARKUP).comment(MARKUP)
    desk(bench.store, scan, MARKUP).sign()
    for path in ("/", "/scans", f"/scans/{scan}", f"/scans/{scan}/trail", f"/scans/{scan}/report.html"):
        page.goto(path)
        expect(page.locator("body")).to_contain_text(MARKUP)
        assert page.locator("[onerror]").count() == 0


def test_the_fullest_report_prints_on_one_page(page, bench):
    labels = [label for label in KEYS if label != "unidentified"] * 6
    scan, _ = stored_slide(bench.store, labels, status="incomplete", simulated=True)
    sample = ScanRequest(sample_id="W" * 64, wbc_10e9_per_l=999.9, wbc_includes_erythroblasts=True)
    desk(bench.store, scan).describe(sample)
    desk(bench.store, scan).comment("MANY WORDS\n" * 45)
    desk(bench.store, scan, "W" * 64).sign()
    page.goto(f"/scans/{scan}/report.html")
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(format=paper))) == 1


def test_logging_in_uploading_and_teaching_across_slides(browser, tmp_path):
    field, um_per_px = drawn_field()
    write_image(tmp_path / "field.png", field)
    with paged_device(tmp_path) as service:
        store = service.controller.store
        Accounts(store.database).put("Reviewer A", "a long password")
        scans = [stored_slide(store, ["unidentified"])[0] for _ in range(2)]
        with watched_context(browser, service.page_address) as context:
            page = context.new_page()
            page.goto("/teach")
            page.get_by_label("Name").fill("Reviewer A")
            page.get_by_label("Password").fill("a long password")
            press(page, "Enter")
            expect(page.locator("#tally")).to_have_text("0 of 2 labelled")
            press(page, "Control+a b Control+a e Control+z")
            expect(page.locator("#tally")).to_have_text("2 of 2 labelled")
            expect(group(page, "Basophil")).to_have_count(2)
            for review in (review_of(store, scan) for scan in scans):
                assert (review.document["counts"]["basophil"], review.edits[0].reviewer) == (1, "Reviewer A")
            page.goto("/")
            page.get_by_role("button", name="Count saved fields").click()
            page.set_input_files("[name=fields]", tmp_path / "field.png")
            page.get_by_label("µm per pixel").fill(str(um_per_px))
            page.get_by_role("button", name="Count", exact=True).click()
            expect(page.locator(".tile").first).to_be_visible()
            page.get_by_role("tab", name="Film").click()
            expect(page.locator("#film canvas")).to_have_attribute("aria-busy", "false")
            press(page, "p")
            expect(counted(page, "plasma_cell")).to_have_text("1")
            page.get_by_role("button", name="Log out").click()
            expect(page.get_by_label("Password")).to_be_visible()


def test_the_demo_serves_its_page_until_interrupted(tmp_path, monkeypatch):
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path))
    command = [sys.executable, "-m", "leukoscope", "demo", "--serve", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as demo:
        try:
            address = next(line.split()[-1] for line in demo.stderr if "http://127.0.0.1:" in line)
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as response:
                assert b"Virtual microscope" in response.read()
        finally:
            demo.send_signal(signal.SIGTERM)
        assert demo.wait(60) == 0
    assert (tmp_path / "demo").is_dir()
