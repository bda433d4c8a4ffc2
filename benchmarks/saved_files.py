"""`count` on overlapping photographs, a video and a whole-slide file whose cells are known.

The white cells and their nearest red cells are real, from PBC's test half; the red cells between them are drawn.
The material is made once, in about four minutes, and kept in the folder given.
"""

import argparse
import json
import os
import pickle
import re
import subprocess
import sys
import tarfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import composed
import cv2
import numpy as np
from public_data import BCCD_UM_PER_PX, BCISC_UM_PER_PX, bccd_fields, bcisc_fields, data_folder

from leukoscope.analysis.analysers import analysers_for
from leukoscope.images import read_image
from leukoscope.model.classifier import load_model
from leukoscope.run import Listener, MemoryRecord, run
from leukoscope.simulator.real import RealCells
from leukoscope.simulator.smear import Smear
from leukoscope.sources.files import saved_files
from leukoscope.vision.locate import locate_cells
from leukoscope.vision.overlap import SameCells
from leukoscope.vision.patch import cut_patch
from leukoscope.vision.surroundings import surroundings

ROOT = Path(__file__).parents[1]
MIX = {"neutrophil": 55, "lymphocyte": 30, "monocyte": 8, "eosinophil": 5, "basophil": 2}
FIRST_RELEASE = "d1c0e6e"


class Counted(NamedTuple):
    result: dict
    wall_s: float
    cpu_s: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.wall_s:.1f} s ({self.cpu_s:.1f} s of CPU), {self.peak_mb:.0f} MB"


# A child's peak memory starts from its parent's, so the child reads its own.
_COUNT = """
import sys
from leukoscope.cli.main import main
main(["count", *sys.argv[1:], "--json"])
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def count(*words: object, code: Path = ROOT) -> Counted:
    started_s, before = time.perf_counter(), os.times()
    environment = {**os.environ, "PYTHONPATH": str(code / "edge")}
    done = subprocess.run(
        [sys.executable, "-c", _COUNT, *map(str, words)], capture_output=True, env=environment
    )
    assert not done.returncode, done.stderr
    result, peak_kb = done.stdout.splitlines()
    cpu_s = sum(os.times()[2:4]) - sum(before[2:4])
    return Counted(json.loads(result), time.perf_counter() - started_s, cpu_s, int(peak_kb) / 1000)


def made(folder: Path, make: Callable[[], object]):
    """What `make` returned when it filled the folder."""
    if not (truth := folder.with_suffix(".truth")).exists():
        folder.mkdir(parents=True, exist_ok=True)
        truth.write_bytes(pickle.dumps(make()))
    return pickle.loads(truth.read_bytes())


def smear(seed: int, per_mm2: float, thickness: float = 0.85) -> Smear:
    return Smear(seed, per_mm2, MIX, RealCells([data_folder() / "cells/pbc/test"]), thickness)


def verdict(due: int, found: int, twice: int) -> str:
    return f"{found} of {due} found ({found / due:.1%}), {twice} counted twice ({twice / due:.1%})"


def tiles(material: Path) -> None:
    """Fields of 200 × 160 µm."""
    cases = [(0, 0, 0), (0.05, 0, 0), (0.2, 0, 0.4), (0.5, 0, 0.4), (0.8, 0, 0.4), (0.35, 180, 0)]
    for seed, (overlap, degrees, blur_um) in enumerate(cases, 10):
        folder = material / f"tiles-{seed}"

        def make(seed=seed, overlap=overlap, degrees=degrees, blur_um=blur_um, folder=folder):
            size_px = (2400, 1920) if overlap > 0.6 else (4000, 3200)
            sheet = composed.sheet_of(smear(seed, 330), size_px, 0.25, unique=True)
            rng = np.random.default_rng(seed)
            return sheet.cells_px, composed.write_tiles(
                folder, sheet, (800, 640), overlap, rng, degrees, blur_um
            )

        truth_px, matrices = made(folder, make)
        cells = count(folder).result["cells"]
        found = [matrices[cell["field"]] @ (cell["x_px"], cell["y_px"], 1) for cell in cells]
        within = [np.linalg.inv(np.vstack([each, (0, 0, 1)]))[:2] for each in matrices.values()]
        places = np.array([truth_px @ each[:, :2].T + each[:, 2] for each in within])
        due = ((places >= 0) & (places < (800, 640))).all(axis=2).any(axis=0)
        how = ", at any angle" if degrees else ", focus varied" if blur_um else ""
        print(
            f"{len(matrices)} tiles, {overlap:.0%} overlap{how}: {verdict(*composed.marks(truth_px, found, 0.25, due))}"
        )


def real_tiles(material: Path) -> None:
    """Wholly real pictures: each of BCISC's untouched fields, cut into four or more that overlap by half."""
    folder, rng = material / "real", np.random.default_rng(0)
    fields = [field for field in bcisc_fields(data_folder()) if not field.tuning][::2]

    def make():
        sheets = (composed.Sheet(read_image(field.path), np.empty(0), BCISC_UM_PER_PX) for field in fields)
        return [
            composed.write_tiles(folder / str(n), sheet, (512, 384), 0.5, rng)
            for n, sheet in enumerate(sheets)
        ]

    matrices = made(folder, make)
    cells = count(*folder.iterdir(), "--um-per-px", BCISC_UM_PER_PX).result["cells"]
    totals = np.zeros(3, int)
    for field, own in zip(fields, matrices, strict=True):
        found = [own[c["field"]] @ (c["x_px"], c["y_px"], 1) for c in cells if c["field"] in own]
        totals += composed.marks(np.reshape(field.boxes, (-1, 2, 2)).mean(axis=1), found, BCISC_UM_PER_PX)
    print(f"BCISC cut into {sum(map(len, matrices))} tiles: {verdict(*totals)}")


