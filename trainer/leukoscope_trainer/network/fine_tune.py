"""Fine-tuning the embedding network."""

import copy
import io
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import torch

from leukoscope.durable import write_durably
from leukoscope.errors import InputError
from leukoscope.progress import progress
from leukoscope.vision.image import Floats, Image
from leukoscope_trainer.data.cells import Cells
from leukoscope_trainer.network.batches import Batches
from leukoscope_trainer.network.embedder import Embedder, to_onnx

_BATCH = 32
_LEARNING_RATE = 1.1e-4
_HEAD_LEARNING_RATE = 1e-3
_SLOWER_EACH_BLOCK = 0.88
_FROZEN_BLOCKS = 2
_WARM_UP_STEPS = 120
_AVERAGE_EVERY = 8
# For most of the run the network sees only so many of a crop's tiles, which is quicker and curbs overfitting.
_TILES_SEEN_EARLY = 39
_EARLY_SHARE = 0.6

Scorer = Callable[[Sequence[Image]], Floats]
"""From crops to scores for the sorted classes."""


def fine_tune(
    cells: Cells,
    *,
    epochs: int,
    seed: int,
    threads: int,
    checkpoint: Path,
    after_epoch: Callable[[int, Scorer], None],
) -> bytes:
    """Train on augmented patches and return the embedder as ONNX. A run that was stopped resumes from `checkpoint`."""
    torch.manual_seed(seed)
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    classes, targets = np.unique(cells.labels, return_inverse=True)
    batches, per_epoch = Batches(cells, seed), max(1, len(targets) // _BATCH)
    embedder = Embedder().train()
    network = torch.nn.Sequential(embedder, torch.nn.Linear(embedder.size, len(classes)))
    torch.nn.init.zeros_(network[1].weight)
    optimiser = _optimiser(network)
    average = copy.deepcopy(network).eval()
    parts = {"network": network, "average": average, "optimiser": optimiser}
    run = joblib.hash((cells.labels, cells.groups, epochs, seed))
    epochs_done, difficulty = (
        _resume(checkpoint, run, parts) if checkpoint.exists() else (0, np.ones(len(targets)))
    )

    @torch.no_grad()  # type: ignore[untyped-decorator]
    def scores(crops: Sequence[Image]) -> Floats:
        with _half_precision():
            return np.vstack(
                [average(part).float() for part in torch.from_numpy(np.stack(crops)).split(_BATCH)]
            )

    for epoch in range(epochs_done, epochs):
        rng = np.random.default_rng((seed, epoch))
        torch.manual_seed(rng.integers(2**31))
        order = batches.epoch(difficulty, rng)
        for batch in progress(range(per_epoch), f"epoch {epoch + 1} of {epochs}"):
            step = epoch * per_epoch + batch
            done = step / (epochs * per_epoch)
            for group in optimiser.param_groups:
                group["lr"] = group["peak"] * _schedule(step, done)
            chosen = order[batch * _BATCH : (batch + 1) * _BATCH]
            seen = torch.randperm(len(embedder.round))[:_TILES_SEEN_EARLY] if done < _EARLY_SHARE else None
            with _half_precision():
                embeddings = embedder(torch.from_numpy(batches.crops(chosen, rng)), seen)
            loss, belief = _loss(network[1](embeddings.float()), torch.from_numpy(targets[chosen]), done)
            difficulty[chosen] += 0.5 * (1 - belief.numpy() - difficulty[chosen])
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 3.0)
            optimiser.step()
            if step % _AVERAGE_EVERY == 0:
                _move_towards(average, network, share=max(0.015, 6 / (6 + step / _AVERAGE_EVERY)))
        _save(checkpoint, parts, run=run, epochs_done=epoch + 1, difficulty=torch.from_numpy(difficulty))
        after_epoch(epoch + 1, scores)
    return to_onnx(
        average[0],
        batches.crops(np.arange(len(targets))[:: 1 + len(targets) // 64], np.random.default_rng(seed)),
    )


def _half_precision() -> Any:
    return torch.autocast("cpu", torch.bfloat16)


def _optimiser(network: Any) -> Any:
    """The early blocks already see edges and textures well, so they learn slowly or not at all."""
    embedder, head = network
    for frozen in (embedder.tiles, *embedder.blocks[:_FROZEN_BLOCKS]):
        frozen.requires_grad_(False)
    rates = [(head, _HEAD_LEARNING_RATE), (embedder.norm, _LEARNING_RATE)] + [
        (block, _LEARNING_RATE * _SLOWER_EACH_BLOCK**depth)
        for depth, block in enumerate(reversed(embedder.blocks[_FROZEN_BLOCKS:]))
    ]
    groups = [{"params": list(part.parameters()), "peak": rate} for part, rate in rates]
    return torch.optim.AdamW(groups, weight_decay=0.03, fused=True)


def _schedule(step: int, done: float) -> float:
    return min(1, (step + 1) / _WARM_UP_STEPS) * (0.03 + 0.97 * math.cos(math.pi / 2 * done) ** 2)


def _loss(scores: Any, targets: Any, done: float) -> tuple[Any, Any]:
    """Cross-entropy that, once the network can tell, listens less to implausible labels; and its belief in each."""
    each = torch.nn.functional.cross_entropy(scores, targets, label_smoothing=0.04, reduction="none")
    belief = scores.detach().softmax(1).gather(1, targets[:, None])[:, 0]
    return (each * (belief + 0.01) ** (0.2 * min(1.0, 2 * done))).mean(), belief


@torch.no_grad()  # type: ignore[untyped-decorator]
def _move_towards(average: Any, network: Any, share: float) -> None:
    for old, new in zip(average.parameters(), network.parameters(), strict=True):
        old.lerp_(new, share)


def _save(checkpoint: Path, parts: dict[str, Any], **more: Any) -> None:
    data = io.BytesIO()
    torch.save({name: part.state_dict() for name, part in parts.items()} | more, data)
    write_durably(checkpoint, data.getvalue())


def _resume(checkpoint: Path, run: str, parts: dict[str, Any]) -> tuple[int, Floats]:
    saved = torch.load(checkpoint, weights_only=True)
    if saved["run"] != run:
        raise InputError(
            f"{checkpoint}: is from a run with other cells, epochs or seed; delete it to start afresh"
        )
    for name, part in parts.items():
        part.load_state_dict(saved[name])
    return saved["epochs_done"], saved["difficulty"].numpy()
