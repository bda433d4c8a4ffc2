"""The papers' methods on real images: `python benchmarks/papers.py [dice] [speed] [held-out]`.

`dice` and `speed` are the default, and take about two minutes. `held-out` trains on PBC's five classes and
scores its test folder, in about four.
"""

import sys
import time

import cv2
import numpy as np
from papers_study import FIVE
from public_data import BCCD_UM_PER_PX, bccd_fields, data_folder, holds
from threadpoolctl import threadpool_limits

from leukoscope.images import read_image
from leukoscope.model.classifier import Model
from leukoscope.vision.locate import locate_cells
from leukoscope.vision.patch import CROP_PX, PATCH_UM_PER_PX, centre_crop, cut_patch
from leukoscope.vision.segmented.segment import filled, segment
from leukoscope_trainer.data.cells import load_cells
from leukoscope_trainer.data.dataset import list_samples
from leukoscope_trainer.training.fit import fit_model
from leukoscope_trainer.training.recipes import RECIPES

_NUCLEUS_ABOVE, _CELL_ABOVE = 205, 77  # halfway between the masks' levels: 0, 155 and 255


def field_dice(data, field):
    """Dice of nucleus and of cell over a whole field, at its own resolution.

    The locator's finds within the true boxes are outlined; a cell that it misses counts against us.
    """
    image = read_image(field.path)
    truth = read_image(data / "fields/bccd/masks" / f"{field.path.stem}.png")[..., 0]
    masks = np.zeros((2, *truth.shape), bool)
    for x_px, y_px, *_ in locate_cells(image, BCCD_UM_PER_PX):
        if any(holds(box, x_px, y_px) for box in field.boxes):
            found = segment(centre_crop(cut_patch(image, x_px, y_px, BCCD_UM_PER_PX)))
            for mask, outlines in zip(masks, found, strict=True):
                offsets_um = [(outline - (CROP_PX - 1) / 2) * PATCH_UM_PER_PX for outline in outlines]
                placed = [offsets / BCCD_UM_PER_PX + (x_px - 0.5, y_px - 0.5) for offsets in offsets_um]
                mask |= filled(placed, truth.shape) > 0
    pairs = zip(masks, (truth > _NUCLEUS_ABOVE, truth > _CELL_ABOVE), strict=True)
    return [2 * (mask & true).sum() / max(mask.sum() + true.sum(), 1) for mask, true in pairs]


def dice(data):
    fields = [field for field in bccd_fields(data) if field.boxes]
    values = np.array([field_dice(data, field) for field in fields])
    tuning = np.array([field.tuning for field in fields])
    print("| BCCD | Fields | Nucleus | Cell |\n|---|---|---|---|")
    for name, some in (("tuning half", values[tuning]), ("other half", values[~tuning]), ("whole", values)):
        print(f"| {name} | {len(some)} | {some[:, 0].mean():.3f} | {some[:, 1].mean():.3f} |")


def five_classes(data, half, step=1):
    samples = [sample for sample in list_samples([data / "cells/pbc" / half]) if sample.label in FIVE]
    return load_cells(samples[::step])[0]


def trained(cells, name):
    return Model(fit_model(cells, RECIPES[name], seed=0), name)


def ms_per_cell(model, patches):
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        model.classify(patches[:1])
        start = time.thread_time()
        model.classify(patches)
        return 1000 * (time.thread_time() - start) / len(patches)


def speed(data):
    """From patch to label, through a small exported model."""
    cells = five_classes(data, "train", step=100)
    print("| Recipe | CPU ms a cell |\n|---|---|")
    for name in (name for name in RECIPES if name != "default"):
        print(f"| `{name}` | {ms_per_cell(trained(cells, name), cells.patches[::3]):.1f} |", flush=True)


def held_out_results(data):
    """For each recipe, which test cells it gets right, and its time for one."""
    training, test = five_classes(data, "train"), five_classes(data, "test")
    for name in ("geometry", "meanshift", "classic"):
        model = trained(training, name)
        right = test.labels == [call.best_label for call in model.classify(test.patches)]
        yield name, right, ms_per_cell(model, test.patches[::15])


def held_out(data):
    print("| Recipe | Right | CPU ms a cell |\n|---|---|---|")
    for name, right, time_ms in held_out_results(data):
        print(f"| `{name}` | {right.mean():.1%} ({right.sum()}/{len(right)}) | {time_ms:.1f} |", flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["dice", "speed"]:
        {"dice": dice, "speed": speed, "held-out": held_out}[part](data_folder())
        print()
