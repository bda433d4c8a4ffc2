"""Drawn cells as training patches, so that a model can read the drawn smear."""

from collections.abc import Iterator

import cv2
import numpy as np

from leukoscope.domain.classes import ARTEFACT
from leukoscope.simulator.drawn import DrawnCells
from leukoscope.simulator.optics import MOUNTS, add_noise, defocus
from leukoscope.simulator.scene import View, paint
from leukoscope.simulator.smear import MONOLAYER, Smear, TrueCell
from leukoscope.vision.image import Image
from leukoscope.vision.patch import cut_patch

_UM_PER_PX = 0.21
_SIDE_PX = 192


def drawn_patches(per_class: int, seed: int) -> Iterator[tuple[str, Image]]:
    """Labels and patches of each class in turn, varied in focus, colour and centring as in a scan."""
    rng = np.random.default_rng(seed)
    source = DrawnCells()
    for label in [*sorted(source.labels), ARTEFACT]:
        for _ in range(per_class):
            if label == ARTEFACT:
                image = _stacked_red_cells(rng)
            else:
                smear = Smear(int(rng.integers(2**31)), thickness=rng.uniform(*MONOLAYER))
                image = paint(smear, _view(_SIDE_PX), [TrueCell(0.0, 0.0, label, source.pick(label, rng))])
            image = defocus(image, rng.uniform(-1.1, 1.1), _UM_PER_PX, mount=MOUNTS[rng.integers(2)])
            grey = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
            faded = 0.3 * rng.random() ** 3
            image = add_noise(cv2.addWeighted(image, 1 - faded, grey, faded, 0), 2.0, rng)
            # Some cells lie so near the frame's edge that part of the patch is blank.
            trim_px = int(rng.integers(50)) if rng.random() < 0.15 else 0
            x_px, y_px = _SIDE_PX / 2 + rng.normal(0, 3, 2)
            patch = cut_patch(image[trim_px:], x_px, y_px - trim_px, _UM_PER_PX)
            yield label, np.ascontiguousarray(np.rot90(patch, int(rng.integers(4))))


def _view(side_px: int) -> View:
    return View((0.0, 0.0), (side_px, side_px), _UM_PER_PX, np.eye(2))


def _stacked_red_cells(rng: np.random.Generator) -> Image:
    """The darkest heap in a thickish film: what a locator is likeliest to take for a nucleus."""
    smear = Smear(int(rng.integers(2**31)), thickness=rng.uniform(1.03, 1.6))
    image = paint(smear, _view(3 * _SIDE_PX), cells=[])
    inner = slice(_SIDE_PX // 2, -_SIDE_PX // 2)
    _, _, (left, top), _ = cv2.minMaxLoc(cv2.blur(image[..., 1], (31, 31))[inner, inner])
    return image[top : top + _SIDE_PX, left : left + _SIDE_PX]
