"""What users stored with 0.1.0, made afresh by that release's code, opens whole."""

import csv
import io
import json
import multiprocessing
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import urllib.error
import urllib.request
import zipfile
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest

import needs
from brokers import Mosquitto, wait_until
from devices import REPOSITORY, Client, device
from leukoscope.cli.main import main
from leukoscope.config.file import load_config
from leukoscope.instrument.calibration.file import load_calibration
from leukoscope.review.editor import ReviewEditor
from leukoscope.review.record import review_of
from leukoscope.service.web.guards import OWN_HEADER
from leukoscope.store import migrations
from leukoscope.store.database import StoreError
from leukoscope.store.film import cell_picture, film_of
from leukoscope.store.scans import FILE_NAME, Store

FIRST_RELEASE = "d1c0e6e"
REBUILD_CELLS = """
    CREATE TABLE new_cells (id INTEGER PRIMARY KEY, scan, label);
    INSERT INTO new_cells SELECT id, scan, label FROM cells;
    DROP TABLE cells;
    ALTER TABLE new_cells RENAME TO cells;
    UPDATE patches SET png = CAST(png || zeroblob(300000) AS BLOB);
    DELETE FROM accounts
"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    source, folder = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("made")
    command = [needs.program("git"), "archive", "--format=zip", "-0", FIRST_RELEASE, "edge", "trainer"]
    archive = subprocess.run(command, cwd=REPOSITORY, capture_output=True)
    if archive.returncode:
        needs.missing(f"the history lacks commit {FIRST_RELEASE}: {archive.stderr.decode()}")
    zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(source)
    path = os.pathsep.join(str(source / part) for part in ("edge", "trainer"))
    script = Path(__file__).with_name("use_first_release.py")
    environment = {**os.environ, "PYTHONPATH": path, "XDG_CACHE_HOME": str(source / "cache")}
    subprocess.run([sys.executable, script], cwd=folder, env=environment, check=True)
    assert Path(json.loads((folder / "said.json").read_text())["source"]).is_relative_to(source)
    return folder


@pytest.fixture(scope="module")
def said(made):
    return json.loads((made / "said.json").read_text())


@pytest.fixture
def state(made, tmp_path):
    return shutil.copytree(made / "state", tmp_path / "state")


@pytest.fixture
def mosquitto(tmp_path):
    with Mosquitto(tmp_path) as mosquitto:
        yield mosquitto


@pytest.fixture
def rig(made, state, mosquitto):
    path = state.with_name("rig.toml")
    path.write_text((made / "rig.toml").read_text().replace("1883", str(mosquitto.port)))
    return path


def logged_in(service):
    """A function that fetches what lies below /scans/, with the account made by 0.1.0."""
    browser = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
    )
    with pytest.raises(urllib.error.HTTPError, match="401"):
        browser.open(f"{service.page_address}/scans")
    login = json.dumps({"name": "Zoë", "password": "a long password"}).encode()
    headers = {OWN_HEADER: "1", "Content-Type": "application/json"}
    browser.open(urllib.request.Request(f"{service.page_address}/api/login", login, headers))
    return lambda path: browser.open(f"{service.page_address}/scans/{path}").read()


def as_in(old, new):
    """`new` without the keys that later releases have added."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: as_in(old[key], value) for key, value in new.items() if key in old}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(as_in, old, new))
    return new


def rows_of(table):
    return list(csv.DictReader(io.StringIO(table)))


def contents(state):
    with closing(sqlite3.connect(state / FILE_NAME)) as sql:
        assert sql.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return sql.execute("PRAGMA user_version").fetchone()[0], list(sql.iterdump())


def test_scans_revisions_labels_pictures_and_accounts_come_back(rig, said):
    with device(rig) as service:
        fetch = logged_in(service)
        for scan, document in said["standing"].items():
            assert as_in(document, json.loads(fetch(f"{scan}/report.json"))) == document
            assert b"Zo" in fetch(f"{scan}/trail") or document["sample_id"] == "S-1"
        assert (len(said["issued"]), len(said["pictures"])) == (5, 5)
        for address, forms in said["issued"].items():
            document = json.loads(forms["json"])
            assert as_in(document, json.loads(fetch(address.format("json")))) == document
            assert b"North Wing" in fetch(address.format("html"))
        assert {path: fetch(path.removesuffix(".png")).hex() for path in said["pictures"]} == said["pictures"]


