"""The smear as a perfect camera in perfect focus would see it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from leukoscope.simulator.drawn import SMALL_CELL_UM
from leukoscope.simulator.red_cells import scatter, small_cell_pictures
from leukoscope.simulator.smear import Smear, TrueCell
from leukoscope.simulator.sprite import Sprite
from leukoscope.vision.image import Floats, Image
from leukoscope.vision.patch import PATCH_UM, WHITE, resize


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


def paint(smear: Smear, view: View, cells: Sequence[TrueCell] | None = None) -> Image:
    """The view of the smear. `cells` replaces its nucleated cells."""
    if cells is None:
        cells = smear.cells_within(*view.box_um(PATCH_UM * 0.75))
    places, pictures = scatter(smear.seed, *view.box_um(SMALL_CELL_UM / 2), smear.thickness)
    for cell in cells:
        clear = np.hypot(*(places - (cell.x_um, cell.y_um)).T) > smear.sprite(cell).clear_um
        places, pictures = places[clear], pictures[clear]
    image = _stamp_small_cells(view, places, pictures)
    for cell in cells:
        x, y = view.to_px(np.array([cell.x_um, cell.y_um]))
        _lay(image, smear.sprite(cell), x, y, view)
    return image


def _stamp_small_cells(view: View, places: Floats, numbers: Floats) -> Image:
    pictures = small_cell_pictures(view.um_per_px)
    side = len(pictures[0])
    width, height = view.size_px
    canvas = np.full((height + 2 * side, width + 2 * side, 3), WHITE, np.uint8)
    corners = view.to_px(places) + side // 2
    seen = ((corners > 0) & (corners < (width + side, height + side))).all(axis=1)
    for (left, top), number in zip(corners[seen].tolist(), numbers[seen].tolist(), strict=True):
        window = canvas[top : top + side, left : left + side]
        cv2.multiply(window, pictures[number], dst=window, scale=1 / WHITE)
    return canvas[side:-side, side:-side]


def _lay(image: Image, sprite: Sprite, x: int, y: int, view: View) -> None:
    side = round(len(sprite.image) * sprite.um_per_px / view.um_per_px)
    left, top = x - side // 2, y - side // 2
    window = image[max(top, 0) : max(top + side, 0), max(left, 0) : max(left + side, 0)]
    if not window.size:
        return
    picture, opacity = resize(sprite.image, side, side), cv2.resize(sprite.opacity, (side, side))
    if not np.array_equal(view.turn, np.eye(2)):
        middle = np.full(2, (side - 1) / 2)
        warp = np.column_stack([view.turn.T, middle - view.turn.T @ middle])
        picture = cv2.warpAffine(picture, warp, (side, side), None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
        opacity = cv2.warpAffine(opacity, warp, (side, side))
    row, column = max(-top, 0), max(-left, 0)
    part = np.s_[row : row + window.shape[0], column : column + window.shape[1]]
    window[:] = cv2.blendLinear(picture[part], window, opacity[part], 1 - opacity[part])
