import sqlite3
import stat

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from devices import device, rig_file, stored_scan
from leukoscope.config.file import load_config
from leukoscope.domain.absolute import absolute_counts
from leukoscope.domain.cell import Cell
from leukoscope.domain.differential import differential
from leukoscope.domain.request import ScanRequest
from leukoscope.store import scans as store_module
from leukoscope.store.database import StoreError
from leukoscope.store.outbox import MQTT
from leukoscope.store.recording import open_store
from leukoscope.store.scans import FILE_NAME, PlacedCell, PlacedField, Store
from pages import desk

MODEL = {"id": "m", "recipe": "default"}


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path) as store:
        yield store


def sequences(store):
    with store.database.reading() as sql:
        return [row[0] for row in sql.execute("SELECT sequence FROM scans ORDER BY sequence")]


def set_clock(monkeypatch, utc, synchronised):
    monkeypatch.setattr(store_module, "utc_now", lambda: utc)
    monkeypatch.setattr(store_module, "clock_is_synchronised", lambda: synchronised)


def test_cells_fields_and_patches_come_back_as_they_went_in(store):
    patch = np.random.default_rng(0).integers(0, 256, (180, 180, 3), np.uint8)
    cell = Cell(np.int64(7), np.float32(1.5), 2.0, "blast", "blast", 0.8, "monocyte", np.False_, patch=patch)
    saved = Cell("007", 1.0, 2.0, "smudge", "smudge", 0.9, "blast", clumped=True)
    scan_id = store.begin(ScanRequest(sample_id="x'); DROP TABLE scans; --"), MODEL)
    store.add_field(scan_id, PlacedField(7, 10.0, 20.0, 344.0, 258.0, True))
    store.add_cell(scan_id, PlacedCell(cell, 11.0, 21.0))
    store.add_cell(scan_id, PlacedCell(saved))
    assert store.document(scan_id) is None

    document = store.finish(scan_id, "complete")

    assert store.document(scan_id) == document
    assert (document["total"], document["sample_id"]) == (1, "x'); DROP TABLE scans; --")
    assert store.fields(scan_id) == [PlacedField(7, 10.0, 20.0, 344.0, 258.0, True)]
    cells = store.cells(scan_id)
    assert list(cells.values()) == [PlacedCell(cell, 11.0, 21.0), PlacedCell(saved)]
    assert (
        cv2.imdecode(np.frombuffer(store.patch_png(min(cells)), np.uint8), cv2.IMREAD_COLOR) == patch
    ).all()


def test_the_file_is_private_and_in_wal_mode(store, tmp_path):
    stored_scan(store)
    files = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()}
    assert files == {FILE_NAME + suffix: 0o600 for suffix in ("", "-wal", "-shm")} | {"results.made": 0o600}


def test_a_store_of_another_version_or_a_damaged_one_is_refused_and_left_alone(tmp_path):
    path = tmp_path / FILE_NAME
    sql = sqlite3.connect(path)
    sql.execute("PRAGMA user_version = 99")
    sql.close()
    with pytest.raises(StoreError, match="version 99"):
        Store(tmp_path)
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(StoreError, match=f"{FILE_NAME}: file is not a database"):
        Store(tmp_path)
    assert path.read_bytes() == b"not a database" * 100


def test_a_second_process_cannot_close_a_scan_under_way(tmp_path):
    config = load_config(rig_file(tmp_path))
    with open_store(config) as store:
        scan_id = store.begin(ScanRequest(), MODEL)
        with pytest.raises(StoreError, match="another Leukoscope"), open_store(config):
            pass
        assert store.document(scan_id) is None
    with open_store(config) as store:
        assert store.document(scan_id)["status"] == "incomplete"


