"""The smear as a camera with even light and no noise would see it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from leukoscope.simulator import optics
from leukoscope.simulator.drawn import SMALL_CELL_UM
from leukoscope.simulator.red_cells import scatter, small_cell_pictures
from leukoscope.simulator.smear import Smear, TrueCell
from leukoscope.simulator.sprite import Sprite
from leukoscope.vision.image import Floats, Image
from leukoscope.vision.patch import PATCH_UM, WHITE, resize

# Red cells are drawn once for each step of defocus, in depths of field.
_DEFOCUS_STEP = 0.25


@dataclass(frozen=True)
class View:
    """A frame's place on the slide."""

    centre_um: tuple[float, float]
    size_px: tuple[int, int]
    um_per_px: float
    turn: Floats
    """The matrix from µm along the frame's axes to µm along the slide's."""

    def to_px(self, places_um: Floats) -> Floats:
        """The pixels at which places on the slide (n × 2) appear."""
        # Rounding the two terms apart moves all cells together, as a real slide does.
        scale = self.turn / self.um_per_px
        offsets = np.round(places_um @ scale) - np.round(np.array(self.centre_um) @ scale)
        pixels: Floats = offsets.astype(int) + np.array(self.size_px) // 2
        return pixels

    def box_um(self, margin_um: float) -> tuple[Floats, Floats]:
        """The low and high corners of a box on the slide that holds the frame."""
        half = np.abs(self.turn) @ (np.array(self.size_px) * self.um_per_px / 2 + margin_um)
        return self.centre_um - half, self.centre_um + half


@dataclass(frozen=True)
class Focus:
    """How a view is focused."""

    defocus_um: Callable[[Floats, Floats], Floats]
    """How far Z is past focus, at each x and y of the slide."""
    depth_of_field_um: float


def paint(
    smear: Smear, view: View, cells: Sequence[TrueCell] | None = None, focus: Focus | None = None
) -> Image:
    """The view of the smear: perfect, or with each cell at its own `focus`. `cells` replaces the nucleated ones."""
    if cells is None:
        cells = smear.cells_within(*view.box_um(PATCH_UM * 0.75))
    places, pictures = scatter(smear.seed, *view.box_um(SMALL_CELL_UM / 2), smear.thickness)
    for cell in cells:
        clear = np.hypot(*(places - (cell.x_um, cell.y_um)).T) > smear.sprite(cell).clear_um
        places, pictures = places[clear], pictures[clear]
    if focus is None:
        stamps = [small_cell_pictures(view.um_per_px)[number] for number in pictures.tolist()]
    else:
        # Each picture rounds at its own fraction of a step, so that a field as a whole changes smoothly with Z.
        steps = focus.defocus_um(*places.T) / focus.depth_of_field_um / _DEFOCUS_STEP + pictures * 0.618 % 1
        stamps = [
            _small_cells_at(step, view.um_per_px, focus.depth_of_field_um, smear.mount)[number]
            for step, number in zip(np.floor(steps).tolist(), pictures.tolist(), strict=True)
        ]
    image = _stamp(view, places, stamps)
    for cell in cells:
        picture, opacity = _turned(smear.sprite(cell), view)
        if focus:
            defocus_um = float(focus.defocus_um(np.array(cell.x_um), np.array(cell.y_um)))
            picture = optics.defocus(
                picture, defocus_um, view.um_per_px, focus.depth_of_field_um, smear.mount
            )
            blur_px = optics.blur_um(defocus_um, focus.depth_of_field_um) / view.um_per_px
            opacity = cv2.GaussianBlur(opacity, (0, 0), max(blur_px, 0.1))
        _lay(image, picture, opacity, *view.to_px(np.array([cell.x_um, cell.y_um])))
    return image


@lru_cache(maxsize=96)
def _small_cells_at(step: float, um_per_px: float, depth_um: float, mount: optics.Mount) -> list[Image]:
    defocus_um = step * _DEFOCUS_STEP * depth_um
    halo_px = math.ceil(2.5 * optics.blur_um(abs(defocus_um) + depth_um / 2, depth_um) / um_per_px)
    pictures = np.array(small_cell_pictures(um_per_px))
    padded = np.pad(pictures, [(0, 0), *[(halo_px, halo_px)] * 2, (0, 0)], constant_values=WHITE)
    return np.vsplit(
        optics.defocus(np.vstack(list(padded)), defocus_um, um_per_px, depth_um, mount), len(padded)
    )


def _stamp(view: View, places: Floats, stamps: Sequence[Image]) -> Image:
    margin = max(map(len, stamps), default=1)
    width, height = view.size_px
    canvas = np.full((height + 2 * margin, width + 2 * margin, 3), WHITE, np.uint8)
    for (x, y), stamp in zip(view.to_px(places).tolist(), stamps, strict=True):
        side = len(stamp)
        left, top = x + margin - (side + 1) // 2, y + margin - (side + 1) // 2
        if 0 <= left < width + margin and 0 <= top < height + margin:
            window = canvas[top : top + side, left : left + side]
            cv2.multiply(window, stamp, dst=window, scale=1 / WHITE)
    return canvas[margin:-margin, margin:-margin]


def _turned(sprite: Sprite, view: View) -> tuple[Image, Floats]:
    """A sprite on bare glass, and its opacity, at the view's scale and angle."""
    side = round(len(sprite.image) * sprite.um_per_px / view.um_per_px)
    picture, opacity = resize(sprite.image, side, side), cv2.resize(sprite.opacity, (side, side))
    if not np.array_equal(view.turn, np.eye(2)):
        middle = np.full(2, (side - 1) / 2)
        warp = np.column_stack([view.turn.T, middle - view.turn.T @ middle])
        picture = cv2.warpAffine(picture, warp, (side, side), None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
        opacity = cv2.warpAffine(opacity, warp, (side, side))
    return _faded(picture, 1 - opacity), opacity


def _faded(image: Image, share: Floats) -> Image:
    return cv2.blendLinear(np.full_like(image, WHITE), image, share, 1 - share)


def _lay(image: Image, picture: Image, opacity: Floats, x: int, y: int) -> None:
    side = len(picture)
    left, top = x - side // 2, y - side // 2
    window = image[max(top, 0) : max(top + side, 0), max(left, 0) : max(left + side, 0)]
    if not window.size:
        return
    row, column = max(-top, 0), max(-left, 0)
    part = np.s_[row : row + window.shape[0], column : column + window.shape[1]]
    window[:] = cv2.multiply(_faded(window, opacity[part]), picture[part], scale=1 / WHITE)
