"""From labelled cells to a model file, and how good it is."""
