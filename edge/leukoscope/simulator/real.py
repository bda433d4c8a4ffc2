"""Real cells for the virtual smear, from folders that hold a folder of single-cell images for each class."""

import logging
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from leukoscope.domain.classes import class_name
from leukoscope.errors import InputError
from leukoscope.images import images_in, read_image
from leukoscope.simulator.sprite import Sprite
from leukoscope.vision.image import Floats, Image
from leukoscope.vision.patch import CROP_PX, PATCH_PX, PATCH_UM, PATCH_UM_PER_PX, resize, white_balance

log = logging.getLogger(__name__)

_REACH_UM = CROP_PX * PATCH_UM_PER_PX / 2
_LOBE_GAP_PX = 15
_SECOND_NUCLEUS_UM2 = 10


class RealCells:
    """Each image is taken to be 36 µm wide, and is laid down with the red cells around its cell.

    The classes keep the shares that they have in the folders. Images are dealt like cards, so none returns
    before its class is used up. One that shows a second nucleated cell is passed over, since the truth would
    not know of that cell.
    """

    spacing_um = PATCH_UM

    def __init__(self, folders: Sequence[Path]) -> None:
        self._paths: dict[str, list[Path]] = {}
        for folder in folders:
            if not folder.is_dir():
                raise InputError(f"{folder}: no such folder")
            paths = [path for path in images_in(folder) if path.parent != folder]
            if not paths:
                raise InputError(f"{folder}: expected a folder of images for each class, such as neutrophil/")
            for path in paths:
                self._paths.setdefault(class_name(path.relative_to(folder).parts[0]), []).append(path)
        self.labels = frozenset(self._paths)
        self.mix = {label: float(len(self._paths[label])) for label in sorted(self.labels)}
        self._decks: dict[str, list[int]] = {label: [] for label in self.labels}

    def path(self, label: str, key: int) -> Path:
        """The image behind a cell of the smear."""
        return self._paths[label][key]

    def pick(self, label: str, rng: np.random.Generator) -> int:
        """Deal the next image of the class that shows one cell only."""
        deck, count = self._decks[label], len(self._paths[label])
        for _ in range(2 * count):
            if not deck:
                deck += rng.permutation(count).tolist()
            key = deck.pop()
            try:
                if shows_one_cell(self._square(label, key)):
                    return key
            except InputError as error:
                log.warning("left out of the smear: %s", error)
        raise InputError(f"{self.path(label, 0).parent}: no image shows a single cell in its centre")

    def sprite(self, label: str, key: int) -> Sprite:
        """The image, fading into the slide outside the part that a model reads."""
        image = self._square(label, key)
        return Sprite(image, _opacity(len(image)), PATCH_UM / len(image), clear_um=PATCH_UM / 2 + 1)

    def _square(self, label: str, key: int) -> Image:
        image = read_image(self.path(label, key))
        side = min(image.shape[:2])
        top, left = (image.shape[0] - side) // 2, (image.shape[1] - side) // 2
        return white_balance(image[top : top + side, left : left + side])


def _opacity(side_px: int) -> Floats:
    axis = np.linspace(-PATCH_UM / 2, PATCH_UM / 2, side_px, dtype=np.float32) ** 6
    rounded_square = (axis + axis[:, None]) ** (1 / 6)
    opacity: Floats = np.clip((PATCH_UM / 2 - rounded_square) / 3, 0, 1)
    return opacity


def shows_one_cell(image: Image) -> bool:
    """Whether all that is stained like a nucleus forms one body, near the centre of a white-balanced image.

    It is a plain colour rule, and not the product's locator, which would keep just the images that suit it.
    """
    blue, green, _ = cv2.split(resize(image, PATCH_PX, PATCH_PX).astype(np.int16))
    violet = ((green < 115) & (blue - green > 65)).astype(np.uint8)
    stained = cv2.morphologyEx(violet, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (_LOBE_GAP_PX, _LOBE_GAP_PX))
    _, _, bodies, _ = cv2.connectedComponentsWithStats(cv2.morphologyEx(stained, cv2.MORPH_CLOSE, disc))
    nuclei = [box for box in bodies[1:] if box[cv2.CC_STAT_AREA] * PATCH_UM_PER_PX**2 >= _SECOND_NUCLEUS_UM2]
    edges = [
        edge for left, top, width, height, _ in nuclei for edge in (left, top, left + width, top + height)
    ]
    return len(nuclei) <= 1 and all(abs(edge - PATCH_PX / 2) * PATCH_UM_PER_PX < _REACH_UM for edge in edges)
