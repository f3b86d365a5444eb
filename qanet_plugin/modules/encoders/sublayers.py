"""The three sublayers of a QANet block. Each is `x + dropout(f(layernorm(x)))`."""

from functools import partial
from typing import Optional

from overrides import overrides
from torch import Tensor, nn
from torch.nn import functional

from qanet_plugin.errors import InputError
from qanet_plugin.modules.basics import Dropout


class Sublayer(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.dropout = Dropout(dropout)

    def branch(self, x: Tensor, mask: Tensor) -> Tensor:
        """`f(layernorm(x))`"""
        raise NotImplementedError

    @overrides(check_signature=False)
    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        return x + self.dropout(self.branch(x, mask))


class Convolution(Sublayer):
    """A depthwise-separable convolution."""

    def __init__(self, width: int, kernel_size: int, dropout: float) -> None:
        super().__init__(width, dropout)
        self.depthwise = nn.Conv2d(
            width, width, (1, kernel_size), padding=(0, kernel_size // 2), groups=width, bias=False
        )
        self.pointwise = nn.Linear(width, width)

    @overrides
    def branch(self, x: Tensor, mask: Tensor) -> Tensor:
        # Padding is zeroed after the norm, whose bias would otherwise leak into real words.
        x = self.norm(x) * mask.unsqueeze(2)
        # Seen as (batch, channels, 1, length), x is a channels-last image: nothing is copied.
        x = self.depthwise(x.unsqueeze(1).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).squeeze(1)
        return self.pointwise(x).relu()


class SelfAttention(Sublayer):
    def __init__(
        self,
        width: int,
        num_heads: int,
        dropout: float,
        *,
        causal: bool = False,
        attention_dropout: float = 0.0,
    ) -> None:
        if num_heads < 1 or width % num_heads:
            raise InputError(
                f"An encoder's num_heads ({num_heads}) does not divide its hidden_size ({width}). "
                "Change one of them."
            )
        super().__init__(width, dropout)
        self.causal = causal
        self.attention_dropout = Dropout(attention_dropout)
        self.project = nn.Linear(width, 3 * width)
        self.combine = nn.Linear(width, width)
        self.head_shape = (num_heads, width // num_heads)

    @overrides
    def branch(self, x: Tensor, mask: Tensor, scales: Optional[Tensor] = None) -> Tensor:
        """`scales`, (batch, head, query, key), multiply the weights in place of a new dropout."""
        projected = self.project(self.norm(x)).view(x.size(0), -1, 3, *self.head_shape)
        # (batch, head, length, size). Split first, their gradients are joined with no second copy.
        query, key, value = (part.transpose(1, 2) for part in projected.unbind(2))
        # Padding comes last, so under a causal mask no real word sees it.
        keys_mask = None if self.causal else mask[:, None, None]
        attend = partial(
            functional.scaled_dot_product_attention, attn_mask=keys_mask, is_causal=self.causal
        )
        if scales is None:
            heads = attend(query, key, value, dropout_p=self.attention_dropout.active_rate())
        else:
            weights = attend(query, key, x.new_ones(key.shape[:3]).diag_embed())
            heads = (weights * scales) @ value
        return self.combine(heads.transpose(1, 2).flatten(2))


class FeedForward(Sublayer):
    def __init__(self, width: int, hidden_width: int, dropout: float) -> None:
        super().__init__(width, dropout)
        self.expand = nn.Linear(width, hidden_width)
        self.contract = nn.Linear(hidden_width, width)

    @overrides
    def branch(self, x: Tensor, mask: Tensor) -> Tensor:
        return self.contract(self.expand(self.norm(x)).relu())
