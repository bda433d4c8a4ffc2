"""Measuring every view of every cell, on all cores and through a cache on disk."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import cv2
import joblib
import numpy as np

import leukoscope
from leukoscope.model.features import EMBEDDING, measurer
from leukoscope.model.recipe import Block
from leukoscope.progress import progress
from leukoscope.simulator import optics
from leukoscope.vision.image import Floats, Image
from leukoscope.vision.patch import centre_crop
from leukoscope_trainer.data import augment
from leukoscope_trainer.data.cells import Cells

_CHUNK = 200
_SURROUNDINGS_PER_CHUNK = 24
_CACHE_LIMIT = "4G"

Measurements = list[list[Floats]]
"""By block, then by view. Each cell has `1 + copies` views in a row: itself, then its augmented copies."""


def measure_cells(
    cells: Cells,
    blocks: Sequence[Block],
    copies: int,
    seed: int,
    embedding_onnx: bytes | None = None,
) -> Measurements:
    """Run each block's measure on each view."""
    memory = joblib.Memory(cache_folder(), verbose=0)
    rng = np.random.default_rng(seed)
    starts = range(0, len(cells.patches), _CHUNK)
    some = _SURROUNDINGS_PER_CHUNK if copies else 0
    jobs = (
        joblib.delayed(_measure_chunk)(
            np.stack(cells.patches[start : start + _CHUNK]),
            [cells.surroundings[index] for index in rng.permutation(len(cells.surroundings))[:some]],
            blocks,
            copies,
            (seed, start),
            embedding_onnx,
            memory,
        )
        for start in starts
    )
    # Starting workers takes longer than a few chunks do.
    run = joblib.Parallel(n_jobs=-1 if len(starts) > 3 else 1, return_as="generator", max_nbytes=None)
    measurements: Measurements = [[] for _ in blocks]
    for chunk in progress(run(jobs), "features", len(starts)):
        for so_far, more in zip(measurements, chunk, strict=True):
            so_far += more
    memory.reduce_size(bytes_limit=_CACHE_LIMIT)
    return measurements


def cache_folder() -> Path:
    """Where work that can be done again is kept."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "leukoscope")


def views(
    patches: Sequence[Image], surroundings: Sequence[Image], copies: int, seed: Sequence[int]
) -> list[Image]:
    """Each patch's own crop, followed by its augmented copies."""
    rng = np.random.default_rng(seed)
    return [
        augment.augment(patch, rng, surroundings) if copy else centre_crop(patch)
        for patch in patches
        for copy in range(1 + copies)
    ]


def _measure_chunk(
    patches: Image,
    surroundings: Sequence[Image],
    blocks: Sequence[Block],
    copies: int,
    seed: tuple[int, int],
    embedding_onnx: bytes | None,
    memory: joblib.Memory,
) -> Measurements:
    cv2.setNumThreads(1)
    key = joblib.hash((patches, surroundings, copies, seed if copies else None, code_version()))
    crops = cache(lambda: views(list(patches), surroundings, copies, seed))
    cached = memory.cache(_measure_block, ignore=["embedding_onnx", "crops"])
    keys = [key + joblib.hash(embedding_onnx) if block.kind == EMBEDDING else key for block in blocks]
    packed = [
        cached(block_key, Block(block.kind, block.settings), embedding_onnx, crops)
        for block_key, block in zip(keys, blocks, strict=True)
    ]
    return [np.split(values, ends[:-1]) for values, ends in packed]


def _measure_block(
    key: str, block: Block, embedding_onnx: bytes | None, crops: Callable[[], list[Image]]
) -> tuple[Floats, Floats]:
    """`key` stands for the crops and network in the cache. One long array is stored far faster than many short."""
    measure = measurer(block, embedding_onnx)
    values = [measure(crop) for crop in crops()]
    return np.concatenate(values), np.cumsum([len(value) for value in values])


@cache
def code_version(*more: Path) -> str:
    """Changes whenever code that a measurement may depend on does, or `more`, so that a cache is never stale."""
    sources = [
        *sorted(Path(leukoscope.__file__).parent.glob("vision/**/*.py")),
        Path(augment.__file__),
        Path(optics.__file__),
        *more,
    ]
    return str(joblib.hash([cv2.__version__, *(source.read_bytes() for source in sources)]))
