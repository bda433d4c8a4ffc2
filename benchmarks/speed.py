"""Time per cell and per field on one core, against the plain method of paper 1 in the same run."""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import time
from dataclasses import replace

import cv2
import numpy as np
from public_data import data_folder
from sklearn.cluster import MiniBatchKMeans
from sklearn.svm import SVC

from leukoscope.analysis.white_cells import classify_cell, find_cells
from leukoscope.images import read_colour_image
from leukoscope.model.classifier import Model, load_model
from leukoscope.simulator.rigs import LEADSCREW
from leukoscope.simulator.smear import Smear
from leukoscope.simulator.virtual import VirtualMicroscope
from leukoscope.vision.locate import locate_cells
from leukoscope_trainer.data.cells import load_cells
from leukoscope_trainer.data.dataset import list_samples
from leukoscope_trainer.training.fit import fit_model
from leukoscope_trainer.training.recipes import RECIPES


class PlainBaseline:
    """ORB's detector (200 points, threshold 10), SIFT at size 16/6, 500 words and scikit-learn's RBF SVC."""

    def __init__(self, samples):
        self.orb, self.sift = cv2.ORB.create(200, fastThreshold=10), cv2.SIFT.create()
        described = [self.describe(sample.path) for sample in samples]
        self.words = MiniBatchKMeans(500, n_init=1, random_state=0).fit(np.vstack(described)[::3])
        self.svm = SVC(C=10).fit([self.histogram(rows) for rows in described], [s.label for s in samples])

    def describe(self, path):
        grey = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        points = [cv2.KeyPoint(*point.pt, 16 / 6, point.angle) for point in self.orb.detect(grey, None)]
        return self.sift.compute(grey, points)[1]

    def histogram(self, descriptors):
        return np.bincount(self.words.predict(descriptors), minlength=500) / len(descriptors)

    def __call__(self, path):
        return self.svm.predict([self.histogram(self.describe(path))])[0]


def timed(work, items):
    start = time.perf_counter()
    answers = [work(item) for item in items]
    return answers, time.perf_counter() - start


def per_cell(data):
    train, test = (list_samples([data / "cells/pbc" / part]) for part in ("train", "test"))
    everything, _ = load_cells(train + list_samples([data / "cells/jhu/train"]))
    ofast, default = Model(fit_model(everything, RECIPES["ofast"], 0), "ofast"), load_model()
    methods = {
        "plain baseline": PlainBaseline(train[::4]),
        "`ofast`": lambda path: classify_cell(read_colour_image(path), ofast).best_label,
        "`default`": lambda path: classify_cell(read_colour_image(path), default).best_label,
    }
    seconds, right = dict.fromkeys(methods, 0.0), dict.fromkeys(methods, 0)
    # Taking turns gives each method the same share of whatever else the machine does.
    for turn in range(10):
        for name, method in methods.items():
            answers, spent = timed(method, [sample.path for sample in test[turn::10]])
            seconds[name] += spent
            right[name] += sum(a == sample.label for a, sample in zip(answers, test[turn::10], strict=True))
    print("| File to label | ms a cell | Against the baseline | PBC test |\n|---|---|---|---|")
    for name, spent in seconds.items():
        ratio = seconds["plain baseline"] / spent
        print(f"| {name} | {1000 * spent / len(test):.2f} | {ratio:.2f}× | {right[name] / len(test):.1%} |")


def per_field():
    model = load_model()
    print("\n| Drawn 1640×1232 field | Locating, ms | Locating and typing, ms |\n|---|---|---|")
    for density in (15, 300):
        smears = (Smear(seed=seed, white_cells_per_mm2=density) for seed in range(20))
        fields = [
            VirtualMicroscope(rig=replace(LEADSCREW, start_defocus_um=0), smear=smear).render()
            for smear in smears
        ]
        locating = timed(lambda field: locate_cells(field, LEADSCREW.um_per_px), fields)[1]
        both = timed(lambda field: find_cells(field, LEADSCREW.um_per_px, model, 0), fields)[1]
        print(
            f"| {density} white cells per mm² | {1000 * locating / len(fields):.1f} | {1000 * both / len(fields):.1f} |"
        )


if __name__ == "__main__":
    cv2.setNumThreads(1)
    per_cell(data_folder())
    per_field()
