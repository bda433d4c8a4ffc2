"""Figures."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure


def confusion_figure(confusion: Sequence[Sequence[int]], classes: Sequence[str], title: str) -> Figure:
    """Rows are the true classes, which come first in `classes`; shades are shares of a row."""
    counts = np.array(confusion)
    shares = counts / counts.sum(axis=1, keepdims=True)
    # A dollar sign in a user's class name would start a formula.
    names = [name.replace("_", " ").replace("$", r"\$") for name in classes]
    figure = Figure(figsize=(2.8 + 0.55 * counts.shape[1], 2.4 + 0.5 * len(counts)), layout="constrained")
    axes = figure.subplots()
    axes.imshow(np.sqrt(shares), cmap="Purples", vmin=0, vmax=1)
    for row, column in zip(*np.nonzero(counts), strict=True):
        colour = "white" if shares[row, column] > 0.35 else "black"
        axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour)
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
    axes.set_yticks(range(len(counts)), names[: len(counts)])
    axes.set(xlabel="answer", ylabel="truth", title=title)
    return figure
