"""A model's accuracy on real images: `python benchmarks/accuracy.py [MODEL]`. About five minutes.

It reads the `test` folders and the untouched halves, so nothing may be chosen by its figures.
"""

import json
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import public_data as public
from shifts import PI_UM_PER_PX, STAINS, pi_camera

from leukoscope.analysis.white_cells import classify_cell, find_cells
from leukoscope.api import count, read_image
from leukoscope.domain.classes import ABNORMAL, UNIDENTIFIED, is_white_cell
from leukoscope.model.classifier import Model, load_model
from leukoscope.parallel import in_parallel
from leukoscope_trainer.data.cells import Cells, held_out, load_cells
from leukoscope_trainer.data.dataset import list_samples
from leukoscope_trainer.training.adapt import compare

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from clumps import clump, lattice_um

DATA = public.data_folder()
MODEL = load_model(*sys.argv[1:])
MODEL_OPTION = ["--model", sys.argv[1]] if sys.argv[1:] else []
UM_PER_PX = {"pbc": 0.1, "jhu": 0.1, "raabin": 0.12}
NORMAL_BLOOD = {"neutrophil": 0.59, "lymphocyte": 0.3, "monocyte": 0.07, "eosinophil": 0.03, "basophil": 0.01}


def leukoscope(command, folder, *options):
    words = [
        sys.executable,
        "-m",
        "leukoscope",
        command,
        str(DATA / folder),
        "--json",
        *options,
        *MODEL_OPTION,
    ]
    return [json.loads(line) for line in subprocess.check_output(words, text=True).splitlines()]


def row(measure, figure):
    print(f"| {measure} | {figure} |", flush=True)


def share(flags):
    flags = list(flags)
    return f"{np.mean(flags):.1%} ({sum(flags)}/{len(flags)})"


def typed(name, answers):
    """`answers` holds truth, label and best label."""
    row(f"{name}: accuracy", share(truth == best for truth, _, best in answers))
    row(f"{name}: sure and wrong", share(label not in (truth, UNIDENTIFIED) for truth, label, _ in answers))
    row(f"{name}: unidentified", share(label == UNIDENTIFIED for _, label, _ in answers))
    cells, right = Counter(a[0] for a in answers), Counter(a[0] for a in answers if a[0] == a[2])
    row(f"{name}: recall", ", ".join(f"{label} {right[label]}/{cells[label]}" for label in sorted(cells)))


def single_cells():
    for name, options in (("pbc", ()), ("raabin", ("--um-per-px", "0.12")), ("raabin", ()), ("jhu", ())):
        calls = leukoscope("classify", f"cells/{name}/test", *options)
        answers = [(Path(call["path"]).parent.name, call["label"], call["best_label"]) for call in calls]
        typed(" ".join([name, "test", *options]), answers)
    blasts = [label for truth, label, _ in answers if truth == "blast"]
    row("JHU blasts labelled blast or immature", share(label in ABNORMAL for label in blasts))
    row(
        "JHU blasts labelled those or unidentified",
        share(label in (*ABNORMAL, UNIDENTIFIED) for label in blasts),
    )


def tight_crops():
    samples = list_samples([DATA / "cells/raabin/test"])[::3]
    for width_um in (16, 22):
        margin = round((279 - width_um / 0.12) / 2)
        crops = [read_image(sample.path)[margin:-margin, margin:-margin] for sample in samples]
        for scale in (0.12, None):
            calls = in_parallel(lambda crop, scale=scale: classify_cell(crop, MODEL, scale), crops)
            answers = [(sample.label, *call[:2]) for sample, call in zip(samples, calls, strict=True)]
            typed(f"Raabin test cut to {width_um} µm, scale {scale or 'not given'}", answers)


def kept(name, finds):
    """`finds` holds the number of white cells found in the place of each true one."""
    row(
        f"{name}: white cells kept; counted twice",
        f"{share(n > 0 for n in finds)}; {share(n > 1 for n in finds)}",
    )


def unseen_microscopes():
    for name, fields, types in (
        ("bcisc", public.bcisc_fields(DATA), [row for row in public.bcisc_rows(DATA) if row[1]]),
        ("bccd", public.bccd_fields(DATA), public.bccd_types(DATA)),
        ("smartphone", public.smartphone_fields(DATA), []),
    ):
        (document,) = leukoscope("count", f"fields/{name}/images")
        row(f"{name}: scale found, flags", f"{document['um_per_px']:.3f} µm/px, {document['flags']}")
        cells = public.cells_of_each_field(fields, MODEL, document["um_per_px"])
        white = [cell for cell in cells if is_white_cell(cell["label"])]
        answers = public.typed_answers(types, cells)
        for half, tuning in (("all", True), ("untouched half", False)):
            chosen = [field for field in fields if tuning or not field.tuning]
            kept(f"{name}, {half}", public.finds_by_box(chosen, white))
            row(f"{name}, {half}: precision", f"{public.recall_and_precision(chosen, white)[1]:.1%}")
            scored = [
                a[:3] for a in answers if (tuning or not a[3]) and (name, a[0]) != ("bccd", "eosinophil")
            ]
            if scored:
                typed(f"{name}, {half}", scored)
        if name == "bccd":
            row("BCCD's 84 eosinophils", dict(Counter(a[2] for a in answers if a[0] == "eosinophil")))
    (document,) = leukoscope("count", "fields/chula/empty_test")
    row("Chula's empty test fields: white cells", document["total"])


