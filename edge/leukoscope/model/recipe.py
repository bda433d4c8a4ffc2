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
    levels: int = 1
    """Words on a square grid are counted in each part of a quadtree this deep: 3 gives 1 + 4 + 16 histograms."""
    level_weight: float = 1.0
    """What a count in each level is worth, against one in the level above."""
    root: bool = True
    """Whether to take each share's square root, which stops a few common words from drowning the rest."""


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
    scaled: bool = True
    """Whether the features are scaled to a total variance of 1. If not, weights are ignored and γ is absolute."""
    search: str = "none"
    """The grid from which training chooses the kernel, C and γ: `none`, `coarse` or `full`."""
    balance: str = "none"
    """How training makes up for rare classes: `none`, `weights`, `borderline-smote` or `svm-smote`."""

    @staticmethod
    def from_json(data: Mapping[str, Any]) -> "Recipe":
        """The inverse of `dataclasses.asdict`."""
        return Recipe(**{**data, "blocks": tuple(Block(**block) for block in data["blocks"])})
