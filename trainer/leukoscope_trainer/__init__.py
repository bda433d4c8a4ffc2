"""Leukoscope's desktop side: data sets, training, export, studies and deployment."""

# Importing the runtime first turns onnxruntime's telemetry off.
from leukoscope import __version__

__all__ = ["__version__"]
