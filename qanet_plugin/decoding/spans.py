"""The best spans of each window. Position 0 is the sentinel, and never part of a span."""

from typing import NamedTuple

from torch import Tensor
from torch.nn import functional

# Anything below this log-probability touches padding.
IMPOSSIBLE = -1e8


class Spans(NamedTuple):
    """Each (batch, k), best first. A window with fewer than k spans has IMPOSSIBLE ones last."""

    first: Tensor
    last: Tensor
    log_probability: Tensor  # Given that the window holds an answer.


def top_spans(start: Tensor, end: Tensor, max_length: int, k: int) -> Spans:
    """The k spans of at most `max_length` tokens with the largest `p(start) p(end)`."""
    start, end = start[:, 1:].log_softmax(1), end[:, 1:].log_softmax(1)
    band = min(max_length, start.size(1))
    ends = functional.pad(end, (0, band - 1), value=-1e9).unfold(1, band, 1)
    scores = (start.unsqueeze(2) + ends).flatten(1)  # (batch, first token * length)
    best, index = scores.topk(min(k, scores.size(1)))
    first = index // band + 1
    return Spans(first, first + index % band, best)


def sentinel_log_odds(start: Tensor, end: Tensor, max_length: int) -> Tensor:
    """How much likelier the sentinel is than the best span, in log-odds per pointer, (batch,)."""
    padded = functional.pad(end[:, 1:], (0, max_length - 1), value=-1e9)
    best_end = functional.max_pool1d(padded.unsqueeze(1), max_length, stride=1).squeeze(1)
    return (start[:, 0] + end[:, 0] - (start[:, 1:] + best_end).amax(1)) / 2
