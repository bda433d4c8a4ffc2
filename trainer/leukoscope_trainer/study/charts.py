"""The charts of a study. Each takes the document's `recipes`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from leukoscope_trainer.study.summary import METRICS

Rows = Mapping[str, Mapping[str, Any]]


def box_figure(rows: Rows) -> Figure:
    """Each measure's spread over the folds."""
    figure = Figure(figsize=(12, 1 + 0.35 * len(rows)), layout="constrained")
    panels = figure.subplots(1, len(METRICS), sharey=True)
    for axes, (metric, title) in zip(panels, METRICS.items(), strict=True):
        axes.boxplot(
            [[fold[metric] for fold in row["folds"]] for row in rows.values()], orientation="horizontal"
        )
        axes.set_title(title)
        axes.grid(axis="x", alpha=0.3)
    panels[0].set_yticks(range(1, len(rows) + 1), list(rows))
    panels[0].invert_yaxis()
    return figure


def steps_figure(rows: Rows) -> Figure:
    """Where one fold's time goes."""
    figure = Figure(figsize=(8, 1.8 + 0.35 * len(rows)), layout="constrained")
    axes = figure.subplots()
    so_far = np.zeros(len(rows))
    fullest = max((row["seconds"] for row in rows.values()), key=len)
    for step in fullest:
        seconds = [row["seconds"].get(step, 0) for row in rows.values()]
        axes.barh(list(rows), seconds, left=so_far, label=step)
        so_far += seconds
    axes.invert_yaxis()
    axes.set(xlabel="CPU seconds for one fold", xlim=(0, 1.05 * so_far.max()))
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return figure


def trade_off_figure(rows: Rows) -> Figure:
    """Accuracy, with its standard deviation over the folds, against the time for one cell."""
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    for index, (name, row) in enumerate(rows.items()):
        spread = np.std([fold["accuracy"] for fold in row["folds"]], ddof=1)
        marker = "os^D"[index // 10 % 4]  # the colours repeat after ten
        axes.errorbar(
            row["ms_per_cell"], 100 * row["accuracy"], 100 * spread, fmt=marker, capsize=3, label=name
        )
    axes.set(xscale="log", xlabel="CPU milliseconds a cell", ylabel="accuracy, %")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", frameon=False)
    return figure