def merges(material: Path) -> None:
    """Neither set says which fields overlap, so the pairs are drawn side by side, to be looked at."""
    for name, fields, um_per_px in (
        ("BCISC", bcisc_fields(data_folder()), BCISC_UM_PER_PX),
        ("BCCD", bccd_fields(data_folder()), BCCD_UM_PER_PX),
    ):
        same, sightings, by_cell = SameCells(), [], defaultdict(list)
        for field in fields:
            locations = locate_cells(image := read_image(field.path), um_per_px)
            same.add_picture(surroundings(image, um_per_px, locations))
            sightings += [(field.path, at) for at in locations]
        for number, sighting in enumerate(sightings):
            by_cell[same.cell(number)].append(sighting)
        merged = [views for views in by_cell.values() if len(views) > 1]
        pairs = [
            np.vstack(
                [cut_patch(read_image(path), at.x_px, at.y_px, um_per_px) for path, at in (views[0], other)]
            )
            for views in merged
            for other in views[1:]
        ]
        cv2.imwrite(str(material / f"{name}.png"), np.hstack(pairs))
        print(f"{name}: {len(sightings)} sightings, {len(pairs)} merged; see {material / name}.png")


def video(material: Path) -> None:
    folder, size_px, um_per_px = material / "video", (1920, 1080), 0.25

    def make():
        sheet = composed.sheet_of(smear(1, 120), (6800, 5000), um_per_px)
        hand = composed.hand_path(sheet, size_px, 1800, np.random.default_rng(1))
        composed.write_video(folder / "slide.mp4", sheet, size_px, hand)
        return sheet.cells_px, composed.shown_sharp(sheet, size_px, hand), hand

    truth_px, due, hand = made(folder, make)
    counted = count(folder / "slide.mp4")
    found = [
        hand[round(30 * float(cell["field"].split()[-2])), :2] + (cell["x_px"], cell["y_px"])
        for cell in counted.result["cells"]
    ]
    print(f"60 s of 1080p video: {verdict(*composed.marks(truth_px, found, um_per_px, due))}; {counted}")


