"""A recipe: which blocks of features describe a cell, and how the SVM over them is fitted."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Block:
    """One way of measuring a crop."""

    kind: str
    """A key of `features.MEASURES`, or `embedding`."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Keyword arguments of that measure."""
    words: int = 0
    """The vocabulary's size, for a measure that gives local descriptors."""
    weight: float = 1.0
    """The block's spread among the others, each having been scaled to 1."""


@dataclass(frozen=True)
class Recipe:
    """All that training needs besides the cells."""

    name: str
    blocks: tuple[Block, ...]
    components: int = 96
    """The principal components that the SVM sees."""
    copies: int = 0
    """Augmented copies of each training cell."""
    kernel: str = "rbf"
    cost: float = 10.0
    """The SVM's C."""
    gamma: float = 1.0
    """The RBF kernel's γ, in units of one over the features' total variance."""

    @staticmethod
    def from_json(data: Mapping[str, Any]) -> "Recipe":
        """The inverse of `dataclasses.asdict`."""
        return Recipe(**{**data, "blocks": tuple(Block(**block) for block in data["blocks"])})
