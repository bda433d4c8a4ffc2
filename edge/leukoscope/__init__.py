"""Leukoscope's runtime: everything that the device installs."""

import os

# onnxruntime reads this once, as it is imported. Every route to it passes through this package.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__version__ = "0.1.0"
