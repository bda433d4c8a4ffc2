import hashlib
import json
import os
import random
import sqlite3
import subprocess
import sys
import time
import zipfile
from contextlib import closing

import numpy as np
import pytest

from brokers import Mosquitto, wait_until
from devices import Client, device, rig_file
from leukoscope.cli.main import main
from leukoscope.config.file import load_config
from leukoscope.domain.cell import Cell
from leukoscope.domain.request import ScanRequest
from leukoscope.instrument.calibration.file import load_calibration
from leukoscope.model.classifier import SHIPPED_MODEL
from leukoscope.service.deploy.models import InstalledModels
from leukoscope.service.lis.standing import send_again
from leukoscope.service.mqtt.embedded_broker import free_port
from leukoscope.store.accounts import Accounts
from leukoscope.store.outbox import LIS, MQTT
from leukoscope.store.scans import PlacedCell, Store
from listeners import Listener
from pages import desk, stored_slide

CELLS = ["neutrophil", "lymphocyte"]
MODEL = "models/" + "0" * 64 + ".lkm"


def run(command, file, rig, *more):
    return main([command, str(file), "--config", str(rig), *more])


def state(rig):
    return rig.parent / "bench-state"


def rows(rig):
    """A digest of each table, apart from SQLite's counters."""
    with closing(sqlite3.connect(state(rig) / "results.sqlite3")) as sql:
        digests = {}
        for (table,) in sql.execute(
            "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
        ):
            digest = hashlib.sha256()
            for row in sql.execute(f"SELECT * FROM {table}"):
                digest.update(repr(row).encode())
            digests[table] = digest.hexdigest()
    return digests


def files(folder):
    """All but the store and the lock."""
    found = (path for path in folder.rglob("*") if path.is_file())
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in found
        if not path.name.startswith(("results.", "scanner."))
    }


@pytest.fixture
def old(tmp_path):
    """The rig file of a device with one of everything. Its broker is only ever named."""
    (folder := tmp_path / "old").mkdir()
    mqtt = {"host": "127.0.0.1", "device": "bench", "username": "bench", "ca_file": "tls/ca.crt"}
    rig = rig_file(folder, mqtt=mqtt)
    with Store(state(rig)) as store:
        Accounts(store.database).put("Reviewer A", "a long password")
        desk(store, stored_slide(store, CELLS)[0]).sign()
    kept = ("calibration-40x.json", "z-direction.json", "models/choice.json", MODEL)
    for name in ("mqtt-password", "tls/ca.crt", *(f"bench-state/{name}" for name in kept)):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(f"the old {name}")
    return rig


@pytest.fixture
def new(tmp_path):
    (tmp_path / "new").mkdir()
    return tmp_path / "new/bench.toml"


@pytest.fixture
def backup(old, tmp_path):
    assert run("backup", tmp_path / "backup.zip", old) == 0
    return tmp_path / "backup.zip"


def test_a_bare_card_gets_every_row_and_file_and_only_its_owner_can_read_them(old, backup, new):
    assert run("restore", backup, new) == 0
    assert (rows(new), files(new.parent)) == (rows(old), files(old.parent))
    for path in (backup, new.with_name("mqtt-password"), state(new), state(new) / "results.sqlite3"):
        assert path.stat().st_mode & 0o077 == 0


def test_a_restored_device_scans_with_its_calibration_and_its_deployed_model(tmp_path, new):
    rig = rig_file(tmp_path)
    assert main(["calibrate", "--config", str(rig), "--json"]) == 0
    InstalledModels(state(rig), None).install(SHIPPED_MODEL.read_bytes())
    assert main(["scan", "--config", str(rig), "--loaded"]) == 0
    assert (run("backup", tmp_path / "b.zip", rig), run("restore", tmp_path / "b.zip", new)) == (0, 0)
    assert files(state(rig)).keys() - files(state(new)).keys() <= {"origin.json"}
    assert load_calibration(load_config(new)) == load_calibration(load_config(rig))
    assert main(["scan", "--config", str(new), "--loaded"]) == 0
    InstalledModels(state(new), None).roll_back()


def test_a_fresh_install_keeps_its_rig_file_unless_asked(old, backup, new, capsys):
    profile = rig_file(new.parent).read_bytes()
    new.with_name("mqtt-password").touch()
    Store(state(new)).database.close()
    assert run("restore", backup, new) == 0
    assert "stays in use" in capsys.readouterr().out
    assert (new.read_bytes(), new.with_suffix(".from-backup.toml").read_bytes()) == (
        profile,
        old.read_bytes(),
    )
    assert rows(new) == rows(old)
    assert run("restore", backup, new, "--replace") == 0
    assert new.read_bytes() == old.read_bytes()
    assert [path.read_bytes() for path in state(new).glob("replaced-*/bench.toml")] == [profile]


