"""The best spans of one window."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def ranked_spans(
    start: np.ndarray, end: np.ndarray, offsets: np.ndarray, max_length: int
) -> Iterator[tuple[int, int, float]]:
    """The spans of at most `max_length` tokens, from the largest `p(start) p(end)` down.

    `start` and `end` are the log-probabilities of the window's tokens, without the sentinel. A span
    is its first and its last token, and its log-probability given that the window holds an answer.
    """
    is_empty = offsets[:, 0] == offsets[:, 1]
    start, end = (np.where(is_empty, -np.inf, log_softmax(scores)) for scores in (start, end))
    band = min(max_length, len(start))
    ends = sliding_window_view(np.concatenate([end, np.full(band - 1, -np.inf)]), band)
    scores = (start[:, None] + ends).ravel()  # (first token * length,)
    for index in _descending(scores):
        if not scores[index] > -np.inf:
            return
        first, more = divmod(index, band)
        yield first, first + more, float(scores[index])


def _descending(scores: np.ndarray) -> Iterator[int]:
    yield int(scores.argmax())  # Mostly no other is asked for.
    yield from np.argsort(-scores, kind="stable")[1:].tolist()


def log_softmax(scores: np.ndarray) -> np.ndarray:
    shifted = scores.astype(np.float64) - scores.max()
    return shifted - np.log(np.exp(shifted).sum())
