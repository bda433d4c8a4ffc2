"""How full the sharpness bar is."""

import math
import threading

import cv2

from leukoscope.instrument.assembly import View
from leukoscope.vision.image import Image
from leukoscope.vision.patch import resize
from leukoscope.vision.sharpness import crispness

_FULLEST_BLUR = 0.5
_THUMBNAIL_PX = (48, 36)
_LEAST_LIKENESS = 0.5
_SAME_PLACE_UM = 5


class FocusMeter:
    """Holds a frame against the best of its own place, since sharpness compares heights and not places."""

    def __init__(self) -> None:
        self._best: View | None = None
        self._lock = threading.Lock()

    def read(self, view: View, um_per_px: float) -> tuple[float, bool]:
        """The bar, from 0 to 1, and whether the frame is plainly blurred."""
        blurred = not crispness(view.frame, um_per_px)
        with self._lock:
            best = self._best
            if not best or view.sharpness > best.sharpness or _is_elsewhere(view, best, blurred):
                best = self._best = view
        share = view.sharpness / best.sharpness if best.sharpness else 0.0
        return share * (_FULLEST_BLUR if blurred else 1), blurred


def _is_elsewhere(view: View, best: View, blurred: bool) -> bool:
    if view.position and best.position and math.dist(view.position[:2], best.position[:2]) > _SAME_PLACE_UM:
        return True
    # Only the picture tells of a hand on the stage, or of another slide; and a blur resembles nothing.
    likeness = cv2.matchTemplate(_thumbnail(view.frame), _thumbnail(best.frame), cv2.TM_CCOEFF_NORMED).item()
    return not blurred and likeness < _LEAST_LIKENESS


def _thumbnail(frame: Image) -> Image:
    return resize(cv2.extractChannel(frame, 1), *_THUMBNAIL_PX)
