"""Two measures of focus: one to compare frames of one field, and one to compare different fields."""

import cv2
import numpy as np

from leukoscope.vision.image import Floats, Image
from leukoscope.vision.patch import resize

_WINDOW_UM = 170
_TILES = 4
_LEAST_SHARPNESS_SHARE = 0.2
_EXTRA_BLUR_PX = 1.5


def _middle(frame: Image, um_per_px: float) -> Image:
    """The green of the frame's middle: every stain absorbs it, and lenses are best there."""
    side = round(_WINDOW_UM / um_per_px)
    top, left = (max(length - side, 0) // 2 for length in frame.shape[:2])
    return cv2.extractChannel(frame[top : top + side, left : left + side], 1)


def _slope_energy(image: Floats) -> Floats:
    """The squared slope at each pixel, free of sensor noise.

    Each slope is multiplied by its neighbour along the edge, which shares its signal but not its noise.
    """
    across, down = image[:, 2:] - image[:, :-2], image[2:] - image[:-2]
    energy: Floats = across[:-2] * across[1:-1] + down[:, :-2] * down[:, 1:-1]
    return energy


def sharpness(frame: Image, um_per_px: float) -> float:
    """Higher is sharper. It rises all the way to focus from some 50 µm out, and ignores the lamp's level.

    It also grows with the number of cells in view, so it compares only frames of the same field.
    """
    green = _middle(frame, um_per_px)
    zoom = min(um_per_px / 0.8, 1.0)
    small = resize(green, round(green.shape[1] * zoom), round(green.shape[0] * zoom)).astype(np.float32)
    return 1000 * max(float(_slope_energy(small).mean()), 0.0) / max(float(small.mean()), 1.0) ** 2


def softness(frame: Image, um_per_px: float) -> float:
    """The squared width of the edges in view, in µm², whatever their number and contrast. Lower is sharper.

    Near focus it follows a parabola in Z that is much the same for every field of a monolayer, so one frame
    tells how far off focus it is. Far from focus only noise is left, which can pass for fine edges, so
    trust it only where `has_edges`.
    """
    green = _middle(frame, um_per_px).astype(np.float32)
    fine = _halve(green) if um_per_px < 0.25 else green
    coarse = cv2.GaussianBlur(fine, (0, 0), _EXTRA_BLUR_PX)
    fine_energy, coarse_energy = (
        cv2.resize(_slope_energy(image), (_TILES, _TILES), interpolation=cv2.INTER_AREA)
        for image in (fine, coarse)
    )
    # The median over tiles keeps a granular white cell or a speck of dirt from passing for good focus.
    textured = coarse_energy >= 0.3 * coarse_energy.max()
    if not coarse_energy.max() > 0:
        return np.inf
    gain = float(np.median(fine_energy[textured] / coarse_energy[textured]))
    # For an edge blurred by σ, and then by s, the gain is √(1 + s²/σ²).
    extra_blur_um = _EXTRA_BLUR_PX * um_per_px * len(green) / len(fine)
    return extra_blur_um**2 / (gain**2 - 1) if gain > 1 else np.inf


def has_edges(frame_sharpness: float, usual_sharpness: float) -> bool:
    """Whether a frame's `softness` means anything, given the `sharpness` of a like field in focus."""
    return frame_sharpness >= _LEAST_SHARPNESS_SHARE * usual_sharpness


def _halve(image: Floats) -> Floats:
    return resize(image, image.shape[1] // 2, image.shape[0] // 2)
