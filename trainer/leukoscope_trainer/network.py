"""Fine-tuning the small network whose embedding the `default` recipe uses. It needs PyTorch."""

import copy
import io
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import timm
import torch

from leukoscope.cli.progress import progress
from leukoscope.vision.image import Floats, Image
from leukoscope.vision.patch import CROP_PX, WHITE
from leukoscope_trainer.augment import augment
from leukoscope_trainer.cells import Cells
from leukoscope_trainer.resume import resume

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
EMBEDDING_SIZE = 64
_MARGIN_PX = 8  # the outermost ring holds only red cells, and would cost a quarter of the time
_BATCH = 32
_LEARNING_RATE = 1.2e-3
_RESUMED_LEARNING_RATE = 5e-4
_SAMPLE = 512
_AVERAGE_EVERY = 8


class Embedder(torch.nn.Module):  # type: ignore[misc]
    """8-bit BGR crops to embeddings."""

    def __init__(self) -> None:
        super().__init__()
        backbone = timm.create_model(BACKBONE, pretrained=True, drop_path_rate=0.05)
        # The backbone's own head is half of its weights, and knows only ImageNet.
        self.body = torch.nn.Sequential(backbone.conv_stem, backbone.bn1, backbone.blocks)
        self.neck = torch.nn.Sequential(
            torch.nn.Dropout(0.1),
            torch.nn.Linear(backbone.num_features, EMBEDDING_SIZE, bias=False),
            torch.nn.BatchNorm1d(EMBEDDING_SIZE),
        )
        with torch.no_grad():
            backbone.conv_stem.weight.copy_(backbone.conv_stem.weight.flip(1))  # it was trained on RGB

    def forward(self, crops: Any) -> Any:
        inner = crops[:, _MARGIN_PX:-_MARGIN_PX, _MARGIN_PX:-_MARGIN_PX].permute(0, 3, 1, 2)
        # Pale and dense stains are brought to one contrast; the floor keeps bare glass from becoming noise.
        absorbed = WHITE - inner.float()
        contrast = (absorbed * absorbed).mean((1, 2, 3), keepdim=True).sqrt() + 15
        return self.neck(self.body(0.8 - absorbed * (1.5 / contrast)).mean((2, 3)))


def fine_tune(
    cells: Cells,
    *,
    epochs: int,
    seed: int,
    threads: int,
    defocus: bool,
    start_from: bytes | None,
    after_epoch: Callable[[int, Callable[[Sequence[Image]], Floats]], None],
) -> bytes:
    """Train on augmented patches and return the embedder as ONNX.

    `after_epoch` gets the epoch's number and a function from crops to scores for the sorted classes.
    """
    torch.manual_seed(seed)
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    rng = np.random.default_rng(seed)
    classes, targets = np.unique(cells.labels, return_inverse=True)
    network = torch.nn.Sequential(Embedder(), torch.nn.Linear(EMBEDDING_SIZE, len(classes)))
    if start_from:
        sample = rng.permutation(len(targets))[:_SAMPLE]
        crops = np.stack(
            [augment(cells.patches[index], rng, cells.surroundings, defocus) for index in sample]
        )
        resume(network, start_from, torch.from_numpy(crops), torch.from_numpy(targets[sample]))
    network = network.to(memory_format=torch.channels_last)
    average = copy.deepcopy(network).eval()
    batches = max(1, len(cells.patches) // _BATCH)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.03, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser,
        _RESUMED_LEARNING_RATE if start_from else _LEARNING_RATE,
        total_steps=epochs * batches,
        pct_start=0.08,
        final_div_factor=10,
    )

    @torch.no_grad()  # type: ignore[untyped-decorator]
    def scores(crops: Sequence[Image]) -> Floats:
        parts = torch.from_numpy(np.stack(crops)).split(_BATCH)
        return np.concatenate([average(part).numpy() for part in parts])

    difficulty = np.ones(len(targets))
    for step in progress(range(epochs * batches), "training"):
        epoch, batch = divmod(step, batches)
        if batch == 0:
            order = _draw_epoch(difficulty, rng)
        chosen = order[batch * _BATCH : (batch + 1) * _BATCH]
        crops = np.stack(
            [augment(cells.patches[index], rng, cells.surroundings, defocus) for index in chosen]
        )
        answers = network(torch.from_numpy(crops))
        loss, belief = _loss(answers, torch.from_numpy(targets[chosen]), step / batches / epochs)
        difficulty[chosen] += 0.3 * (1 - belief.numpy() - difficulty[chosen])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        if step % _AVERAGE_EVERY == 0:
            _move_towards(average, network, share=max(0.015, 4 / (4 + step / _AVERAGE_EVERY)))
        if batch == batches - 1:
            after_epoch(epoch + 1, scores)
    return _to_onnx(average[0])


def _draw_epoch(difficulty: Floats, rng: np.random.Generator) -> Floats:
    """Cells that the network often gets wrong come up to three times as often as easy ones."""
    weights = np.clip(difficulty, 0.12, 0.36)
    ends = np.cumsum(weights) / weights.sum() * len(weights)
    return rng.permutation(np.searchsorted(ends[:-1], np.arange(len(weights)) + rng.random()))


def _loss(scores: Any, targets: Any, done: float) -> tuple[Any, Any]:
    """Cross-entropy that, once the network can tell, listens less to implausible labels; and its belief in each."""
    each = torch.nn.functional.cross_entropy(scores, targets, label_smoothing=0.04, reduction="none")
    belief = scores.detach().softmax(1).gather(1, targets[:, None])[:, 0]
    return (each * (belief + 0.01) ** (0.2 * min(1.0, 2 * done))).mean(), belief


def _move_towards(average: Any, network: Any, share: float) -> None:
    for old, new in zip(average.state_dict().values(), network.state_dict().values(), strict=True):
        if old.is_floating_point():
            old.lerp_(new, share)


def _to_onnx(embedder: Any) -> bytes:
    graph = io.BytesIO()
    example = torch.zeros((1, CROP_PX, CROP_PX, 3), dtype=torch.uint8)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        # The tracing exporter writes opset 17 directly, and no source paths into the graph.
        torch.onnx.export(
            embedder,
            (example,),
            graph,
            dynamo=False,
            opset_version=17,
            input_names=["crops"],
            output_names=["embedding"],
            dynamic_axes={"crops": {0: "cells"}, "embedding": {0: "cells"}},
        )
    return graph.getvalue()
