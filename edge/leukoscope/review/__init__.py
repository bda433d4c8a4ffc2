"""A person's corrections and signature, kept beside the model's own count."""

EXPORT_LIMIT = 5000
"""The most cells in an export, unless more are asked for."""
