"""A model's accuracy on real images: `python benchmarks/accuracy.py [MODEL]`. About two minutes."""

import json
import subprocess
import sys
from collections import Counter

import numpy as np
from public_data import (
    bccd_cells,
    bccd_fields,
    bccd_types,
    data_folder,
    recall_and_precision,
    smartphone_fields,
    typed_answers,
)
from shifts import PI_UM_PER_PX, STAINS, pi_camera

from leukoscope.analysis.white_cells import classify_cell
from leukoscope.domain.classes import is_white_cell
from leukoscope.images import read_image
from leukoscope.model.classifier import Model, load_model
from leukoscope.parallel import in_parallel
from leukoscope_trainer.data.cells import Cells, held_out, load_cells
from leukoscope_trainer.data.dataset import list_samples
from leukoscope_trainer.training.adapt import compare

DATA = data_folder()
MODEL_OPTION = ["--model", sys.argv[1]] if sys.argv[1:] else []


def leukoscope(command, folder):
    words = [sys.executable, "-m", "leukoscope", command, str(DATA / folder), "--json", *MODEL_OPTION]
    lines = subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    return [json.loads(line) for line in lines]


def row(measure, figure):
    print(f"| {measure} | {figure} |", flush=True)


def share(flags):
    flags = list(flags)
    return f"{np.mean(flags):.1%} ({sum(flags)}/{len(flags)})"


def typed(name, answers, by_class=False):
    """`answers` holds truth, label and best label."""
    row(f"{name}: accuracy", share(truth == best for truth, _, best in answers))
    row(f"{name}: unidentified", share(label == "unidentified" for _, label, _ in answers))
    row(
        f"{name}: right among the rest",
        share(t == label for t, label, _ in answers if label != "unidentified"),
    )
    for true_class in sorted({truth for truth, _, _ in answers}) if by_class else ():
        row(f"{name}: recall of {true_class}", share(t == best for t, _, best in answers if t == true_class))


def single_cells():
    for name in ("pbc", "jhu"):
        calls = leukoscope("classify", f"cells/{name}/test")
        answers = [(call["path"].split("/")[-2], call["label"], call["best_label"]) for call in calls]
        typed(f"{name.upper()} test", answers, by_class=True)
        row(f"{name.upper()} test: mean confidence", f"{np.mean([call['confidence'] for call in calls]):.1%}")
    blasts = [label for truth, label, _ in answers if truth == "blast"]
    row(
        "JHU blasts labelled blast or immature",
        share(label in ("blast", "immature_granulocyte") for label in blasts),
    )
    seen = ("blast", "immature_granulocyte", "unidentified")
    row("JHU blasts labelled those or unidentified", share(label in seen for label in blasts))


def fields():
    for name, truth in (("bccd", bccd_fields(DATA)), ("smartphone", smartphone_fields(DATA))):
        (document,) = leukoscope("count", f"fields/{name}/images")
        for half, chosen in (
            ("all", truth),
            ("untouched half", [field for field in truth if not field.tuning]),
        ):
            recall, precision = recall_and_precision(chosen, document["cells"])
            row(f"{name}, {half}: cells found, precision", f"{recall:.1%}, {precision:.1%}")
        white = [cell for cell in document["cells"] if is_white_cell(cell["label"])]
        row(f"{name}, smudges left out", "{:.1%}, {:.1%}".format(*recall_and_precision(truth, white)))
        row(f"{name}: scale found, flags", f"{document['um_per_px']:.3f} µm/px, {document['flags']}")
        if name == "bccd":
            answers = typed_answers(bccd_types(DATA), document["cells"])
            typed("BCCD's 257", [a[:3] for a in answers if a[0] != "eosinophil"], by_class=True)
            typed("BCCD, untouched half", [a[:3] for a in answers if a[0] != "eosinophil" and not a[3]], True)
            row("BCCD's 84 eosinophils", dict(Counter(a[2] for a in answers if a[0] == "eosinophil")))
    (document,) = leukoscope("count", "fields/chula/empty_test")
    row("Chula's empty test fields: white cells", sum(is_white_cell(c["label"]) for c in document["cells"]))


def accuracy(model, cells):
    calls = in_parallel(lambda patch: model.classify([patch])[0], cells.patches)
    return np.mean([call.best_label for call in calls] == cells.labels)


def ten_a_class(pool):
    return pool.where(
        np.array([(pool.labels[:i] == label).sum() < 10 for i, label in enumerate(pool.labels)])
    )


def adapted_row(name, model, site, unseen, plain):
    adapted = Model(compare(model, site).file, "adapted")
    row(
        f"`adapt`, 10 cells a class, {name}",
        f"errors {1 - accuracy(model, unseen):.1%} → {1 - accuracy(adapted, unseen):.1%}; "
        f"plain PBC {accuracy(adapted, plain):.1%}; colour maps {len(adapted.file.restainings)}",
    )


def shifted(model):
    samples = list_samples([DATA / "cells/pbc/test"])

    def degraded(index):
        image = pi_camera(read_image(samples[index].path), np.random.default_rng(index))
        call = classify_cell(image, model, PI_UM_PER_PX)
        return samples[index].label, call.label, call.best_label

    typed("PBC test on a simulated Pi camera", list(in_parallel(degraded, range(len(samples)))))
    test, _ = load_cells(samples)
    train, _ = load_cells(list_samples([DATA / "cells/pbc/train"]))
    # The site's cells are ones that the network never saw.
    site = ten_a_class(train.where(held_out(train)))
    for name, stain in STAINS.items():
        stained_site, stained = (
            Cells([stain(p) for p in c.patches], c.labels, c.groups) for c in (site, test)
        )
        adapted_row(f"synthetic stain ({name})", model, stained_site, stained, test)
    pool, untouched = bccd_cells(DATA, tuning=True), bccd_cells(DATA, tuning=False)
    adapted_row("BCCD's tuning half; scored on the other", model, ten_a_class(pool), untouched, test)


if __name__ == "__main__":
    print("| Measure | Figure |\n|---|---|")
    single_cells()
    fields()
    shifted(load_model(*sys.argv[1:]))
