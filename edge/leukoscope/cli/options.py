"""Options that several commands share."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from leukoscope import UM_PER_PX_RANGE

Number = TypeVar("Number", int, float)


def between(kind: Callable[[str], Number], low: Number, high: Number) -> Callable[[str], Number]:
    """An argparse type for a number within limits."""

    def number(text: str) -> Number:
        value = kind(text)
        if not low <= value <= high:
            raise argparse.ArgumentTypeError(f"{text} is not between {low} and {high}")
        return value

    return number


def add_json(parser: argparse.ArgumentParser) -> None:
    """`--json`."""
    parser.add_argument("--json", action="store_true", help="print only JSON on standard output")


def add_model(parser: argparse.ArgumentParser) -> None:
    """`--model`; None stands for the shipped model."""
    parser.add_argument("--model", type=Path, metavar="FILE", help="a model file (default: the shipped one)")


def add_scale(parser: argparse.ArgumentParser) -> None:
    """`--um-per-px`; None asks for an estimate."""
    parser.add_argument(
        "--um-per-px",
        type=between(float, *UM_PER_PX_RANGE),
        metavar="F",
        help="micrometres per pixel (default: estimated from the red cells)",
    )
