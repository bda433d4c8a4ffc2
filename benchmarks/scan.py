"""The scan against its targets, on the virtual microscope. Every time is simulated.

`python benchmarks/scan.py --seeds 2 --only speed` takes about a minute of CPU. Even seeds are dry smears, and odd
ones mounted. Each scan is calibrated on another slide, uses every analyser, and is stored as it goes.
The product's own CPU time counts five-fold, so a slower or busier machine gives longer instrument times.
"""

import argparse
import dataclasses
import os
import sys
import tempfile
from functools import cache
from pathlib import Path
from statistics import median

import cv2
from scan_calibrated import calibrated
from scan_memory import peak_memory_mb
from scan_raster import raster_seconds

from leukoscope.analysis.analysers import analysers_for
from leukoscope.config.scan import ScanSettings
from leukoscope.domain.request import ScanRequest
from leukoscope.model.classifier import load_model
from leukoscope.run import run
from leukoscope.scan.cancel import Cancel
from leukoscope.scan.loop import Scan
from leukoscope.simulator.clock import PI_5_CPU_FACTOR, VirtualClock
from leukoscope.simulator.optics import MOUNTS
from leukoscope.simulator.real import RealCells
from leukoscope.simulator.rigs import LEADSCREW, RIGS
from leukoscope.simulator.smear import Smear
from leukoscope.simulator.truth import score
from leukoscope.simulator.virtual import VirtualMicroscope
from leukoscope.store.recording import StoredRecord
from leukoscope.store.scans import Store

CELLS = 100
TARGET_S = {"leadscrew": 25, "flexure": 300}
STOPPING_TARGET_S = {"leadscrew": 60, "flexure": 365}
SPARSE_TARGET_S = 130
HARDER_RIGS = {
    "a tenth of the light": dataclasses.replace(LEADSCREW, exposure_s=10 * LEADSCREW.exposure_s),
    "ten times the shake": dataclasses.replace(LEADSCREW, shake_um=10 * LEADSCREW.shake_um),
}
MODEL = load_model()


def scan(rig, seed, start="monolayer", per_mm2=15, sweep=True, real=False):
    return _scan_once(rig, seed, start, per_mm2, sweep, real)


@cache
def _scan_once(rig, seed, start, per_mm2, sweep, real):
    cells = RealCells([Path(os.environ["LEUKOSCOPE_DATA"], "cells/pbc/test")]) if real else None
    smear = Smear(seed, per_mm2, cells=cells, mount=MOUNTS[seed % 2])
    scope = VirtualMicroscope((RIGS | HARDER_RIGS)[rig], smear, seed, VirtualClock(PI_5_CPU_FACTOR), start)
    source = Scan(calibrated(scope), ScanSettings(target_cells=CELLS, sweep=sweep), Cancel())
    with tempfile.TemporaryDirectory() as folder, Store(Path(folder), min_free_mb=0) as store:
        record = StoredRecord(store, ScanRequest(target=CELLS), MODEL.identity, simulated=True)
        document = run(source, analysers_for(MODEL), record)
    marks = score(scope, source.result)
    what = rig, smear.mount, start, per_mm2, seed, source.result.reason or "complete"
    print(*what, document["scan"], marks.to_json(), file=sys.stderr)
    return source.result, marks


def seconds_of(scans):
    return median(result.elapsed_s for result, _ in scans)


def row(measure, target, figure, met):
    print(f"| {measure} | {target} | {figure} | {'met' if met else 'MISSED'} |", flush=True)
    return met


def share_row(measure, target, part, whole):
    return row(measure, f"≥ {target:.0%}", f"{part / whole:.1%} ({part}/{whole})", part >= target * whole)


def completion_row(name, scans):
    complete = sum(result.status == "complete" for result, _ in scans)
    seconds = median(result.elapsed_s for result, _ in scans)
    figure = f"{complete} of {len(scans)}, median {seconds:.0f} s"
    return row(f"{name}: scans completed", "all", figure, complete == len(scans))


def counting_rows(name, scans):
    marks = [marks for _, marks in scans]
    counted, found = sum(len(m.pairs) for m in marks), sum(len(m.found) for m in marks)
    duplicates, invented = sum(m.duplicates for m in marks), sum(m.invented for m in marks)
    yield completion_row(name, scans)
    yield share_row(f"{name}: cells found", 0.99, found, found + sum(len(m.missed) for m in marks))
    yield row(f"{name}: duplicates", "none", duplicates, not duplicates)
    yield share_row(f"{name}: counts that are real cells", 0.99, counted - invented, counted)
    yield share_row(f"{name}: within 1 µm of their own focus", 0.98, sum(m.in_focus for m in marks), counted)


def time_row(name, target_s, scans):
    seconds = [result.elapsed_s for result, _ in scans]
    figure = f"{median(seconds):.1f} s ({min(seconds):.0f}–{max(seconds):.0f})"
    return row(name, f"≤ {target_s} s", figure, median(seconds) <= target_s)


