"""Has an export trace self-attention as one of ONNX Runtime's own operators, which is faster."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from qanet_plugin.modules.encoders.sublayers import SelfAttention


class _Attention(torch.autograd.Function):
    """Projects, and attends to the first `lengths` tokens. Only its shape matters to a trace."""

    @staticmethod
    def forward(
        _: Any, x: Tensor, weight: Tensor, bias: Tensor, lengths: Tensor, heads: int
    ) -> Tensor:
        return torch.zeros_like(x)

    @staticmethod
    def symbolic(graph: Any, x: Any, weight: Any, bias: Any, lengths: Any, heads: int) -> Any:
        inputs = [x, weight, bias] if lengths is None else [x, weight, bias, lengths]
        node = graph.op("com.microsoft::Attention", *inputs, num_heads_i=heads)
        return node.setType(x.type())


def _branch(layer: SelfAttention, x: Tensor, mask: Tensor) -> Tensor:
    weight, bias, lengths = layer.project.weight.T, layer.project.bias, mask.sum(1).int()
    return layer.combine(
        _Attention.apply(layer.norm(x), weight, bias, lengths, layer.head_shape[0])
    )


def _bert_forward(layer: Any, x: Tensor, *_: object, **__: object) -> tuple[Tensor, None]:
    """For an input without padding."""
    parts = (layer.query, layer.key, layer.value)
    weight = torch.cat([part.weight for part in parts]).T
    bias = torch.cat([part.bias for part in parts])
    return _Attention.apply(x, weight, bias, None, layer.num_attention_heads), None


@contextmanager
def fused_attention(model: nn.Module) -> Iterator[None]:
    """For our stock layers, whose masks have their padding last, and for BERT's and RoBERTa's."""
    patches: list[tuple[nn.Module, str, Any]] = []
    for layer in model.modules():
        if type(layer) is SelfAttention and not layer.causal and type(layer.project) is nn.Linear:
            patches.append((layer, "branch", _branch))
        elif (
            type(layer).__name__ in ("BertSelfAttention", "RobertaSelfAttention")
            and not layer.is_causal
        ):
            patches.append((layer, "forward", _bert_forward))
    for layer, name, method in patches:
        vars(layer)[name] = partial(method, layer)
    try:
        yield
    finally:
        for layer, name, _ in patches:
            del vars(layer)[name]
