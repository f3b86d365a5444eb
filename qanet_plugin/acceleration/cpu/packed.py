"""A sublayer on its C++ kernel, which takes sequences laid end to end."""

from typing import Any

import torch
from overrides import overrides
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from qanet_plugin.acceleration import guards, originals
from qanet_plugin.acceleration.cpu import operators
from qanet_plugin.acceleration.cpu.operators import LANES, Kind, Layout, Step
from qanet_plugin.modules.encoders.sublayers import (
    Convolution,
    SelfAttention,
    Sublayer,
)


class PackedSublayer:
    """For a sublayer that `originals` knows."""

    def __init__(self, sublayer: Any) -> None:
        self.sublayer, self._parameters = sublayer, originals.parameters_of(sublayer)
        self._layout = _layout(sublayer)

    def fits(self) -> bool:
        return len(self._parameters[0]) % LANES == self._layout.saved_width % LANES == 0 and all(
            guards.is_dense_float(parameter) and parameter.is_cpu for parameter in self._parameters
        )

    def __call__(self, x: Tensor, bounds: Tensor) -> Tensor:
        """(tokens, width), where sequence i starts at `bounds[i]`."""
        return operators.sublayer(x, bounds, self.step(), self._branch)

    def step(self) -> Step:
        rate, on_weights = self.sublayer.dropout.active_rate(), 0.0
        if isinstance(self.sublayer, SelfAttention):
            on_weights = self.sublayer.attention_dropout.active_rate()
        return Step(self._layout, self._parameters, rate, on_weights)

    def _branch(
        self, x: Tensor, bounds: Tensor, parameters: list[Tensor], scales: Tensor | None
    ) -> Tensor:
        """In PyTorch's operators, for a second derivative. The fused attention has none."""
        lengths = bounds.diff()
        mask = torch.arange(int(lengths.max())) < lengths.unsqueeze(1)
        padded = x.new_zeros(*mask.shape, x.size(1)).index_put((mask,), x)
        by_identity = {id(parameter): name for name, parameter in self.sublayer.named_parameters()}
        names = (f"sublayer.{by_identity[id(parameter)]}" for parameter in self._parameters)
        with sdpa_kernel(SDPBackend.MATH):
            weights = dict(zip(names, parameters, strict=True))
            inputs = (padded, mask) if scales is None else (padded, mask, scales)
            return torch.func.functional_call(_Branch(self.sublayer), weights, inputs)[mask]


class _Branch(nn.Module):
    def __init__(self, sublayer: Sublayer) -> None:
        super().__init__()
        self.sublayer = sublayer

    @overrides(check_signature=False)
    def forward(self, *inputs: Tensor) -> Tensor:
        return self.sublayer.branch(*inputs)


def _layout(sublayer: Any) -> Layout:
    width = sublayer.norm.weight.numel()
    if type(sublayer) is Convolution:
        sign_bits = LANES * -(-width // (32 * LANES))
        return Layout(Kind.CONVOLUTION, sublayer.depthwise.kernel_size[1], sign_bits)
    if type(sublayer) is SelfAttention:
        kind = Kind.CAUSAL_ATTENTION if sublayer.causal else Kind.SELF_ATTENTION
        heads = sublayer.head_shape[0]
        return Layout(kind, heads, 4 * width + LANES * -(-2 * heads // LANES))
    return Layout(Kind.FEED_FORWARD, sublayer.expand.out_features, sublayer.expand.out_features)
