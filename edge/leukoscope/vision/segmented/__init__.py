"""Outlines of nucleus and cell, and the geometry and texture within them, after the mean-shift paper."""
