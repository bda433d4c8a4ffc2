"""Comparing recipes by paper 1's protocol."""
