"""The best span of each window, inside the network. Position 0 is the sentinel, and in no span."""

import torch
from torch import Tensor
from torch.nn import functional


def best_span(start: Tensor, end: Tensor, max_length: int) -> Tensor:
    """The first and last token of the span with the largest `p(start) p(end)`, (batch, 2)."""
    ends = functional.pad(end[:, 1:], (0, max_length - 1), value=-1e9).unfold(1, max_length, 1)
    index = (start[:, 1:].unsqueeze(2) + ends).flatten(1).argmax(1)
    first = index // max_length + 1
    return torch.stack([first, first + index % max_length], dim=1)


def sentinel_log_odds(start: Tensor, end: Tensor, max_length: int) -> Tensor:
    """How much likelier the sentinel is than the best span, in log-odds per pointer, (batch,)."""
    padded = functional.pad(end[:, 1:], (0, max_length - 1), value=-1e9)
    best_end = functional.max_pool1d(padded.unsqueeze(1), max_length, stride=1).squeeze(1)
    return (start[:, 0] + end[:, 0] - (start[:, 1:] + best_end).amax(1)) / 2


def span_loss(start: Tensor, end: Tensor, spans: Tensor) -> Tensor:
    """The negative log-likelihood of the spans, summed over the labelled windows."""
    return functional.nll_loss(torch.stack([start, end], dim=2), spans, reduction="sum")
