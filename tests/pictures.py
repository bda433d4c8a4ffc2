"""Drawn pictures for tests that must run without the public images."""

from functools import cache

import cv2
import numpy as np

from leukoscope.simulator.patches import drawn_patches

UM_PER_PX = 0.2


@cache
def drawn(label, count=1, seed=7):
    return [patch for name, patch in _all_drawn(count, seed) if name == label]


@cache
def _all_drawn(count, seed):
    return list(drawn_patches(count, seed))


def red_cells(width=720, height=540, um_per_px=UM_PER_PX):
    """A field of evenly spaced red cells."""
    field = np.full((height, width, 3), 235, np.uint8)
    rng = np.random.default_rng(0)
    pitch = round(12 / um_per_px)
    for y in range(pitch // 2, height, pitch):
        for x in range(pitch // 2, width, pitch):
            centre = (np.array([x, y]) + rng.uniform(-1, 1, 2) / um_per_px).astype(int).tolist()
            cv2.circle(field, centre, round(3.5 / um_per_px), (185, 165, 215), -1, cv2.LINE_AA)
            cv2.circle(field, centre, round(1.3 / um_per_px), (215, 205, 228), -1, cv2.LINE_AA)
    return field


def field_of(*labels, seed=7):
    """The drawn cells side by side, the first centred at (90, 90), above a row of red cells."""
    top = np.hstack([drawn(label, seed=seed)[0] for label in labels])
    return np.vstack([top, red_cells(top.shape[1], 180)])


def save_classes(folder, labels, count, seed=7):
    for label in labels:
        (folder / label).mkdir(parents=True)
        for index, patch in enumerate(drawn(label, count, seed)):
            cv2.imwrite(str(folder / label / f"{label}{index}.png"), patch)
    return folder