@pytest.mark.parametrize(
    "own", ["a scan", "an account", "a damaged store", "z-direction.json", "../mqtt-password"]
)
def test_nothing_is_overwritten_unasked_and_what_is_replaced_is_kept(old, backup, new, capsys, own):
    with Store(state(new)) as store:
        if own == "a scan":
            stored_slide(store, CELLS)
        elif own == "an account":
            Accounts(store.database).put("Reviewer B", "a long password")
    path = state(new) / ("results.sqlite3" if " " in own else own)
    if own not in ("a scan", "an account"):
        path.write_text("its own")
    before = path.read_bytes(), files(new.parent)
    assert run("restore", backup, new) == 1
    assert "--replace" in capsys.readouterr().err
    assert (path.read_bytes(), files(new.parent)) == before
    assert run("restore", backup, new, "--replace") == 0
    assert rows(new) == rows(old)
    assert [kept.read_bytes() for kept in state(new).glob(f"replaced-*/{path.name}")] == [before[0]]


def test_a_changed_byte_or_a_cut_is_refused_or_changes_nothing_that_is_restored(
    old, backup, tmp_path, capsys
):
    whole, rng, refused = backup.read_bytes(), random.Random(1), 0
    places = [*rng.sample(range(len(whole)), 10), *rng.sample(range(len(whole) - 900, len(whole)), 40)]
    damaged = [whole[:at] + bytes([whole[at] ^ 1 << rng.randrange(8)]) + whole[at + 1 :] for at in places]
    for number, content in enumerate([*damaged, whole[:-30], whole[: len(whole) // 2], b"", b"text"]):
        backup.write_bytes(content)
        rig = tmp_path / str(number) / "bench.toml"
        if run("restore", backup, rig):
            refused += 1
            assert not rig.parent.exists()
            assert "backup.zip" in capsys.readouterr().err
        else:
            assert (rows(rig), files(rig.parent)) == (rows(old), files(old.parent))
    assert refused >= 14


def repacked(backup, changes, *, resealed):
    with zipfile.ZipFile(backup) as archive:
        members = {name: archive.read(name) for name in archive.namelist()} | changes
    members = {name: content for name, content in members.items() if content is not None}
    if resealed:
        del members["SHA256SUMS"]
        sums = (f"{hashlib.sha256(content).hexdigest()}  {name}\n" for name, content in members.items())
        members["SHA256SUMS"] = "".join(sums)
    with zipfile.ZipFile(backup, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    ("changes", "resealed", "complaint"),
    [
        ({"state/z-direction.json": b"edited"}, False, "is not as it was saved"),
        ({"state/z-direction.json": None}, False, "it lacks"),
        ({"leukoscope-backup.json": b'{"version": 2}'}, True, "later format"),
        ({"state/models/../../x.lkm": b"x"}, True, "cannot place"),
        ({"state/results.sqlite3": b"no database"}, True, "damaged"),
    ],
)
def test_a_backup_that_was_edited_is_refused(backup, new, capsys, changes, resealed, complaint):
    repacked(backup, changes, resealed=resealed)
    assert run("restore", backup, new) == 1
    assert complaint in capsys.readouterr().err
    assert not files(new.parent)


def test_a_clock_that_is_behind_the_backup_is_refused(backup, new, capsys):
    header = json.dumps({"release": "0.2.0", "made_utc": "2099-01-01T00:00:00Z"}).encode()
    repacked(backup, {"leukoscope-backup.json": header}, resealed=True)
    assert run("restore", backup, new) == 1
    assert "clock" in capsys.readouterr().err


def test_a_file_that_the_rig_file_names_elsewhere_is_handed_over_and_not_written_there(
    old, new, tmp_path, capsys
):
    (elsewhere := tmp_path / "site.lkm").write_text("a model")
    old.write_text(f'model = "{elsewhere}"\n{old.read_text()}')
    assert run("backup", tmp_path / "b.zip", old) == 0
    elsewhere.unlink()
    assert run("restore", tmp_path / "b.zip", new) == 0
    assert f"Move {new.with_name('model.from-backup')} to {elsewhere}" in capsys.readouterr().out
    assert (new.with_name("model.from-backup").read_text(), elsewhere.exists()) == ("a model", False)


def test_a_backup_replaces_only_a_backup_and_never_with_a_damaged_store(old, backup, capsys):
    assert (run("backup", backup, old), run("backup", old, old)) == (0, 1)
    good = backup.read_bytes()
    (state(old) / "results.sqlite3").write_bytes(b"")
    assert run("backup", backup, old) == 1
    assert "damaged" in capsys.readouterr().err
    assert backup.read_bytes() == good
    assert not list(backup.parent.glob(".*"))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_root_restores_for_the_owner_of_the_state_folder(backup, new):
    state(new).mkdir()
    os.chown(state(new), 4321, 4321)
    assert run("restore", backup, new) == 0
    assert {path.stat().st_uid for path in (new, *state(new).rglob("*"))} == {4321}


def test_a_restored_card_repeats_neither_a_result_nor_a_number_of_the_old_card(tmp_path, new, capsys):
    """The backup is taken in mid-scan with a result waiting; the old card then sends both, and scans on."""
    lis = {"host": "127.0.0.1", "port": free_port(), "retry_s": 0.05}
    mosquitto, backup = Mosquitto(tmp_path), tmp_path / "b.zip"
    rig = rig_file(tmp_path, mosquitto, lis=lis, simulator={"real_time": True})
    with device(rig) as service:
        store = service.controller.store
        desk(store, stored_slide(store, CELLS)[0]).sign()
        running = service.controller.start(ScanRequest(target=5000))
        wait_until(lambda: store.cells(running))
        assert (run("backup", backup, rig), run("restore", backup, rig, "--replace")) == (0, 1)
        assert "another Leukoscope" in capsys.readouterr().err
        assert service.controller.status().state == "scanning"
        service.controller.cancel()
        used = {1, 2, store.document(stored_slide(store, CELLS)[0])["sequence"]}

    with mosquitto, Listener(port=lis["port"]) as listener, Client(mosquitto.broker) as client:
        for _card in range(2):
            assert run("restore", backup, new, "--replace") == 0
            assert "after_sequence 0" in capsys.readouterr().out
            with device(new) as service:
                store = service.controller.store
                assert store.document(running)["status"] == "incomplete"
                heard, scan = len(client.heard("result")), stored_slide(store, CELLS)[0]
                sequence = client.result(scan)["sequence"]
                assert sequence > max(used)
                used.add(sequence)
                assert (len(client.heard("result")) - heard, listener.heard) == (1, [])
                assert (store.outbox(LIS).held(), store.outbox(MQTT).held()) == (1, 1)
            for file in state(new).glob("results.*"):
                file.unlink()
            time.sleep(1)
        run("restore", backup, new)
        with device(new) as service:
            store = service.controller.store
            send_again(store, 1)
            client.wait_online()
            client.ask("resend", limit=1)
            wait_until(lambda: listener.heard and not store.outbox(MQTT).held())
    assert [heard.status for heard in listener.heard] == ["F"]


def peak_mb(*words):
    """Linux's own figure for the new program. `ru_maxrss` would include this process, from before the exec."""
    script = (
        "import sys; from leukoscope.cli.main import main; status = main(sys.argv[1:]);"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]); sys.exit(status)"
    )
    return int(subprocess.check_output([sys.executable, "-c", script, *map(str, words)]).split()[-1]) / 1000


@pytest.mark.acceptance
def test_a_thousand_slides_survive_unchanged_in_the_memory_that_ten_take(tmp_path):
    """Each has 100 cells whose pictures are noise, and every other one is corrected and signed."""
    rng, rig, peaks, made = np.random.default_rng(0), rig_file(tmp_path), [], 0
    for slides in (10, 1000):
        with Store(state(rig)) as store:
            for number in range(made, slides):
                scan = store.begin(ScanRequest(sample_id=f"S-{number}"), {"id": "m", "recipe": "default"})
                for patch in rng.integers(0, 256, (100, 64, 64, 3), np.uint8):
                    label = CELLS[patch[0, 0, 0] % 2]
                    store.add_cell(
                        scan, PlacedCell(Cell(0, 1.0, 2.0, label, label, 0.9, "blast", patch=patch))
                    )
                store.finish(scan, "complete")
                if number % 2:
                    desk(store, scan).label({min(store.cells(scan)): "monocyte"})
                    desk(store, scan).sign()
        made, backup, new = slides, tmp_path / "backup.zip", tmp_path / f"{slides}/bench.toml"
        peaks.append(
            [peak_mb("backup", backup, "--config", rig), peak_mb("restore", backup, "--config", new)]
        )
        assert rows(new) == rows(rig)
    print(
        f"{backup.stat().st_size / 1e6:.0f} MB; peak MB of backup and restore, 10 and 1,000 slides: {peaks}"
    )
    assert np.all(np.subtract(peaks[1], peaks[0]) < 20)