def test_order_survives_a_clock_that_runs_backwards(tmp_path, monkeypatch):
    with Store(tmp_path, destinations=[MQTT]) as store:
        set_clock(monkeypatch, "2027-01-01T00:00:00.000Z", True)
        first = stored_scan(store)
        set_clock(monkeypatch, "1970-01-01T00:00:00.000Z", False)
        second = stored_scan(store)
        assert (first["sequence"], first["clock_synchronised"]) == (1, True)
        assert (second["sequence"], second["clock_synchronised"]) == (2, False)
        assert store.outbox(MQTT).first().document["id"] == first["id"]


def test_a_nearly_full_disk_refuses_a_scan_and_loses_nothing(tmp_path):
    with Store(tmp_path) as store:
        stored_scan(store)
    with Store(tmp_path, min_free_mb=10**9) as store:
        with pytest.raises(StoreError, match="disk is nearly full"):
            stored_scan(store)
        assert sequences(store) == [1]


def test_retention_spares_what_has_not_been_sent(tmp_path):
    with Store(tmp_path, destinations=[MQTT]) as store:
        for number in range(4):
            desk(store, stored_scan(store, sample_id=f"S{number}")["id"]).sign()
        for _ in range(2):
            store.outbox(MQTT).remove(store.outbox(MQTT).first().number)
        assert store.prune(None, None) == 0
        assert store.prune(1, None) == 1
        assert sequences(store) == [2, 3, 4]
        with store.database.reading() as sql:
            assert sql.execute("SELECT count(*) FROM cells").fetchone()[0] == 3


def test_keep_scans_spares_every_slide_that_awaits_a_signature(tmp_path):
    rig = rig_file(tmp_path, store={"keep_scans": 1})
    with Store(load_config(rig).state_dir) as store:
        _, edited, done, reopened = (stored_scan(store, sample_id=name)["id"] for name in "ABCD")
        stored_scan(store, labels=())
        stored_scan(store)
        desk(store, edited).comment("half done")
        desk(store, done).sign()
        desk(store, reopened).sign()
        desk(store, reopened).comment("on second thoughts")
    with device(rig) as service:
        assert sequences(service.controller.store) == [1, 2, 4, 6]


def test_retention_by_age_trusts_only_a_synchronised_clock(store, monkeypatch):
    desk(store, stored_scan(store, sample_id="A")["id"]).sign()
    set_clock(monkeypatch, "1990-01-01T00:00:00.000Z", True)
    desk(store, stored_scan(store, sample_id="B")["id"]).sign()
    stored_scan(store)
    set_clock(monkeypatch, "1990-01-01T00:00:00.000Z", False)
    desk(store, stored_scan(store, sample_id="C")["id"]).sign()
    assert store.prune(None, 30) == 0
    monkeypatch.setattr(store_module, "clock_is_synchronised", lambda: True)
    store.prune(None, 30)
    assert sequences(store) == [1, 3, 4]


@pytest.mark.parametrize(
    ("erythroblasts", "includes", "wbc"), [(25, True, 8.0), (25, False, 10.0), (4, True, 10.0)]
)
def test_the_concentration_is_corrected_once_and_from_five_erythroblasts(erythroblasts, includes, wbc):
    tally = differential(["neutrophil"] * 75 + ["lymphocyte"] * 25 + ["erythroblast"] * erythroblasts)
    absolute = absolute_counts(tally, 10.0, includes)
    assert absolute["wbc_10e9_per_l"] == wbc
    assert absolute["counts_10e9_per_l"]["neutrophil"] == 0.75 * wbc


@given(st.lists(st.sampled_from(["neutrophil", "blast", "smudge", "erythroblast"])), st.floats(0.1, 1000))
def test_absolute_counts_add_up_to_the_concentration(labels, wbc):
    tally = differential(labels)
    absolute = absolute_counts(tally, wbc, True)
    if tally["total"]:
        assert sum(absolute["counts_10e9_per_l"].values()) == pytest.approx(
            absolute["wbc_10e9_per_l"], abs=0.002
        )
    else:
        assert absolute is None
