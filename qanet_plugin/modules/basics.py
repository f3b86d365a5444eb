"""Small layers and functions that the other modules share."""

from typing import Optional

import torch
from allennlp.modules import Highway as StockHighway
from overrides import overrides
from torch import Tensor, nn
from torch.nn import functional

from qanet_plugin.errors import InputError
from qanet_plugin.modules.kernels import guards, operators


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


def dropout(x: Tensor, rate: float) -> Tensor:
    """Dropout that on a CPU cuts four decisions from each random number, which is what is slow."""
    if not rate or not x.is_cpu or torch.compiler.is_compiling():
        return functional.dropout(x, rate)
    draws = torch.empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    keep = draws.view(torch.int16)[: x.numel()].view(x.shape) >= int(rate * 2**16) - 2**15
    return x * keep.to(x.dtype).div_(1 - rate)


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
        return dropout(x, self.rate) if self.training else x


class Linear(nn.Linear):
    """A linear layer that multiplies with the CPU kernel where it can."""

    @overrides
    def forward(self, input: Tensor) -> Tensor:
        weight, bias = self.weight, self.bias
        if not guards.can_run(input, weight, weight if bias is None else bias) or input.dim() < 2:
            return functional.linear(input, weight, bias)
        product = operators.matmul(input.flatten(0, -2), weight.T)
        if bias is not None:
            product += bias
        return product.unflatten(0, input.shape[:-1])


class Highway(StockHighway):
    """AllenNLP's highway layers, over our `Linear`. Dropout spares what is carried through."""

    def __init__(self, input_dim: int, num_layers: int, dropout: float = 0.0) -> None:
        super().__init__(input_dim, num_layers, nn.Sequential(nn.ReLU(), Dropout(dropout)))
        for index, stock in enumerate(self._layers):
            self._layers[index] = Linear(input_dim, 2 * input_dim)
            self._layers[index].load_state_dict(stock.state_dict())
