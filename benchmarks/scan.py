"""The scan against its targets, on the virtual microscope. Every time is simulated.

`python benchmarks/scan.py` takes four seeds and a few minutes. Even seeds are dry smears, and odd ones mounted.
The product's own CPU time counts five-fold, so a slower machine gives longer instrument times.
"""

import argparse
import sys
from statistics import median

import cv2
from scan_calibrated import calibrated
from scan_memory import peak_memory_mb
from scan_raster import raster_seconds

from leukoscope.config.scan import ScanSettings
from leukoscope.model.classifier import load_model
from leukoscope.scan.loop import finder_for, scan_slide
from leukoscope.simulator.clock import PI_5_CPU_FACTOR, VirtualClock
from leukoscope.simulator.optics import MOUNTS
from leukoscope.simulator.rigs import RIGS
from leukoscope.simulator.smear import Smear
from leukoscope.simulator.truth import score
from leukoscope.simulator.virtual import VirtualMicroscope

CELLS = 100
TARGET_S = {"leadscrew": 60, "flexure": 365}
FINDER = finder_for(load_model())


def scan(rig, seed, start="monolayer", per_mm2=15):
    smear = Smear(seed, per_mm2, mount=MOUNTS[seed % 2])
    scope = VirtualMicroscope(RIGS[rig], smear, seed, VirtualClock(PI_5_CPU_FACTOR), start)
    result = scan_slide(calibrated(scope), FINDER, ScanSettings(target_cells=CELLS))
    marks = score(scope, result)
    print(
        rig, smear.mount, start, per_mm2, seed, result.reason or "complete", marks.to_json(), file=sys.stderr
    )
    return result, marks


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


def speed_rows(seeds):
    for rig, target_s in TARGET_S.items():
        scans = [scan(rig, seed) for seed in seeds]
        seconds = [result.elapsed_s for result, _ in scans]
        figure = f"{median(seconds):.1f} s ({min(seconds):.0f}–{max(seconds):.0f})"
        yield row(f"`{rig}`: median time", f"≤ {target_s} s", figure, median(seconds) <= target_s)
        raster_s = median(raster_seconds(rig, seed, CELLS) for seed in seeds)
        speed = raster_s / median(seconds)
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


def density_rows(seeds):
    # A sparse smear takes some 700 fields, so it gets a quarter of the seeds.
    for per_mm2, some in ((2, seeds[::4]), (300, seeds)):
        yield from counting_rows(f"{per_mm2} per mm²", [scan("leadscrew", s, per_mm2=per_mm2) for s in some])


def memory_rows(_):
    for cells in (CELLS, 10 * CELLS):
        peak_mb = peak_memory_mb(cells)
        yield row(
            f"Peak memory at {cells} cells, simulator aside", "≤ 300 MB", f"{peak_mb:.0f} MB", peak_mb <= 300
        )


PARTS = {"speed": speed_rows, "starts": start_rows, "densities": density_rows, "memory": memory_rows}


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
