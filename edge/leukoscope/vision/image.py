"""The array types that the vision code passes around."""

from typing import Any

from numpy.typing import NDArray

# OpenCV's stubs do not carry element types through, so the names say what the types cannot.
Image = NDArray[Any]
"""8 bits a channel: height × width × 3 in B, G, R order, or height × width for grey and masks."""

Floats = NDArray[Any]
"""Floating-point values, 32-bit unless a function says otherwise."""
