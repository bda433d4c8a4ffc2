"""Signed models: receiving, trying, installing and rolling back."""
