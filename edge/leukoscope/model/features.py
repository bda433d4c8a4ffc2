"""From a crop to the vector that the SVM reads. Training and inference both go through here."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib import import_module
from math import isqrt

import numpy as np

from leukoscope.model.graph import Graph
from leukoscope.model.recipe import Block
from leukoscope.vision.image import Floats, Image

EMBEDDING = "embedding"
LOCAL = "local"
SEGMENTED = "segmented"

# A module of `vision` and its function, by name, so that a model imports only the measures that it uses.
MEASURES = {
    "ofast": ("keypoints", "ofast_descriptors"),
    "colour_shape": ("colour_shape", "colour_shape"),
    LOCAL: ("local.descriptors", "local_descriptors"),
    SEGMENTED: ("segmented.features", "segmented_features"),
}
"""Each gives a vector or, for a block with words, one row for each local descriptor."""


def vocabulary_name(index: int) -> str:
    """The name of the vocabulary graph of a recipe's block."""
    return f"vocabulary{index}"


def measurer(block: Block, embedding_onnx: bytes | None) -> Callable[[Image], Floats]:
    """The part of a block that needs no vocabulary, which the trainer can therefore cache."""
    if block.kind == EMBEDDING:
        network = Graph(embedding_onnx or b"", EMBEDDING)
        return lambda crop: network(np.ascontiguousarray(crop[None]))[0]
    module, function = MEASURES[block.kind]
    measure: Callable[..., Floats] = getattr(import_module(f"leukoscope.vision.{module}"), function)
    return lambda crop: measure(crop, **block.settings)


def encoder(block: Block, vocabulary_onnx: bytes | None) -> Callable[[Floats], Floats]:
    """The rest of a block: descriptors become a bag of words, and a vector stays as it is."""
    if not block.words:
        return lambda vector: vector
    vocabulary = Graph(vocabulary_onnx or b"", "label")

    def bag_of_words(descriptors: Floats) -> Floats:
        if not len(descriptors):
            return np.zeros(block.words, np.float32)
        shares = word_counts(vocabulary(descriptors.astype(np.float32)), block) / len(descriptors)
        return np.asarray(np.sqrt(shares) if block.root else shares, np.float32)

    return bag_of_words


def word_counts(words: Floats, block: Block) -> Floats:
    """One histogram or, for a square grid of words given row by row, one for each part of the block's quadtree."""
    if block.levels == 1:
        return np.bincount(words, minlength=block.words)
    worth = block.level_weight ** np.arange(block.levels)
    return np.concatenate(
        [
            np.bincount(
                _parts(isqrt(len(words)), 2**level) * block.words + words, minlength=4**level * block.words
            )
            * (worth[level] / worth.sum())
            for level in range(block.levels)
        ]
    )


@cache
def _parts(points_across: int, parts_across: int) -> Floats:
    """The part in which each point of a square grid lies."""
    along = (2 * np.arange(points_across) + 1) * parts_across // (2 * points_across)
    return np.add.outer(along * parts_across, along).ravel()


def describer(blocks: Sequence[Block], graphs: Mapping[str, bytes]) -> Callable[[Image], Floats]:
    """All blocks, side by side."""
    steps = [
        (measurer(block, graphs.get(EMBEDDING)), encoder(block, graphs.get(vocabulary_name(index))))
        for index, block in enumerate(blocks)
    ]
    return lambda crop: np.concatenate([encode(measure(crop)) for measure, encode in steps])