def labels_through_count(name):
    """For each test picture, its truth and the labels of the white cells found within 7 µm of its middle."""

    def labels(sample):
        image = read_image(sample.path)
        middle = np.array(image.shape[1::-1]) / 2
        return sample.label, [
            cell.label
            for cell in find_cells(image, UM_PER_PX[name], MODEL, 0)
            if is_white_cell(cell.label)
            and np.hypot(*(middle - (cell.x_px, cell.y_px))) * UM_PER_PX[name] < 7
        ]

    samples = list_samples([DATA / f"cells/{name}/test"])
    return list(
        in_parallel(labels, [sample for sample in samples if sample.label in (*NORMAL_BLOOD, "blast")])
    )


def slides():
    """The chance of the `blasts` flag on 200 cells drawn at random from the test cells."""
    found = {name: labels_through_count(name) for name in UM_PER_PX}

    def called_blast(name, label):
        return np.mean(["blast" in labels for truth, labels in found[name] if truth == label])

    for name in ("raabin", "pbc"):
        kept(f"{name} test through `count`", [len(labels) for _, labels in found[name]])
        chance = sum(part * called_blast(name, label) for label, part in NORMAL_BLOOD.items())
        row(f"{name}: normal 200-cell slides flagged for blasts", f"{1 - (1 - chance) ** 200:.1%}")
    for blasts in (2, 10):
        row(
            f"Slides with {blasts} of JHU's blasts flagged",
            f"{1 - (1 - called_blast('jhu', 'blast')) ** blasts:.1%}",
        )


def clumps(cells):
    rng = np.random.default_rng(0)
    for name, label, apart_um, radius_um in (
        ("pbc", "lymphocyte", 7.6, 5),
        ("raabin", "lymphocyte", 7.6, 5),
        ("pbc", "neutrophil", 10.5, 6.3),
        ("jhu", "blast", 12, 7.5),
    ):
        pool, sizes = cells[name].where(cells[name].labels == label).patches, [2, 3, 4, 6, 9, 16] * 4
        fields = [
            clump(
                rng.choice(pool, size, replace=False),
                lattice_um(size, apart_um, rng, rng.random() < 0.5),
                radius_um,
            )
            for size in sizes
        ]
        results = list(in_parallel(lambda field: count(field, MODEL, 0.2), fields))
        found = np.minimum([result["total"] for result in results], sizes)
        flagged = np.array(["clumps" in result["flags"] for result in results])
        row(
            f"Clumps of 2 to 16 {label}s of {name}, {apart_um} µm apart: cells found; found or flagged",
            f"{found.sum() / sum(sizes):.1%}; {np.where(flagged, sizes, found).sum() / sum(sizes):.1%}",
        )


def calls_for(model, cells):
    return list(in_parallel(lambda patch: model.classify([patch])[0], cells.patches))


def errors(model, cells):
    return np.mean([call.best_label for call in calls_for(model, cells)] != cells.labels)


def ten_a_class(pool):
    return pool.where(
        np.array([(pool.labels[:i] == label).sum() < 10 for i, label in enumerate(pool.labels)])
    )


def adapted_row(name, site, unseen, blasts):
    start_s = time.perf_counter()
    adapted = Model(compare(MODEL, site).file, "adapted")
    spent_s = time.perf_counter() - start_s
    caught = [
        f"{np.mean([call.label in (*ABNORMAL, UNIDENTIFIED) for call in calls_for(model, blasts)]):.0%}"
        for model in (MODEL, adapted)
    ]
    row(
        f"`adapt`, 10 cells a class, {name}",
        f"errors {errors(MODEL, unseen):.1%} → {errors(adapted, unseen):.1%}; "
        f"JHU's blasts caught {' → '.join(caught)}; "
        f"{spent_s:.0f} s; colour maps {len(adapted.file.restainings)}",
    )


def adapting(cells):
    blasts = cells["jhu"].where(cells["jhu"].labels == "blast")
    for name, half in (("BCISC", public.bcisc_cells), ("BCCD", public.bccd_cells)):
        adapted_row(f"{name}'s tuning half", ten_a_class(half(DATA, True)), half(DATA, False), blasts)
    train, _ = load_cells(list_samples([DATA / "cells/pbc/train"]))
    # The site's cells are ones that the network never saw.
    site, test = ten_a_class(train.where(held_out(train))), cells["pbc"].where(np.arange(1150) % 4 == 0)
    for name in ("overstained, blue", "red and blue swapped", "hue towards cyan, pale"):
        stained = (Cells([STAINS[name](p) for p in c.patches], c.labels, c.groups) for c in (site, test))
        adapted_row(f"synthetic stain ({name})", *stained, blasts)


def pi_camera_cells():
    samples = list_samples([DATA / "cells/pbc/test"])

    def degraded(index):
        image = pi_camera(read_image(samples[index].path), np.random.default_rng(index))
        return samples[index].label, *classify_cell(image, MODEL, PI_UM_PER_PX)[:2]

    typed("PBC test on a simulated Pi camera", list(in_parallel(degraded, range(len(samples)))))


if __name__ == "__main__":
    print("| Measure | Figure |\n|---|---|")
    unseen_microscopes()
    single_cells()
    slides()
    test_cells = {name: load_cells(list_samples([DATA / f"cells/{name}/test"]))[0] for name in UM_PER_PX}
    clumps(test_cells)
    adapting(test_cells)
    tight_crops()
    pi_camera_cells()
