"""The model file, its inference and the shipped model."""
