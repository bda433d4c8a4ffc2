"""The papers' comparisons on public cells: `python benchmarks/papers_study.py six|five [STUDY OPTIONS]`.

`six` is paper 1's study: 1,315 cells in the shares of its table 4. `five` is paper 2's: 1,000 PBC cells.
Both draw on the train folders, run from an empty cache and take minutes. `--out FILE` keeps the report.
"""

import csv
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from public_data import data_folder

from leukoscope_trainer.data.dataset import list_samples

FIVE = ("neutrophil", "lymphocyte", "monocyte", "eosinophil", "basophil")
# Smudges come only from JHU, so its intact cells are drawn too: else the laboratory would give a smudge away.
CELLS = {
    "six": {
        "pbc": {"lymphocyte": 311, "neutrophil": 276, "monocyte": 59, "eosinophil": 38, "basophil": 6},
        "jhu": {"lymphocyte": 200, "neutrophil": 200, "monocyte": 40, "smudge": 185},
    },
    "five": {"pbc": dict.fromkeys(FIVE, 200)},
}
RECIPES = {"six": [], "five": ["--recipes", "geometry", "glcm", "lbp", "meanshift", "classic"]}


def write_table(table, data, which):
    with table.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["path", "label", "group"])
        for source, counts in CELLS[which].items():
            samples = list_samples([data.resolve() / "cells" / source / "train"])
            for label, count in counts.items():
                some = [sample for sample in samples if sample.label == label]
                drawn = np.random.default_rng(0).permutation(len(some))[:count]
                writer.writerows(some[index][:3] for index in drawn)


def study(data, which, *options):
    """The study's JSON document."""
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch, f"{which}.csv")
        write_table(table, data, which)
        words = ["study", table, "--json", "--out", Path(scratch, "study.html"), *RECIPES[which], *options]
        command = [sys.executable, "-m", "leukoscope_trainer", *words]
        env = os.environ | {"XDG_CACHE_HOME": scratch}
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, env=env, check=True).stdout)


def main(which="six", *options):
    start = time.perf_counter()
    document = study(data_folder(), which, *options)
    wall_s, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    print("| Recipe | Accuracy | Precision | Recall | F1 | MCC | RBF chosen |\n|---|---|---|---|---|---|---|")
    for name, row in document["recipes"].items():
        shares = " | ".join(f"{row[metric]:.1%}" for metric in ("accuracy", "precision", "recall"))
        rbf = sum(fold["kernel"] == "rbf" for fold in row["folds"])
        print(f"| `{name}` | {shares} | {row['f1']:.3f} | {row['mcc']:.3f} | {rbf} |")
    print("\n| Recipe | Recall by class |\n|---|---|")
    for name, row in document["recipes"].items():
        print(f"| `{name}` |", ", ".join(f"{c} {s['recall']:.1%}" for c, s in row["per_class"].items()), "|")
    print("\n| Pair | Points | p, corrected t | p, 5×2cv |\n|---|---|---|---|")
    for pair in document["comparisons"]:
        ps = [(pair[test] or {}).get("p") for test in ("corrected_t", "five_by_two")]
        shown = " | ".join("" if p is None else f"{p:.3f}" for p in ps)
        print(f"| `{pair['first']}` − `{pair['second']}` | {100 * pair['difference']:+.1f} | {shown} |")
    print(f"\n{wall_s:.0f} s by the clock; {used.ru_utime + used.ru_stime:.0f} s of CPU.")


if __name__ == "__main__":
    main(*sys.argv[1:])
