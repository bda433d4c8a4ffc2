"""Red cells and platelets against their targets, and the room and time that keeping the film takes.

`python benchmarks/film.py` needs $LEUKOSCOPE_DATA. No threshold was tuned on a picture that it scores.
"""

import dataclasses
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median
from xml.etree import ElementTree

import cv2
import numpy as np
from public_data import BCCD_UM_PER_PX, BCISC_UM_PER_PX, bccd_fields, data_folder, holds
from scan_calibrated import calibrated

from leukoscope.analysis.analysers import analysers_for
from leukoscope.analysis.film import measure_film as measure_with
from leukoscope.config.scan import ScanSettings
from leukoscope.domain.request import ScanRequest
from leukoscope.images import images_in, read_image
from leukoscope.model.classifier import load_model
from leukoscope.run import Listener, Sampling, run
from leukoscope.scan.cancel import Cancel
from leukoscope.scan.loop import Scan
from leukoscope.simulator.clock import PI_5_CPU_FACTOR, VirtualClock
from leukoscope.simulator.film_truth import drawn_film
from leukoscope.simulator.rigs import RIGS
from leukoscope.simulator.smear import Smear
from leukoscope.simulator.virtual import VirtualMicroscope
from leukoscope.store.recording import StoredRecord
from leukoscope.store.scans import Store
from scan import row, share_row

MODEL = load_model()
measure_film = partial(measure_with, model=MODEL)

# No public set here marks every red cell. These are model-labelled: a model counted them by eye, in monolayer
# fields, before it saw the analyser's marks. Each is the red cells and platelets centred in the top left window.
COUNTED = {
    "Chula": ("chula/empty_test", 0.19, (400, 300), {"173": (51, 8), "366": (41, 0), "545": (51, 3), "714": (31, 1)}),
    "BCISC": (
        "bcisc/images", BCISC_UM_PER_PX, (400, 300), {"eosi_2-4": (42, 3), "lymp_4-3": (44, 2), "mono_6-2": (56, 3)},
    ),
    "BCCD": (
        "bccd/images", BCCD_UM_PER_PX, (640, 480),
        {"BloodImage_00175": (15, 0), "BloodImage_00275": (34, 2), "BloodImage_00375": (24, 2)},
    ),
}  # fmt: skip


def count_row(name, counted, true, within):
    error = counted / true - 1
    return row(name, f"within {within:.0%}", f"{error:+.1%} ({counted} for {true})", abs(error) <= within)


def shown(measure, figure):
    print(f"| {measure} | none | {figure} | |", flush=True)


def drawn_rows():
    for layers in (0.4, 0.9, 1.4):
        films = [drawn_film(seed, layers, defocus_um=(seed - 11) * 0.7) for seed in (10, 11, 12)]
        marks = [measure_film(film.image, film.um_per_px) for film in films]
        counted, true = (sum(len(each.red_cells) for each in side) for side in (marks, films))
        yield count_row(f"Red cells, drawn, {layers} layers", counted, true, 0.05)
        counted, true = (sum(len(each.platelets) for each in side) for side in (marks, films))
        shown(f"Platelets, drawn, {layers} layers", f"{counted} for {true}")


def counted_rows(data):
    for name, (folder, um_per_px, window, truth) in COUNTED.items():
        marks = [measure_film(read_image(data / f"fields/{folder}/{stem}.jpg"), um_per_px) for stem in truth]
        red_cells = sum((each.red_cells < window).all(axis=1).sum() for each in marks)
        platelets = sum((each.platelets < window).all(axis=1).sum() for each in marks)
        true_red_cells, true_platelets = np.sum(list(truth.values()), axis=0)
        yield count_row(f"Red cells, {name}, model-labelled", red_cells, true_red_cells, 0.10)
        shown(f"Platelets, {name}, model-labelled", f"{platelets} for {true_platelets}")


def platelet_rows(data):
    found = boxed = marked = clumps = 0
    for field in (field for field in bccd_fields(data) if not field.tuning):
        boxes = [
            [float(item.findtext(f"bndbox/{corner}")) for corner in ("xmin", "ymin", "xmax", "ymax")]
            for item in ElementTree.parse(data / "fields/bccd/boxes" / f"{field.path.stem}.xml").iter(
                "object"
            )
            if item.findtext("name") == "Platelets"
        ]
        marks = measure_film(read_image(field.path), BCCD_UM_PER_PX)
        places = marks.platelets.tolist() if marks else []
        boxed, marked = boxed + len(boxes), marked + len(places)
        clumps += bool(marks and len(marks.platelet_clumps))
        for box in boxes:
            if place := next((place for place in places if holds(box, *place)), None):
                places.remove(place)
                found += 1
    yield share_row("BCCD's boxed platelets found", 0.85, found, boxed)
    shown("Marks that lie in a box (precision)", f"{found / marked:.1%} ({found}/{marked})")
    shown("BCCD fields with a clump noted", clumps)
    pictures = [read_image(path) for path in images_in(data / "cells/pbc/test/platelet")]
    found = sum(
        bool(marks and (np.hypot(*(marks.platelets - len(picture) / 2).T) < 35).any())
        for picture in pictures
        for marks in [measure_film(picture, 0.1)]
    )
    shown("PBC's large platelets found", f"{found / len(pictures):.1%} ({found}/{len(pictures)})")


class _WithoutTheFilm(StoredRecord):
    on_measured = Listener.on_measured


def stored_scan(rig, seed, cells, with_film=True):
    """Simulated seconds, and MB by which the store grew."""
    analysers = [each for each in analysers_for(MODEL) if with_film or not isinstance(each, Sampling)]
    scope = VirtualMicroscope(rig, Smear(seed), seed, VirtualClock(PI_5_CPU_FACTOR))
    scan = Scan(calibrated(scope), ScanSettings(target_cells=cells, max_time_s=7200), Cancel())
    with tempfile.TemporaryDirectory() as folder:
        with Store(Path(folder)) as store:
            record = (StoredRecord if with_film else _WithoutTheFilm)(store, ScanRequest(), MODEL.identity)
            result = run(scan, analysers, record)
        print(result["status"], result["total"], result["scan"], result.get("film"), file=sys.stderr)
        return result["scan"]["elapsed_s"], sum(file.stat().st_size for file in Path(folder).iterdir()) / 1e6


def slide_rows():
    for name in ("leadscrew", "flexure"):
        rig = RIGS[name]
        pairs = [
            [stored_scan(rig, seed, 100, with_film=each)[0] for each in (True, False)] for seed in (0, 1)
        ]
        kept, bare = (median(side) for side in zip(*pairs, strict=True))
        figure = f"{kept:.1f} s against {bare:.1f} s without the film"
        yield row(f"`{name}`: 100 cells, simulated", "no longer", figure, kept <= bare)
    for rig in (RIGS["leadscrew"], dataclasses.replace(RIGS["leadscrew"], um_per_px=0.105)):
        size_mb = stored_scan(rig, 0, 200)[1]
        yield row(f"200 cells at {rig.um_per_px} µm/px", "≤ 25 MB", f"{size_mb:.1f} MB", size_mb <= 25)


if __name__ == "__main__":
    cv2.setNumThreads(1)
    print("| Measure | Target | Measured | |\n|---|---|---|---|")
    data = data_folder()
    sys.exit(not all([*drawn_rows(), *counted_rows(data), *platelet_rows(data), *slide_rows()]))
