"""The three sublayers of a QANet block. Each is `x + dropout(f(layernorm(x)))`."""

from collections.abc import Callable
from typing import Any

import torch
from overrides import overrides
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from qanet_plugin.errors import InputError
from qanet_plugin.modules.basics import Dropout
from qanet_plugin.modules.kernels import guards, operators
from qanet_plugin.modules.kernels.operators import LANES, Kind, Layout


class Sublayer(nn.Module):
    def __init__(self, width: int, dropout: float, layout: Layout) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.dropout = Dropout(dropout)
        self.layout = layout
        self.compiled: Callable[[Tensor, Tensor, Tensor | None], Tensor] | None = None
        self._as_built: dict[str, object] = {}
        self._kernel_order: list[tuple[str, str]] = []

    def _offer_to_kernel(self) -> None:
        """Record the layers as the kernel knows them. It reads parameters in order of creation."""
        width = self.norm.weight.numel()
        is_ours = type(self) in (Convolution, SelfAttention, FeedForward)
        if is_ours and width % LANES == 0 and self.layout.saved_width % LANES == 0:
            self._as_built = self._structure()
            self._kernel_order = [
                (layer, name)
                for layer, child in self.named_children()
                for name, _ in child.named_parameters()
            ]

    def _structure(self) -> dict[str, object]:
        layers = {"": self, **self._modules}
        del layers["dropout"]  # The kernel is told its rate.
        return {
            name: guards.structure(layer) for name, layer in layers.items() if layer is not None
        }

    def fits_kernel(self, width: int) -> bool:
        """Whether `forward_packed` would give what `forward` gives."""
        return (
            guards.is_stock(self.dropout, Dropout)
            and not any(map(guards.has_hooks, (self, *self.children())))
            and self._structure() == self._as_built
            and self.norm.normalized_shape == (width,)
            and all(map(guards.is_plain, self._kernel_parameters()))
        )

    def _kernel_parameters(self) -> list[Tensor]:
        layers: dict[str, Any] = self._modules
        return [layers[layer]._parameters[name] for layer, name in self._kernel_order]

    def branch(self, x: Tensor, mask: Tensor) -> Tensor:
        """`f(layernorm(x))`"""
        raise NotImplementedError

    def residual(self, x: Tensor, mask: Tensor, gate: Tensor | None) -> Tensor:
        change = self.dropout(self.branch(x, mask))
        return x + change if gate is None else torch.addcmul(x, change, gate)

    @overrides(check_signature=False)
    def forward(self, x: Tensor, mask: Tensor, gate: Tensor | None = None) -> Tensor:
        """A `gate` of zero skips the sublayer."""
        compiled = None if torch.jit.is_tracing() else self.compiled
        return (compiled or self.residual)(x, mask, gate)

    def forward_packed(self, x: Tensor, bounds: Tensor) -> Tensor:
        """The same through the C++ kernel, on sequences laid end to end: (tokens, width)."""
        parameters, rate = self._kernel_parameters(), self.dropout.active_rate()
        return operators.sublayer(x, bounds, self.layout, parameters, rate, self._packed_branch)

    def _packed_branch(self, x: Tensor, bounds: Tensor, parameters: list[Tensor]) -> Tensor:
        lengths = bounds.diff()
        mask = torch.arange(int(lengths.max())) < lengths.unsqueeze(1)
        padded = x.new_zeros(*mask.shape, x.size(1)).index_put((mask,), x)
        names = (f"sublayer.{layer}.{name}" for layer, name in self._kernel_order)
        with sdpa_kernel(SDPBackend.MATH):  # The fused attention has no second derivative.
            weights = dict(zip(names, parameters, strict=True))
            return torch.func.functional_call(_Branch(self), weights, (padded, mask))[mask]


class _Branch(nn.Module):
    def __init__(self, sublayer: Sublayer) -> None:
        super().__init__()
        self.sublayer = sublayer

    @overrides(check_signature=False)
    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        return self.sublayer.branch(x, mask)


class Convolution(Sublayer):
    """A depthwise-separable convolution."""

    def __init__(self, width: int, kernel_size: int, dropout: float) -> None:
        bits = LANES * -(-width // (32 * LANES))
        super().__init__(width, dropout, Layout(Kind.CONVOLUTION, kernel_size, bits))
        self.depthwise = nn.Conv2d(
            width, width, (1, kernel_size), padding=(0, kernel_size // 2), groups=width, bias=False
        )
        self.pointwise = nn.Linear(width, width)
        self._offer_to_kernel()

    @overrides
    def branch(self, x: Tensor, mask: Tensor) -> Tensor:
        # Padding is zeroed after the norm, whose bias would otherwise leak into real words.
        return self.pointwise(self._mix(self.norm(x) * mask.unsqueeze(2))).relu()

    def _mix(self, x: Tensor) -> Tensor:
        if torch.compiler.is_compiling():
            # A convolution would be compiled again for each length. This sum becomes one loop.
            taps = self.depthwise.weight.flatten(1).T  # (taps, channels)
            padded = functional.pad(x, (0, 0, len(taps) // 2, len(taps) // 2))
            terms = [padded[:, i : i + x.size(1)] * tap for i, tap in enumerate(taps.contiguous())]
            return sum(terms[1:], terms[0])
        # Seen as (batch, channels, 1, length), x is a channels-last image: nothing is copied.
        return self.depthwise(x.unsqueeze(1).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).squeeze(1)


class SelfAttention(Sublayer):
    """Its mask may also be numbers to add to the scores of the keys."""

    def __init__(self, width: int, num_heads: int, dropout: float, *, causal: bool = False) -> None:
        if num_heads < 1 or width % num_heads:
            raise InputError(
                f"An encoder's num_heads ({num_heads}) does not divide its hidden_size ({width}). "
                "Change one of them."
            )
        kind = Kind.CAUSAL_ATTENTION if causal else Kind.SELF_ATTENTION
        super().__init__(width, dropout, Layout(kind, num_heads, 3 * width))
        self.causal = causal
        self.project = nn.Linear(width, 3 * width)
        self.combine = nn.Linear(width, width)
        self.head_shape = (num_heads, width // num_heads)
        self._offer_to_kernel()

    @overrides
    def branch(self, x: Tensor, mask: Tensor) -> Tensor:
        projected = self.project(self.norm(x)).view(x.size(0), -1, 3, *self.head_shape)
        # (batch, head, length, size). Split first, their gradients are joined with no second copy.
        query, key, value = (part.transpose(1, 2) for part in projected.unbind(2))
        # Padding comes last, so under a causal mask no real word sees it.
        keys_mask = None if self.causal else mask[:, None, None]
        heads = functional.scaled_dot_product_attention(
            query, key, value, keys_mask, is_causal=self.causal
        )
        return self.combine(heads.transpose(1, 2).flatten(2))


class FeedForward(Sublayer):
    def __init__(self, width: int, hidden_width: int, dropout: float) -> None:
        super().__init__(width, dropout, Layout(Kind.FEED_FORWARD, hidden_width, hidden_width))
        self.expand = nn.Linear(width, hidden_width)
        self.contract = nn.Linear(hidden_width, width)
        self._offer_to_kernel()

    @overrides
    def branch(self, x: Tensor, mask: Tensor) -> Tensor:
        return self.contract(self.expand(self.norm(x)).relu())
