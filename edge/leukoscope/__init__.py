"""Leukoscope's runtime: everything that the device installs."""

import os

__version__ = "0.1.0"

MAX_IMAGE_PIXELS = 200_000_000
MAX_TARGET_CELLS = 10_000
EXPORT_LIMIT = 5000
"""The most cells in an export, unless more are asked for."""
UM_PER_PX_RANGE = (0.01, 2.0)

# These libraries read their settings once, as they are imported. Every route to them passes through here.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OPENCV_IO_MAX_IMAGE_PIXELS", str(MAX_IMAGE_PIXELS))
os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")
