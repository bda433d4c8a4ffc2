"""Scanning a smear: track, focus, de-duplication and the loop that joins them."""
