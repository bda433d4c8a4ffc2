"""Run by the code of release 0.1.0, in an empty folder: store one of everything, and note what it says of each.

The names imported here are that release's, so this file does not follow the product.
"""

import contextlib
import io
import json
from pathlib import Path

import cv2
from leukoscope.results.cell import Cell
from leukoscope.results.request import ScanRequest
from leukoscope.results.store import PlacedCell
from leukoscope.review.accounts import Accounts
from leukoscope.review.desk import Desk
from leukoscope.service.recording import open_store

import leukoscope
from leukoscope.cli.main import main
from leukoscope.config.file import load_config
from leukoscope.instrument.calibration import load_calibration
from leukoscope.reports.formats import report_text
from leukoscope.review.record import read_review
from leukoscope.simulator.patches import drawn_patches
from leukoscope_trainer.cli.main import main as train

RIG = """version = 1
state_dir = "state"
camera.driver = "simulated"
stage.driver = "simulated"
simulator = { rig = "small", white_cells_per_mm2 = 400 }
scan.target_cells = 3
store.min_free_mb = 1
web.port = 0
report.laboratory = "North Wing"
mqtt = { host = "127.0.0.1", port = 1883, device = "bench" }
"""
MODEL = {"id": "first", "recipe": "default"}
LABELS = ("basophil", "lymphocyte", "neutrophil")


def printed(command, *words):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert command([*words, "--json"]) == 0
    return out.getvalue()


def review_of(store, scan):
    with store.database.reading() as sql:
        return read_review(sql, scan)


def desk(store, scan):
    return Desk(store, scan, review_of(store, scan).version, "Zoë")


def slide(store, labels, patch, **request):
    scan = store.begin(ScanRequest(**request), MODEL)
    for number, label in enumerate(labels):
        cell = Cell("field.png", number, 2.0, label, label, 0.9, "blast", patch=None if number else patch)
        store.add_cell(scan, PlacedCell(cell))
    return scan


def make_store(config, patch):
    scanned = json.loads(printed(main, "scan", "--config", "rig.toml", "--loaded", "--sample-id", "S-1"))[
        "id"
    ]
    with open_store(config) as store:
        Accounts(store.database).put("Zoë", "a long password")
        # Later releases round, range and mark these figures otherwise.
        labels = ["neutrophil"] * 81 + ["lymphocyte"] * 10 + ["monocyte"] * 8 + ["erythroblast"]
        signed = slide(store, labels, patch, sample_id="S-2", wbc_10e9_per_l=4.5)
        store.finish(signed, "complete")
        desk(store, signed).sign()
        desk(store, signed).label({min(store.cells(signed)): "blast"})
        desk(store, signed).comment("One blast")
        desk(store, signed).sign()
        edited = slide(store, ["monocyte", "lymphocyte"], patch)
        store.finish(edited, "incomplete", "cancelled")
        desk(store, edited).label({min(store.cells(edited)): "eosinophil"})
        running = slide(store, ["blast"], patch, sample_id="S-4")
        reviews = {scan: review_of(store, scan) for scan in (scanned, signed, edited)}
        with store.database.reading() as sql:
            queued = [
                json.loads(row[0]) for row in sql.execute("SELECT document FROM outbox ORDER BY number")
            ]
        return {
            "running": running,
            "queued": queued,
            "standing": {scan: review.document for scan, review in reviews.items()},
            "issued": {
                f"{scan}/report.{{}}?revision={number}": {
                    ending: report_text(ending, review.revision(number), [], config.report)
                    for ending in ("json", "csv")
                }
                for scan, review in reviews.items()
                for number in range(len(review.issued))
            },
            "pictures": {
                f"{scan}/cells/{cell}.png": png.hex()
                for scan in reviews
                for cell in store.cells(scan)
                if (png := store.patch_png(cell))
            },
        }


def make_models(patches):
    for number, (label, patch) in enumerate(patches):
        for folder, gains in (("cells", 1), ("site", (0.9, 1, 0.8))):
            Path(folder, label).mkdir(parents=True, exist_ok=True)
            cv2.imwrite(f"{folder}/{label}/{number}.png", (patch * gains).astype("uint8"))
    scale = ("--um-per-px", "0.2")
    printed(train, "fit", "cells", "--out", "fitted.lkm", *scale)
    printed(train, "adapt", "site", "--out", "adapted.lkm", *scale)
    return {
        name: printed(main, "classify", "site", "--model", name, *scale)
        for name in ("fitted.lkm", "adapted.lkm")
    }


if __name__ == "__main__":
    Path("rig.toml").write_text(RIG)
    config = load_config(Path("rig.toml"))
    patches = [(label, patch) for label, patch in drawn_patches(8, seed=1) if label in LABELS]
    printed(main, "calibrate", "--config", "rig.toml")
    calibration = load_calibration(config)
    said = {
        "source": leukoscope.__file__,
        "calibration": {**calibration.model_dump(mode="json"), "exposure": calibration.exposure._asdict()},
        "calls": make_models(patches),
        **make_store(config, patches[0][1]),
    }
    Path("said.json").write_text(json.dumps(said))
