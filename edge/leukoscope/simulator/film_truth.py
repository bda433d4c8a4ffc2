"""A drawn field together with the true places of its red cells and platelets."""

from typing import NamedTuple

import numpy as np

from leukoscope.simulator.red_cells import scatter, small_cell_pictures
from leukoscope.simulator.scene import Focus, View, paint
from leukoscope.simulator.smear import Smear
from leukoscope.vision.image import Floats, Image
from leukoscope.vision.patch import PATCH_UM, WHITE

_NOISE = 2.0


class DrawnFilm(NamedTuple):
    """Places are n × 2 pixels, of the cells whose centres lie in the frame."""

    image: Image
    um_per_px: float
    red_cells: Floats
    platelets: Floats


def drawn_film(
    seed: int,
    layers: float,
    size_px: tuple[int, int] = (1640, 1232),
    um_per_px: float = 0.21,
    defocus_um: float = 0.0,
) -> DrawnFilm:
    """An evenly lit field of this thickness, with a camera's noise."""
    smear, view = Smear(seed, thickness=layers), View((0, 0), size_px, um_per_px, np.eye(2))
    image = paint(smear, view, focus=Focus(lambda x_um, _: np.full(np.shape(x_um), defocus_um), 1.0))
    noise = _NOISE * np.random.default_rng(seed).standard_normal(image.shape, np.float32)
    low, high = view.box_um(0)
    places, pictures = scatter(seed, low, high, smear.thickness)
    shown = ((places > low) & (places < high)).all(axis=1)
    for cell in smear.cells_within(*view.box_um(PATCH_UM)):
        shown &= np.hypot(*(places - (cell.x_um, cell.y_um)).T) > smear.sprite(cell).clear_um
    absorbed = np.array([(picture[..., 1] < WHITE - 10).mean() for picture in small_cell_pictures(um_per_px)])
    red = (absorbed > np.median(absorbed) / 2)[pictures]
    noisy = np.clip(image + noise, 0, 255).astype(np.uint8)
    return DrawnFilm(noisy, um_per_px, view.to_px(places[shown & red]), view.to_px(places[shown & ~red]))