def test_a_first_release_slide_has_no_film_and_can_be_countersigned_and_graded(state, said):
    scan = next(scan for scan, document in said["standing"].items() if document["review"] == "signed")
    with Store(state) as store:
        before = review_of(store, scan)
        assert (film_of(store.database, scan), before.platelet_offer) == (([], {}), None)
        assert cell_picture(store.database, min(before.gallery))[1] == "image/png"
        after = ReviewEditor(store, scan, before.version, "Somebody Else").countersign()
        assert (after.document["counts"], after.document["revision"]) == (before.document["counts"], 3)
        graded = ReviewEditor(store, scan, after.version, "Somebody Else").grade({"rouleaux": "present"})
        assert graded.document["changed_since_revision"] == 3


def test_issued_reports_keep_their_figures_ranges_and_marks(rig, said):
    with device(rig) as service:
        fetch = logged_in(service)
        for address, forms in said["issued"].items():
            rows = rows_of(forms["csv"])
            assert as_in(rows, rows_of(fetch(address.format("csv")).decode())) == rows


def test_queued_results_leave_in_order_and_scanning_goes_on(rig, mosquitto, said):
    with Client(mosquitto.broker) as client, device(rig):
        wait_until(lambda: len(client.heard("result")) == len(said["queued"]) + 1)
        *queued, interrupted = client.heard("result")
        assert as_in(said["queued"], queued) == said["queued"]
        assert (interrupted["id"], interrupted["status"]) == (said["running"], "incomplete")
        assert interrupted["counts"]["blast"] == 1
        result = client.scan()
        assert (result["sequence"], result["status"]) == (5, "complete")


def test_the_rig_file_and_its_calibration_are_read_as_they_were(made, said):
    config = load_config(made / "rig.toml")
    assert (config.scan.target_cells, config.mqtt.device, config.report.laboratory) == (
        3,
        "bench",
        "North Wing",
    )
    loaded = load_calibration(config)
    calibration = {**loaded.model_dump(mode="json"), "exposure": loaded.exposure._asdict()}
    assert as_in(said["calibration"], calibration) == said["calibration"]


@pytest.mark.parametrize("name", ["fitted.lkm", "adapted.lkm"])
def test_a_model_calls_each_cell_as_it_did(made, said, name, capsys, monkeypatch):
    monkeypatch.chdir(made)
    assert main(["classify", "site", "--model", name, "--um-per-px", "0.2", "--json"]) == 0
    old, new = (
        [json.loads(line) for line in text.splitlines()]
        for text in (said["calls"][name], capsys.readouterr().out)
    )
    assert len(old) == 24
    assert as_in(old, new) == [pytest.approx(call, abs=1e-3) for call in old]


def open_and_die(state, statement):
    connect, numbers = sqlite3.connect, count()

    def doomed(*arguments, **options):
        sql = connect(*arguments, **options)
        sql.set_trace_callback(lambda _: next(numbers) == statement and os.kill(os.getpid(), signal.SIGKILL))
        return sql

    sqlite3.connect = doomed
    Store(state).database.close()


@pytest.mark.parametrize("later_steps", [[], [REBUILD_CELLS]], ids=["today's", "destructive"])
def test_an_upgrade_killed_at_any_statement_loses_nothing(made, tmp_path, monkeypatch, later_steps):
    steps = [*migrations.steps(), *later_steps]
    monkeypatch.setattr(migrations, "steps", lambda: steps)
    whole = shutil.copytree(made / "state", tmp_path / "whole")
    before = contents(whole)
    Store(whole).database.close()
    after = contents(whole)
    assert (before[0], after[0]) == (1, len(steps))
    assert sum(line.startswith('INSERT INTO "patches"') for line in after[1]) == 6
    for statement in count():
        state = shutil.copytree(made / "state", tmp_path / "killed")
        process = multiprocessing.get_context("fork").Process(target=open_and_die, args=(state, statement))
        process.start()
        process.join()
        if process.exitcode == 0:
            break
        assert process.exitcode == -signal.SIGKILL
        assert contents(state) in (before, after)
        Store(state).database.close()
        assert contents(state) == after
        shutil.rmtree(state)
    assert statement > len(steps)


@pytest.mark.parametrize(
    ("step", "cause"), [("DROP TABLE none", "no such table"), ("DELETE FROM scans", "lack")]
)
def test_a_step_that_fails_or_orphans_rows_leaves_the_store_as_it_was(state, monkeypatch, step, cause):
    before, steps = contents(state), [*migrations.steps(), "DELETE FROM accounts", step]
    monkeypatch.setattr(migrations, "steps", lambda: steps)
    with pytest.raises(StoreError, match=cause):
        Store(state)
    assert contents(state) == before
