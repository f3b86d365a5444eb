"""The best spans of one window."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def top_spans(
    start: np.ndarray, end: np.ndarray, offsets: np.ndarray, max_length: int, k: int
) -> Iterator[tuple[int, int, float]]:
    """The k spans of at most `max_length` tokens with the largest `p(start) p(end)`, best first.

    `start` and `end` are the log-probabilities of the window's tokens, without the sentinel. A span
    is its first and its last token, and its log-probability given that the window holds an answer.
    """
    is_empty = offsets[:, 0] == offsets[:, 1]
    start, end = (np.where(is_empty, -np.inf, _normalized(scores)) for scores in (start, end))
    band = min(max_length, len(start))
    ends = sliding_window_view(np.concatenate([end, np.full(band - 1, -np.inf)]), band)
    scores = (start[:, None] + ends).ravel()  # (first token * length,)
    best = [scores.argmax()] if k == 1 else np.argsort(-scores, kind="stable")[:k]
    for index in best:
        if scores[index] > -np.inf:
            first, more = divmod(int(index), band)
            yield first, first + more, float(scores[index])


def _normalized(scores: np.ndarray) -> np.ndarray:
    shifted = scores.astype(np.float64) - scores.max()
    return shifted - np.log(np.exp(shifted).sum())
