"""The array types that the vision code passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# OpenCV's stubs do not carry element types through, so the names say what the types cannot.
Image = NDArray[Any]
"""8 bits a channel: height × width × 3 in B, G, R order, or height × width for grey and masks."""

Floats = NDArray[Any]
"""Floating-point values, 32-bit unless a function says otherwise."""


def as_mask(chosen: NDArray[np.bool_]) -> Image:
    """255 where chosen and 0 elsewhere, as OpenCV wants it."""
    return chosen.view(np.uint8) * np.uint8(255)
