"""Loading an exported embedding network back into PyTorch, to train it further."""

from typing import Any

import onnx
import torch


@torch.no_grad()  # type: ignore[untyped-decorator]
def resume(network: Any, embedding_onnx: bytes, crops: Any, targets: Any) -> None:
    """Give `network`, an embedder and a linear head, the exported weights. The crops are a sample of its training."""
    embedder, head = network.eval()
    graph = onnx.load_from_string(embedding_onnx).graph
    stored = {item.name: torch.tensor(onnx.numpy_helper.to_array(item)) for item in graph.initializer}

    def weights(operator: str) -> list[list[Any]]:
        return [[stored[name] for name in node.input[1:]] for node in graph.node if node.op_type == operator]

    convolutions, norms = (
        [layer for layer in embedder.body.modules() if isinstance(layer, kind)]
        for kind in (torch.nn.Conv2d, torch.nn.BatchNorm2d)
    )
    for convolution, norm, (weight, bias) in zip(convolutions, norms, weights("Conv"), strict=True):
        # The export folded each batch norm into its convolution. Filters get their usual size back, which the
        # learning rate suits, and the norm makes up the difference.
        gain = (
            weight.flatten(1).norm(dim=1) / convolution.weight.flatten(1).norm(dim=1).clamp(min=1e-3)
        ).clamp(min=1e-6)
        convolution.weight.copy_(weight / gain[:, None, None, None])
        norm.weight.copy_(gain)
        norm.bias.copy_(bias)
    _, linear, last_norm = embedder.neck
    linear.weight.copy_(weights("MatMul")[0][0].T)
    values = (last_norm.weight, last_norm.bias, last_norm.running_mean, last_norm.running_var)
    for value, exported in zip(values, weights("BatchNormalization")[0], strict=True):
        value.copy_(exported)

    hooks = [norm.register_forward_pre_hook(_centre_on_batch) for norm in norms]
    embeddings = embedder(crops)
    for hook in hooks:
        hook.remove()
    # The head was not exported; ridge regression gives one that is good enough to start from.
    wanted = 5 * torch.nn.functional.one_hot(targets, head.out_features).float()
    ridge = embeddings.T @ embeddings + 0.1 * len(crops) * torch.eye(head.in_features)
    head.weight.copy_(torch.linalg.solve(ridge, embeddings.T @ (wanted - wanted.mean(0))).T)
    head.bias.copy_(wanted.mean(0))
    network.train()


def _centre_on_batch(norm: Any, inputs: tuple[Any]) -> None:
    """Turn a norm that holds a plain gain and bias into one that does the same with this batch's statistics."""
    variance, mean = torch.var_mean(inputs[0], (0, 2, 3))
    norm.running_mean.copy_(mean)
    norm.running_var.copy_(variance)
    norm.bias += norm.weight * mean
    norm.weight *= (variance + norm.eps).sqrt()
