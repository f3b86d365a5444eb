"""Has an export trace self-attention as one of ONNX Runtime's own operators, which is faster."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from qanet_plugin.modules.encoders.sublayers import SelfAttention
from qanet_plugin.modules.kernels import guards


class _Attention(torch.autograd.Function):
    """Projects, and attends to the first `lengths` tokens. Only its shape matters to a trace."""

    @staticmethod
    def forward(
        _: Any, x: Tensor, weight: Tensor, bias: Tensor, lengths: Tensor, heads: int
    ) -> Tensor:
        return torch.zeros_like(x)

    @staticmethod
    def symbolic(graph: Any, x: Any, weight: Any, bias: Any, lengths: Any, heads: int) -> Any:
        node = graph.op("com.microsoft::Attention", x, weight, bias, lengths, num_heads_i=heads)
        return node.setType(x.type())


def _branch(layer: SelfAttention, x: Tensor, mask: Tensor) -> Tensor:
    weight, bias, lengths = layer.project.weight.T, layer.project.bias, mask.sum(1).int()
    return layer.combine(
        _Attention.apply(layer.norm(x), weight, bias, lengths, layer.head_shape[0])
    )


@contextmanager
def fused_attention(model: nn.Module) -> Iterator[None]:
    """For stock layers, whose masks have their padding last."""
    layers = [
        layer
        for layer in model.modules()
        if type(layer) is SelfAttention
        and not layer.causal
        and guards.is_stock(layer.project, nn.Linear)
    ]
    for layer in layers:
        vars(layer)["branch"] = partial(_branch, layer)
    try:
        yield
    finally:
        for layer in layers:
            del vars(layer)["branch"]
