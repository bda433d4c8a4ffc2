"""The embedding network, and its export to ONNX."""

import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnxruntime.quantization import quantize_dynamic
from transformers import Dinov2Model

from leukoscope.errors import ModelError
from leukoscope.model.features import EMBEDDING
from leukoscope.model.graph import Graph
from leukoscope.vision.image import Image
from leukoscope.vision.patch import CROP_PX, WHITE

BACKBONE = "facebook/dinov2-small"
_TILE_PX = 14
_TILES_ACROSS = 8
_SIDE_PX = _TILE_PX * _TILES_ACROSS
_MARGIN_PX = (CROP_PX - _SIDE_PX) // 2
_LEAST_LIKENESS = 0.97


class Embedder(torch.nn.Module):  # type: ignore[misc]
    """8-bit BGR crops to embeddings: the class token, then the mean of the tiles' tokens."""

    def __init__(self) -> None:
        super().__init__()
        backbone = Dinov2Model.from_pretrained(BACKBONE, attn_implementation="eager", drop_path_rate=0.05)
        inputs, width = backbone.embeddings, backbone.config.hidden_size
        self.size = 2 * width
        self.blocks, self.norm = backbone.encoder.layer, backbone.layernorm
        self.tiles = inputs.patch_embeddings.projection
        # A cell is round. The corners hold only red cells, and would cost a fifth of the time.
        outwards = np.hypot(*(np.indices((_TILES_ACROSS,) * 2) - (_TILES_ACROSS - 1) / 2))
        self.register_buffer("round", torch.from_numpy(np.flatnonzero(outwards < _TILES_ACROSS / 2)))
        with torch.no_grad():
            self.tiles.weight.copy_(self.tiles.weight.flip(1))  # it was trained on RGB
            tokens = torch.zeros(1, 1 + _TILES_ACROSS**2, width)
            places = inputs.interpolate_pos_encoding(tokens, _SIDE_PX, _SIDE_PX)
            self.register_buffer("class_token", inputs.cls_token + places[:, :1])
            self.register_buffer("places", places[:, 1:].clone())

    def forward(self, crops: Any, seen: Any = None) -> Any:
        """`seen` picks some of the tiles, in training."""
        inner = crops[:, _MARGIN_PX:-_MARGIN_PX, _MARGIN_PX:-_MARGIN_PX].permute(0, 3, 1, 2)
        # Pale and dense stains are brought to one contrast; the floor keeps bare glass from becoming noise.
        absorbed = WHITE - inner.float()
        contrast = (absorbed * absorbed).mean((1, 2, 3), keepdim=True).sqrt() + 15
        tiles = self.tiles(1.5 - absorbed * (1.9 / contrast)).flatten(2).transpose(1, 2) + self.places
        tiles = tiles[:, self.round if seen is None else self.round[seen]]
        tokens = torch.cat([self.class_token.expand(tiles.shape[0], -1, -1), tiles], 1)
        for block in self.blocks:
            tokens = block(tokens)
        tokens = self.norm(tokens)
        return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)


def to_onnx(embedder: Embedder, crops: Image) -> bytes:
    """A graph for one crop at a time, with 8-bit matrix products. It must agree with PyTorch on the crops."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        full, small = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        # The tracing exporter writes opset 17 directly, and no source paths into the graph.
        torch.onnx.export(
            embedder.eval(),
            (torch.from_numpy(crops[:1]),),
            full,
            dynamo=False,
            opset_version=17,
            input_names=["crops"],
            output_names=[EMBEDDING],
        )
        # Seven-bit weights cannot saturate the 16-bit sums of an x86 processor without VNNI.
        quantize_dynamic(full, small, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
        graph = bytes(onnx.load(small).SerializeToString())
    run = Graph(graph, EMBEDDING)
    exported = torch.from_numpy(np.vstack([run(crop[None]) for crop in crops]))
    with torch.no_grad():
        likeness = torch.cosine_similarity(exported, embedder(torch.from_numpy(crops))).mean()
    if not likeness >= _LEAST_LIKENESS:
        raise ModelError("onnxruntime and PyTorch disagree on the embedding; no network was written")
    return graph