def against_stopping_row(name, most, scans, stopping):
    figure = f"{seconds_of(scans):.1f} s against {seconds_of(stopping):.1f} s"
    met = seconds_of(scans) <= most * seconds_of(stopping)
    return row(f"{name}: against stopping", f"≤ {most:.0%} of its time", figure, met)


def speed_rows(seeds):
    for rig, target_s in TARGET_S.items():
        scans = [scan(rig, seed) for seed in seeds]
        yield time_row(f"`{rig}`: median time", target_s, scans)
        yield time_row(f"`{rig}`: within the target for stopping", STOPPING_TARGET_S[rig], scans)
        raster_s = median(raster_seconds(rig, seed, CELLS) for seed in seeds)
        speed = raster_s / seconds_of(scans)
        yield row(
            f"`{rig}`: against the raster", "≥ 2×", f"{speed:.2f}× (raster {raster_s:.0f} s)", speed >= 2
        )
        yield from counting_rows(f"`{rig}`", scans)
        for mount in MOUNTS:
            marks = [m for seed, (_, m) in zip(seeds, scans, strict=True) if MOUNTS[seed % 2] == mount]
            if counted := sum(len(m.pairs) for m in marks):
                yield share_row(f"`{rig}`, {mount}: the same", 0.98, sum(m.in_focus for m in marks), counted)


def start_rows(seeds):
    for start in ("thick", "feathered"):
        for rig in TARGET_S:
            scans = [scan(rig, seed, start) for seed in seeds]
            name = f"`{rig}`, {start} start"
            inside = sum(marks.in_monolayer for _, marks in scans)
            counted = sum(len(marks.pairs) for _, marks in scans)
            yield completion_row(name, scans)
            yield share_row(f"{name}: cells in the monolayer", 0.95, inside, max(counted, 1))


def stopping_rows(seeds):
    for rig in TARGET_S:
        swept, stopping = ([scan(rig, seed, sweep=sweep) for seed in seeds] for sweep in (True, False))
        yield against_stopping_row(f"`{rig}`", 1, swept, stopping)
        yield from counting_rows(f"`{rig}`, stopping", stopping)


def harder_rows(seeds):
    def faults(scans):
        return sum(len(m.missed) + m.duplicates + m.invented + len(m.pairs) - m.in_focus for _, m in scans)

    for rig in HARDER_RIGS:
        scans, stopping = ([scan(rig, seed, sweep=sweep) for seed in seeds] for sweep in (True, False))
        yield against_stopping_row(rig, 1.1, scans, stopping)
        figure = f"{faults(scans)} against {faults(stopping)}"
        name = f"{rig}: cells missed, doubled, invented or soft"
        yield row(name, "no more than stopping", figure, faults(scans) <= faults(stopping))


def label_rows(seeds):
    right = {}
    for sweep in (True, False):
        pairs = [pair for seed in seeds for pair in scan("leadscrew", seed, sweep=sweep, real=True)[1].pairs]
        right[sweep] = 100 * sum(bool(true) and cell.label == true.label for cell, true in pairs) / len(pairs)
    figure = f"{right[True]:.1f}% against {right[False]:.1f}%"
    yield row(
        "Labels right, real cells", "within 0.5 points of stopping", figure, right[True] >= right[False] - 0.5
    )


def sparse_rows(seeds):
    # A sparse smear takes some 700 fields, so it gets a quarter of the seeds.
    scans = [scan("leadscrew", seed, per_mm2=2) for seed in seeds[: max(len(seeds) // 4, 1)]]
    yield time_row("2 per mm²: median time", SPARSE_TARGET_S, scans)
    invented, counted = sum(m.invented for _, m in scans), sum(len(m.pairs) for _, m in scans)
    yield row(
        "2 per mm²: invented cells", "≤ 3 of 500", f"{invented} of {counted}", 500 * invented <= 3 * counted
    )
    yield from counting_rows("2 per mm²", scans)


def dense_rows(seeds):
    yield from counting_rows("300 per mm²", [scan("leadscrew", seed, per_mm2=300) for seed in seeds])


def memory_rows(_):
    for cells, most_mb in ((CELLS, 300), (10 * CELLS, 350)):
        peak_mb = peak_memory_mb(cells)
        name = f"Peak memory at {cells} cells, simulator aside"
        yield row(name, f"≤ {most_mb} MB", f"{peak_mb:.0f} MB", peak_mb <= most_mb)


PARTS = {
    "speed": speed_rows,
    "stopping": stopping_rows,
    "harder": harder_rows,
    "labels": label_rows,
    "starts": start_rows,
    "sparse": sparse_rows,
    "dense": dense_rows,
    "memory": memory_rows,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=list(PARTS))
    args = parser.parse_args()
    cv2.setNumThreads(1)  # the estimate for a Pi is for one core
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    print("| Measure (simulated) | Target | Figure | |\n|---|---|---|---|")
    outcomes = [met for part in args.only for met in PARTS[part](seeds)]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
