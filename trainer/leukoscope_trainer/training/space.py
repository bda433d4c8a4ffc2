"""Learning the space in which the SVM works: vocabularies, then one projection of all blocks."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

import numpy as np
from sklearn.cluster import MiniBatchKMeans
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from leukoscope.errors import InputError
from leukoscope.model.features import EMBEDDING, encoder, vocabulary_name
from leukoscope.model.file import PROJECTION
from leukoscope.model.graph import Graph
from leukoscope.model.recipe import Block, Recipe
from leukoscope.progress import working
from leukoscope.vision.image import Floats
from leukoscope_trainer.data.cells import Mask
from leukoscope_trainer.training.export import export_projection, export_vocabulary
from leukoscope_trainer.training.measure import Measurements

_DESCRIPTORS_PER_WORD = 200
_WIDEST_COVARIANCE = 3000

Step = Callable[[str], AbstractContextManager[None]]
"""Wraps each named step of training, to show it or to time it."""


def fit_space(
    measurements: Measurements, training: Mask, recipe: Recipe, seed: int, step: Step = working
) -> tuple[dict[str, bytes], Floats]:
    """Learn from the training views alone; return the graphs, and every view's features."""
    graphs, parts = {}, []
    for index, (block, values) in enumerate(zip(recipe.blocks, measurements, strict=True)):
        if block.words:
            seen = [values[view] for view in np.flatnonzero(training)]
            with step("vocabulary"):
                graphs[vocabulary_name(index)] = fit_vocabulary(seen, block.words, seed)
        encode = encoder(block, graphs.get(vocabulary_name(index)))
        with step("histograms"):
            parts.append(np.stack([encode(value) for value in values]))
    with step("projection"):
        graphs[PROJECTION] = fit_projection([part[training] for part in parts], recipe)
        return graphs, Graph(graphs[PROJECTION], "variable")(np.hstack(parts))


def fit_vocabulary(descriptors: Sequence[Floats], words: int, seed: int) -> bytes:
    """k-means on a sample of the views' descriptors, as ONNX."""
    rng = np.random.default_rng(seed)
    total = sum(len(rows) for rows in descriptors)
    if total < words:
        raise InputError(f"the images hold {total} keypoints, too few for a vocabulary of {words} words")
    share = _DESCRIPTORS_PER_WORD * words / total
    sample = np.vstack([rows[rng.random(len(rows)) < share] for rows in descriptors]).astype(np.float32)
    kmeans = MiniBatchKMeans(words, init="random", n_init=1, batch_size=4096, max_iter=12, random_state=seed)
    return export_vocabulary(kmeans.fit(sample), sample)


def fit_projection(parts: Sequence[Floats], recipe: Recipe) -> bytes:
    """Give each block its weight and the whole a variance of 1, then keep the principal components."""
    vectors = np.hstack(parts)
    scaler = StandardScaler().fit(vectors)
    norm = np.hypot.reduce([block.weight for block in recipe.blocks])
    scaler.scale_ = norm * np.concatenate([_spread(*pair) for pair in zip(recipe.blocks, parts, strict=True)])
    if not recipe.scaled:
        scaler.scale_[:] = 1
    # A pyramid's covariance matrix would have up to a hundred million entries.
    solver = "covariance_eigh" if vectors.shape[1] <= _WIDEST_COVARIANCE else "randomized"
    pca = PCA(min(recipe.components, *vectors.shape), svd_solver=solver, random_state=0)
    pca.fit(scaler.transform(vectors))
    return export_projection(make_pipeline(scaler, pca), vectors)


def _spread(block: Block, vectors: Floats) -> Floats:
    """What to divide each feature by. Words and embeddings share one unit; other features each have their own."""
    variance = vectors.var(axis=0, dtype=np.float64)
    if block.words or block.kind == EMBEDDING:
        variance[:] = variance.mean()
    spread: Floats = np.sqrt(np.where(variance > 1e-10, variance, 1) * len(variance)) / block.weight
    return spread
