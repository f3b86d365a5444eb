"""Small layers and functions that the other modules share."""

from typing import Optional

import torch
from overrides import overrides
from torch import Tensor, nn
from torch.nn import functional

from qanet_plugin.errors import InputError


def masked(scores: Tensor, mask: Tensor) -> Tensor:
    """Scores in float32, with those outside the mask too low to get any weight in a softmax."""
    # Finite, and small enough to add a few: a row without any token must not become NaN.
    return scores.float().masked_fill(~mask, -1e9)


def boolean_mask(inputs: Tensor, mask: Optional[Tensor]) -> Tensor:
    """(batch, length), from any mask that AllenNLP may give an encoder."""
    if mask is None:
        return torch.ones_like(inputs[:, :, 0], dtype=torch.bool)
    return mask.bool().expand(inputs.shape[:2])


def look_up(table: Tensor, rows: Tensor) -> Tensor:
    """`table[rows]`, with a backward pass that is far faster on a CPU."""
    return table.index_select(0, rows.flatten()).view(*rows.shape, *table.shape[1:])


class Dropout(nn.Module):
    def __init__(self, rate: float) -> None:
        super().__init__()
        if not 0 <= rate < 1:
            raise InputError(f"A dropout rate must be at least 0 and below 1, not {rate}.")
        self.rate = rate

    def active_rate(self) -> float:
        return self.rate if self.training else 0.0

    @overrides(check_signature=False)
    def forward(self, x: Tensor) -> Tensor:
        return functional.dropout(x, self.rate, self.training)
