"""Measuring a microscope's optics and stage, and keeping what was measured."""