def slide(material: Path) -> None:
    folder, period_px, um_per_px = material / "slide", 6144, 0.25

    def make():
        sheet = composed.sheet_of(smear(2, 30), (period_px, period_px), um_per_px)
        thick = composed.sheet_of(smear(3, 30, thickness=3), (1024, 1024), um_per_px).image
        composed.write_slide(folder / "slide.svs", sheet, thick, 196)
        return sheet.cells_px

    def corner_of(name: str) -> np.ndarray:
        return np.array(re.findall(r"\d+", name)[-2:], int)

    class Fields(Listener):
        def on_field(self, field, picture):
            boxes.append((corner_of(field.name), corner_of(field.name) + field.size_px))

    one_period, boxes, model = made(folder, make), [], load_model()
    source = saved_files({folder / "slide.svs": "slide"}, folder)
    cells = run(source, analysers_for(model), MemoryRecord(model.identity), Fields())["cells"]
    found = [np.add(corner_of(cell["field"]), (cell["x_px"], cell["y_px"])) for cell in cells]
    truth_px = np.vstack([one_period + period_px * np.array(step) for step in np.ndindex(17, 17)])
    margin_px, due = 22 / um_per_px, np.zeros(len(truth_px), bool)
    for low, high in boxes:
        x, y = truth_px.T / (196 * composed.SLIDE_TILE_PX)
        in_smear = (x > 0.603) & (x < 0.9) & (y > 0.205) & (y < 0.6)
        due |= ((truth_px >= low + margin_px) & (truth_px < high - margin_px)).all(axis=1) & in_smear
    marks = composed.marks(truth_px, found, um_per_px, due)
    print(f"10-gigapixel slide, {len(boxes)} fields: {verdict(*marks)}; {count(folder / 'slide.svs')}")


def growth(material: Path) -> None:
    """Fields of 160 × 120 µm that share nothing, though each real cell comes up several times."""
    folder = material / "growth"

    def make():
        film = smear(4, 60)
        for number in range(3000):
            sheet = composed.sheet_of(film, (640, 480), 0.25, (200.0 * (number % 50), 200.0 * (number // 50)))
            cv2.imwrite(str(folder / f"{number:04}.jpg"), sheet.image)

    made(folder, make)
    few, all_of_them = count(*sorted(folder.iterdir())[:300]), count(folder)
    print(f"300 fields: {few}; 3,000: {all_of_them}; {all_of_them.cpu_s / few.cpu_s:.1f} times the CPU")
    print("   ", all_of_them.result["total"], "cells.", *all_of_them.result["notes"])


def speed(material: Path) -> None:
    """Fields of 320 × 240 µm, with the white cells of a normal smear and of one with five times as many."""
    first = material / FIRST_RELEASE
    if not first.exists():
        archive = subprocess.Popen(
            ["git", "archive", FIRST_RELEASE, "edge"], cwd=ROOT, stdout=subprocess.PIPE
        )
        tarfile.open(fileobj=archive.stdout, mode="r|").extractall(first)  # noqa: SIM115
    for per_mm2 in (15, 75):
        folder = material / f"speed-{per_mm2}"

        def make(per_mm2=per_mm2, folder=folder):
            film = smear(5, per_mm2)
            for number in range(100):
                sheet = composed.sheet_of(film, (1600, 1200), 0.2, (400.0 * number, 0.0))
                composed.write_tiles(folder / "one", sheet, (1600, 1200), 0, np.random.default_rng(number))
                (folder / "one/0000.jpg").rename(folder / f"{number}.jpg")

        made(folder, make)
        then, now = count(folder, code=first), count(folder)
        print(
            f"100 JPEGs of 2 megapixels, {now.result['total']} cells: {now}; 0.1.0: {then}; "
            f"{now.wall_s / then.wall_s:.2f} of its time and {now.cpu_s / then.cpu_s:.2f} of its CPU"
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tiles, real_tiles, merges, video, slide, growth, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; default: all")
    parser.add_argument("--material", type=Path, default=ROOT / "build/sources", metavar="DIR")
    args = parser.parse_args()
    args.material.mkdir(parents=True, exist_ok=True)
    for name in args.parts or parts:
        parts[name](args.material.resolve())
