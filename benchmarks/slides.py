"""Whole simulated scans of real cells: `python benchmarks/slides.py [SEEDS] [PART]`. A few minutes.

PART is `test` (the default) or, while tuning, `train`.
"""

import sys

import cv2
import joblib
import numpy as np
from public_data import data_folder
from scan_calibrated import calibrated

from leukoscope.config.scan import ScanSettings
from leukoscope.domain.classes import UNIDENTIFIED, WHITE_CELLS
from leukoscope.domain.flags import flags_for
from leukoscope.model.classifier import load_model
from leukoscope.scan.loop import finder_for, scan_slide
from leukoscope.simulator.drawn import NORMAL_BLOOD
from leukoscope.simulator.real import RealCells
from leukoscope.simulator.rigs import LEADSCREW
from leukoscope.simulator.smear import Smear
from leukoscope.simulator.truth import score
from leukoscope.simulator.virtual import VirtualMicroscope

SEEDS = int(sys.argv[1]) if sys.argv[1:] else 20
PART = sys.argv[2] if sys.argv[2:] else "test"
FIVE_PERCENT_BLASTS = {**{label: 0.95 * share for label, share in NORMAL_BLOOD.items()}, "blast": 5.0}


class PbcWithBlasts(RealCells):
    """Only the blasts come from JHU, whose other cells are from patients with leukaemia too."""

    def __init__(self):
        super().__init__([data_folder() / "cells/pbc" / PART])
        self._paths["blast"] = sorted((data_folder() / "cells/jhu" / PART / "blast").iterdir())
        self._decks["blast"] = []
        self.labels |= {"blast"}


def scan(seed, target, mix, cells_per_mm2):
    """Truth, label and best label of each counted cell; the flags; and the scan's own faults."""
    cv2.setNumThreads(1)
    scope = VirtualMicroscope(LEADSCREW, Smear(seed, cells_per_mm2, mix, PbcWithBlasts()), seed)
    result = scan_slide(calibrated(scope), finder_for(load_model()), ScanSettings(target_cells=target))
    marks = score(scope, result)
    answers = [(true.label if true else "nothing", cell.label, cell.best_label) for cell, true in marks.pairs]
    return (
        np.array(answers),
        flags_for(result.cells, target),
        (len(marks.missed), marks.duplicates, marks.invented),
    )


def scans(*settings):
    return joblib.Parallel(n_jobs=-1)(joblib.delayed(scan)(seed, *settings) for seed in range(SEEDS))


def worst_class_points(truth, labels):
    return max(abs(np.mean(truth == name) - np.mean(labels == name)) for name in WHITE_CELLS[:-1]) * 100


if __name__ == "__main__":
    print("| Simulated scans of real cells | Figure |\n|---|---|")
    normal = scans(100, NORMAL_BLOOD, 15)
    truth, labels, best = np.vstack([answers for answers, _, _ in normal]).T
    print(f"| {SEEDS} scans of 100: best labels right | {np.mean(best == truth):.1%} of {len(truth)} |")
    print(
        f"| Labels right; unidentified | {np.mean(labels == truth):.1%}; {np.mean(labels == UNIDENTIFIED):.1%} |"
    )
    for name, column in (("best label", 2), ("label", 1)):
        points = [worst_class_points(answers[:, 0], answers[:, column]) for answers, _, _ in normal]
        within = sum(round(gap, 6) <= 3 for gap in points)
        print(
            f"| Every class within 3 points, by {name} | {within} of {SEEDS} scans; worst {max(points):.1f} |"
        )
    print(
        f"| Missed, counted twice, invented | {np.sum([faults for _, _, faults in normal], axis=0).tolist()} |"
    )
    # Four times the usual density takes a quarter of the fields, and changes nothing that a flag depends on.
    for name, mix in (("normal", NORMAL_BLOOD), ("5% blasts", FIVE_PERCENT_BLASTS)):
        flagged = [flags for _, flags, _ in scans(200, mix, 60)]
        abnormal = sum(bool({"blasts", "immature_granulocytes"} & set(flags)) for flags in flagged)
        others = sum(bool(set(flags) - {"blasts", "immature_granulocytes"}) for flags in flagged)
        print(
            f"| 200 cells, {name}: blast or immature flag; any other flag | {abnormal} of {SEEDS}; {others} |",
            flush=True,
        )
