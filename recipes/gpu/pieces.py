"""Spells a student's words in a RoBERTa teacher's pieces, so that their scores line up."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from transformers import AutoTokenizer

from qanet_reader.text.arrays import SENTINEL_ID
from qanet_reader.text.windows import Window

PADDING = 1
_MOST = 8  # Pieces of one word.
_LONGEST = 512


class Pieces(NamedTuple):
    ids: Any  # (batch, pieces)
    first: Any  # (batch, passage): each word's first piece. The sentinel has the text's first.
    last: Any  # (batch, passage)
    joined: Any  # (batch, passage + question): `first` in the order of `Joined`; -1 for padding


class Speller:
    def __init__(self, name: str) -> None:
        tokenizer: Any = AutoTokenizer.from_pretrained(name)
        self._tokenizer = tokenizer.backend_tokenizer
        self._marks = (tokenizer.cls_token_id, tokenizer.sep_token_id)
        self._known: dict[str, np.ndarray] = {}

    def table(self, words: list[str]) -> np.ndarray:
        """(words + 1, 2, pieces): without and with a space before, and -1 after the end.

        The sentinel's row opens a text, and the last row parts or closes one.
        """
        table = np.stack([*map(self._spelt, words), self._spelt("")])
        table[: SENTINEL_ID + 1] = -1
        table[SENTINEL_ID, :, 0], table[-1, :, 0], table[-1, :, 1:] = *self._marks, -1
        return table

    def _spelt(self, word: str) -> np.ndarray:
        if word not in self._known:
            rows = self._known[word] = np.full((2, _MOST), -1, np.int32)
            for row, text in zip(rows, (word, f" {word}"), strict=True):
                ids = self._tokenizer.encode(text, add_special_tokens=False).ids[:_MOST]
                row[: len(ids)] = ids
        return self._known[word]

    def inside_a_sentence(self, words: list[str]) -> np.ndarray:
        """(words, pieces), padded."""
        ids = np.full((len(words), _MOST), PADDING)
        encoded = self._tokenizer.encode_batch_fast([f" {word}" for word in words], False, False)
        for row, own in zip(ids, encoded, strict=True):
            row[: len(own)] = own.ids[:_MOST]
        return ids

    def pieces(
        self, table: np.ndarray, windows: Sequence[Window], passage: int, question: int
    ) -> Pieces:
        """`passage` counts the sentinel."""
        start = question + 3  # Of the passage's words, after the question and three marks.
        words = np.zeros((len(windows), start + passage), np.int64)
        spaced = np.zeros_like(words)
        words[:, 0], words[:, [start - 2, start - 1, -1]] = SENTINEL_ID, -1
        order = np.full((len(windows), passage + question), -1)
        for row, window in enumerate(windows):
            places = [0]
            for at, text in ((start, window.passage), (1, window.question)):
                stop = at + len(text.ids)
                words[row, at:stop] = text.ids
                spaced[row, at + 1 : stop] = text.offsets[1:, 0] > text.offsets[:-1, 1]
                places += range(at, stop)
            order[row, : len(places)] = places
        spelt = table[words, spaced]
        is_piece = spelt >= 0
        counts = is_piece.sum(2)
        ends = counts.cumsum(1)
        ids = np.full((len(windows), -(-ends.max() // 8) * 8), PADDING)
        ids[np.arange(ids.shape[1]) < ends[:, -1:]] = spelt[is_piece]
        first, last = (
            own.clip(max=min(ids.shape[1], _LONGEST) - 1) for own in (ends - counts, ends - 1)
        )
        columns = [0, *range(start, start + passage - 1)]
        joined = np.where(order >= 0, np.take_along_axis(first, order, 1), -1)
        return Pieces(ids[:, :_LONGEST], first[:, columns], last[:, columns], joined)
