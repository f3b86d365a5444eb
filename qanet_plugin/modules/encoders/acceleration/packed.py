"""A sublayer on its C++ kernel, which takes sequences laid end to end."""

from typing import Any

import torch
from overrides import overrides
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from qanet_plugin.modules.basics import Dropout
from qanet_plugin.modules.encoders.sublayers import (
    Convolution,
    FeedForward,
    SelfAttention,
    Sublayer,
)
from qanet_plugin.modules.kernels import guards, operators
from qanet_plugin.modules.kernels.operators import LANES, Kind, Layout, Step


class PackedSublayer:
    """It remembers the sublayer as it was built, which is how the kernel knows it."""

    def __init__(self, sublayer: Sublayer) -> None:
        self.sublayer, self._layout, self._as_built = (
            sublayer,
            _layout(sublayer),
            _structure(sublayer),
        )
        self._names = [name.split(".") for name, _ in sublayer.named_parameters()]

    def fits(self, width: int) -> bool:
        """Whether a call would give what the sublayer's `forward` gives."""
        sublayer = self.sublayer
        return (
            self._layout is not None
            and width % LANES == self._layout.saved_width % LANES == 0
            and guards.is_stock(sublayer.dropout, Dropout)
            and not any(map(guards.has_hooks, (sublayer, *sublayer.children())))
            and _structure(sublayer) == self._as_built
            and sublayer.norm.normalized_shape == (width,)
            and all(map(guards.is_plain, self._parameters()))
        )

    def __call__(self, x: Tensor, bounds: Tensor) -> Tensor:
        """(tokens, width), where sequence i starts at `bounds[i]`."""
        return operators.sublayer(x, bounds, self.step(), self._branch)

    def step(self) -> Step:
        assert self._layout is not None
        rate, on_weights = self.sublayer.dropout.active_rate(), 0.0
        if isinstance(self.sublayer, SelfAttention):
            on_weights = self.sublayer.attention_dropout.active_rate()
        return Step(self._layout, self._parameters(), rate, on_weights)

    def _parameters(self) -> list[Tensor]:
        """In the order of their creation, as the kernel reads them."""
        layers: dict[str, Any] = self.sublayer._modules
        return [layers[layer]._parameters[name] for layer, name in self._names]

    def _branch(
        self, x: Tensor, bounds: Tensor, parameters: list[Tensor], scales: Tensor | None
    ) -> Tensor:
        """In PyTorch's operators, for a second derivative. The fused attention has none."""
        lengths = bounds.diff()
        mask = torch.arange(int(lengths.max())) < lengths.unsqueeze(1)
        padded = x.new_zeros(*mask.shape, x.size(1)).index_put((mask,), x)
        names = (f"sublayer.{layer}.{name}" for layer, name in self._names)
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


def _layout(sublayer: Sublayer) -> Layout | None:
    width = sublayer.norm.weight.numel()
    if type(sublayer) is Convolution:
        sign_bits = LANES * -(-width // (32 * LANES))
        return Layout(Kind.CONVOLUTION, sublayer.depthwise.kernel_size[1], sign_bits)
    if type(sublayer) is SelfAttention:
        kind = Kind.CAUSAL_ATTENTION if sublayer.causal else Kind.SELF_ATTENTION
        heads = sublayer.head_shape[0]
        return Layout(kind, heads, 4 * width + LANES * -(-2 * heads // LANES))
    if type(sublayer) is FeedForward:
        return Layout(Kind.FEED_FORWARD, sublayer.expand.out_features, sublayer.expand.out_features)
    return None


def _structure(sublayer: Sublayer) -> dict[str, object]:
    layers = {"": sublayer, **sublayer._modules}
    for name in ("dropout", "attention_dropout"):  # The kernel is told their rates.
        layers.pop(name, None)
    return {name: guards.structure(layer) for name, layer in layers.items() if layer is not None}
