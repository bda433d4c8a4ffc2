"""From a crop to the vector that the SVM reads. Training and inference both go through here."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from leukoscope.model.graph import Graph
from leukoscope.model.recipe import Block
from leukoscope.vision.colour_shape import colour_shape
from leukoscope.vision.image import Floats, Image
from leukoscope.vision.keypoints import ofast_descriptors

EMBEDDING = "embedding"

MEASURES: dict[str, Callable[..., Floats]] = {
    "ofast": ofast_descriptors,
    "colour_shape": colour_shape,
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
    measure = MEASURES[block.kind]
    return lambda crop: measure(crop, **block.settings)


def encoder(block: Block, vocabulary_onnx: bytes | None) -> Callable[[Floats], Floats]:
    """The rest of a block: descriptors become a bag of words, and a vector stays as it is."""
    if not block.words:
        return lambda vector: vector
    vocabulary = Graph(vocabulary_onnx or b"", "label")

    def bag_of_words(descriptors: Floats) -> Floats:
        if not len(descriptors):
            return np.zeros(block.words, np.float32)
        counts = np.bincount(vocabulary(descriptors.astype(np.float32)), minlength=block.words)
        # The square root stops a few common words from drowning the rest.
        return np.asarray(np.sqrt(counts / len(descriptors)), np.float32)

    return bag_of_words


def describer(blocks: Sequence[Block], graphs: Mapping[str, bytes]) -> Callable[[Image], Floats]:
    """All blocks, side by side."""
    steps = [
        (measurer(block, graphs.get(EMBEDDING)), encoder(block, graphs.get(vocabulary_name(index))))
        for index, block in enumerate(blocks)
    ]
    return lambda crop: np.concatenate([encode(measure(crop)) for measure, encode in steps])
