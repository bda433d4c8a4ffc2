"""A store that has lost data is never taken for a sound one, or for a new one."""

import multiprocessing
import sqlite3
import threading

import pytest

from brokers import wait_until
from devices import device, rig_file, stored_scan
from leukoscope.cli.main import main
from leukoscope.config.file import load_config
from leukoscope.domain.request import ScanRequest
from leukoscope.store import database, recording
from leukoscope.store.database import StoreError
from leukoscope.store.integrity import check_store
from leukoscope.store.scans import FILE_NAME, Store
from pages import stored_slide

PAGE_BYTES = 4096


def zero_pages(path, first, count):
    with path.open("r+b") as file:
        file.seek(first * PAGE_BYTES)
        file.write(bytes(count * PAGE_BYTES))


def zero_the_end_of_a_picture(path):
    pages = path.read_bytes()
    ends = (
        page
        for page in range(60, len(pages) // PAGE_BYTES)
        if b"IEND" in pages[page * PAGE_BYTES :][:PAGE_BYTES]
    )
    zero_pages(path, next(page for page in ends if pages[page * PAGE_BYTES :][:4] == bytes(4)), 1)


def replace_with_a_blank_database(path):
    path.unlink()
    sql = sqlite3.connect(path)
    sql.execute("VACUUM")
    sql.close()


DAMAGE = {
    "emptied": lambda path: path.write_bytes(b""),
    "gone": lambda path: path.unlink(),
    "blank": replace_with_a_blank_database,
    "cut short": lambda path: path.write_bytes(path.read_bytes()[: 50 * PAGE_BYTES]),
    "header zeroed": lambda path: zero_pages(path, 0, 1),
    "60 pages zeroed": lambda path: zero_pages(path, 60, 60),
    "a picture's end zeroed": zero_the_end_of_a_picture,
}


@pytest.fixture
def rig(tmp_path):
    rig = rig_file(tmp_path)
    with Store(load_config(rig).state_dir) as store:
        stored_slide(store, ["neutrophil"] * 20)
    return rig


@pytest.fixture
def path(rig):
    return load_config(rig).state_dir / FILE_NAME


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_store_stops_the_service_and_scans_and_is_left_as_it_is(rig, path, damage, capsys):
    assert "intact" in check_store(path.parent)
    DAMAGE[damage](path)
    left = path.exists() and path.read_bytes()
    with pytest.raises(StoreError, match="store is damaged"):
        check_store(path.parent)
    with pytest.raises(StoreError, match="store is damaged"), device(rig):
        pass
    assert main(["scan", "--config", str(rig), "--loaded"]) == 1
    assert "restore it from a backup" in capsys.readouterr().err
    assert (path.exists() and path.read_bytes()) == left


@pytest.mark.parametrize("damage", ["emptied", "gone"])
def test_no_command_makes_a_lost_store_anew_until_a_person_clears_it_away(
    rig, path, damage, capsys, tmp_path
):
    DAMAGE[damage](path)
    for command in (["users", "list"], ["export", str(tmp_path / "cells")]):
        assert main([*command, "--config", str(rig)]) == 1
        assert "moving every file results.* out" in capsys.readouterr().err
    for file in path.parent.glob("results.*"):
        file.unlink()
    assert check_store(path.parent) == "no store yet"
    assert main(["users", "list", "--config", str(rig)]) == 0


def test_damage_that_a_long_check_finds_after_the_start_is_a_fault(rig, path, monkeypatch):
    started, check = threading.Event(), database._refuse_damage
    monkeypatch.setattr(recording, "_CHECK_PATIENCE_S", 0)
    monkeypatch.setattr(database, "_refuse_damage", lambda *on: started.wait(60) and check(*on))
    zero_pages(path, 60, 60)
    with device(rig) as service:
        assert service.controller.status().state == "idle"
        started.set()
        wait_until(lambda: "damaged" in (service.controller.status().problem or ""))
        with pytest.raises(StoreError, match="damaged"):
            service.controller.start(ScanRequest())


def open_and_scan(folder, together):
    together.wait()
    with Store(folder) as store:
        stored_scan(store)


def test_processes_that_open_a_new_store_at_once_all_succeed(tmp_path):
    context = multiprocessing.get_context("fork")
    for attempt in range(30):
        folder, together = tmp_path / str(attempt), context.Barrier(3)
        processes = [context.Process(target=open_and_scan, args=(folder, together)) for _ in range(3)]
        for process in processes:
            process.start()
        for process in processes:
            process.join()
        assert [process.exitcode for process in processes] == [0, 0, 0]
        with Store(folder) as store:
            assert stored_scan(store)["sequence"] == 4


def test_a_power_cut_while_the_store_is_first_made_is_no_damage(tmp_path):
    (tmp_path / f".{FILE_NAME}.draft").write_bytes(b"SQLite for")
    with Store(tmp_path) as store:
        assert stored_scan(store)["sequence"] == 1
