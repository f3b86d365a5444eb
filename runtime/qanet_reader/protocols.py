"""The two steps that exist twice: in torch for the plugin, and under ONNX Runtime here."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from qanet_reader.text.pieces import Pieces
from qanet_reader.text.windower import WindowBatch
from qanet_reader.text.windows import Window


class WindowScores(NamedTuple):
    """What a network makes of one window."""

    window: Window
    start: np.ndarray  # Log-probabilities: the sentinel's, each token's, and then any padding's.
    end: np.ndarray
    no_answer: float  # Log-odds.


class WindowReader(Protocol):
    """Reads every window of every question."""

    def score(self, batch: WindowBatch) -> list[WindowScores]:
        """One for each window, in any order, with calibrated log-odds."""

    def attention(self, batch: WindowBatch, window: Window) -> np.ndarray:
        """The weights of the sentinel and of each passage token on the question's tokens."""


class PieceScores(NamedTuple):
    """What a transformer makes of one input."""

    logits: np.ndarray  # (pieces, 2), of the answer's start and end
    relevance: float | None = None  # Of the passage to the question, if it has a head for that.
    states: np.ndarray | None = None  # (pieces, 2, width), if a student is to learn from them.


class Transformer(Protocol):
    """A verifier's network, or a Hugging Face reader's."""

    def score(self, inputs: Sequence[Pieces]) -> list[PieceScores]:
        """One for each input, in their order."""
