"""Labelled cells: listing, reading, splitting and augmenting them."""
