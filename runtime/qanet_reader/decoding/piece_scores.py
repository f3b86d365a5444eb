"""Turns a transformer's scores for word pieces into scores for a window's tokens."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qanet_reader.decoding.spans import log_softmax, ranked_spans
from qanet_reader.protocols import Transformer, WindowScores
from qanet_reader.text.pieces import PieceCutter, Pieces
from qanet_reader.text.windows import Window

NEVER = -1e4  # The logit of a token that gave no piece.


class TransformerScores(NamedTuple):
    scores: WindowScores
    relevance: float | None
    # Two layers' states at the first piece of each passage token, and then of each question token.
    states: np.ndarray | None


def read_windows(
    transformer: Transformer,
    cutter: PieceCutter,
    windows: Sequence[Window],
    words: Sequence[str],
    max_answer_length: int,
) -> list[TransformerScores]:
    """A token's logit is that of its best piece. A window is as answerable as its best part."""
    inputs = list(cutter.cut(windows, words))
    parts: list[list] = [[] for _ in windows]
    for pieces, output in zip(inputs, transformer.score(inputs), strict=True):
        parts[pieces.row].append((pieces, output))
    results = []
    for window, outputs in zip(windows, parts, strict=True):
        logits = np.full((2, 1 + len(window.passage.ids)), NEVER)
        for pieces, output in outputs:
            for side in (0, 1):  # Slot 0 takes the pieces that are not the passage's.
                np.maximum.at(logits[side], pieces.tokens[:, side].clip(0), output.logits[:, side])
        logits[:, 0] = np.min([output.logits[pieces.null] for pieces, output in outputs], axis=0)
        start, end = map(log_softmax, logits)
        spans = ranked_spans(start[1:], end[1:], window.passage.offsets, max_answer_length)
        first, last, _ = next(spans, (0, 0, 0.0))
        no_answer = float(start[0] + end[0] - start[first + 1] - end[last + 1]) / 2
        pieces, output = max(outputs, key=lambda part: part[1].relevance or 0)
        has_states = output.states is not None and len(outputs) == 1
        states = output.states[_first_pieces(pieces, window)] if has_states else None
        scores = WindowScores(window, start, end, no_answer)
        results.append(TransformerScores(scores, output.relevance, states))
    return results


def _first_pieces(pieces: Pieces, window: Window) -> np.ndarray:
    places = [
        np.maximum.accumulate(tokens[:, 1]).searchsorted(np.arange(1, len(text.ids) + 1))
        for tokens, text in (
            (pieces.tokens, window.passage),
            (pieces.question_tokens, window.question),
        )
    ]
    return np.concatenate(places).clip(max=len(pieces.ids) - 1)
