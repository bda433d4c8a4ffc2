"""Does labelling the cells that the page offers teach more than labelling cells at random?

Each trial draws a pool of a site's cells, labels some of them with the publishers' labels, adapts the
shipped model, and scores it on other cells of that site.
"""

import argparse
import random
import statistics

import numpy as np
from public_data import bccd_cells, data_folder
from shifts import STAINS

from leukoscope.analysis.white_cells import single_cell_patch
from leukoscope.images import images_in, read_image
from leukoscope.model.classifier import Model, load_model
from leukoscope.quality.agreement.distributions import student_t95
from leukoscope.review.teaching import most_worth_labelling
from leukoscope.store.teaching import Candidate
from leukoscope_trainer.data.cells import Cells
from leukoscope_trainer.training.adapt import adapt

POOL_SHARE = 0.7
MIX = {
    "neutrophil": 50,
    "lymphocyte": 25,
    "monocyte": 9,
    "eosinophil": 6,
    "immature_granulocyte": 4,
    "basophil": 3,
    "erythroblast": 3,
}

# A pool is drawn in random order.
CHOICES = {"random": lambda pool, count: pool[:count], "page": most_worth_labelling}


def cells_of(labelled):
    labels, patches = zip(*labelled, strict=True)
    return Cells(patches, np.array(labels), np.arange(len(labels)).astype(str))


def restained_pbc(data, stain):
    """600 training cells and 300 test cells, in about the proportions of blood."""
    return [
        cells_of(
            (label, STAINS[stain](single_cell_patch(read_image(path), 0.1)[0]))
            for label, share in MIX.items()
            for path in images_in(data / "cells/pbc" / part / label)[: hundreds * share]
        )
        for part, hundreds in (("train", 6), ("test", 3))
    ]


def calls(file, cells):
    return Model(file, "trial").classify(cells.patches, from_smear=True)


def measure(model, pool, test, count, trials):
    """Accuracy before, and after each trial of each choice."""

    def accuracy(file):
        return 100 * float(np.mean([call.best_label for call in calls(file, test)] == test.labels))

    candidates = [
        Candidate(index, call.best_label, call.confidence, "")
        for index, call in enumerate(calls(model.file, pool))
    ]
    after = {name: [] for name in CHOICES}
    for seed in range(trials):
        drawn = random.Random(seed).sample(candidates, round(POOL_SHARE * len(candidates)))
        for name, choose in CHOICES.items():
            chosen = np.isin(np.arange(len(candidates)), [cell.id for cell in choose(drawn, count)])
            after[name].append(accuracy(adapt(model, pool.where(chosen), seed)))
    return accuracy(model.file), after


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labels", type=int, default=40)
    parser.add_argument("--trials", type=int, default=8)
    args = parser.parse_args()
    data, model = data_folder(), load_model()
    sites = {"BCCD": (bccd_cells(data, tuning=True), bccd_cells(data, tuning=False))}
    sites |= {f"PBC, {stain}": restained_pbc(data, stain) for stain in ("overstained, blue", "faded, brown")}
    print(f"Accuracy in % after {args.labels} labels; model {model.identity['id']}, {args.trials} trials.\n")
    print("| Site | Test cells | Before | Random | The page's | The page's less random, 95% |")
    print("|---|---|---|---|---|---|")
    for site, (pool, test) in sites.items():
        before, after = measure(model, pool, test, args.labels, args.trials)
        gains = np.subtract(after["page"], after["random"])
        margin = student_t95(args.trials - 1) * gains.std(ddof=1) / args.trials**0.5
        means = " | ".join(f"{statistics.fmean(scores):.1f}" for scores in after.values())
        gain = f"{gains.mean():+.1f} ± {margin:.1f}"
        print(f"| {site} | {len(test.labels)} | {before:.1f} | {means} | {gain} |", flush=True)


if __name__ == "__main__":
    main()
