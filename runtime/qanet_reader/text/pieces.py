"""Cuts a window into a transformer's word pieces, and keeps the way back to our tokens."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from qanet_reader.text.windows import Text, Window
from qanet_reader.text.words import SENTENCE_ENDS

_HEADING_CHARACTERS = 160


class Pieces(NamedTuple):
    """One input of a transformer. A window that has too many pieces gives several."""

    row: int  # The window's place in its batch.
    ids: list[int]
    type_ids: list[int]
    tokens: np.ndarray  # (pieces, 2): the first and last passage token in each, from 1; or -1
    question_tokens: np.ndarray  # (pieces, 2), the same for the question
    null: int  # The piece that stands for "no answer".

    def named(self) -> dict[str, list[int]]:
        """By the names that Hugging Face's models give their inputs."""
        mask = [1] * len(self.ids)
        return {"input_ids": self.ids, "attention_mask": mask, "token_type_ids": self.type_ids}


class PieceCutter(NamedTuple):
    tokenizer: Any
    max_pieces: int
    null_id: int | None
    question_first: bool

    @classmethod
    def of(
        cls, tokenizer_json: str, max_pieces: int, null_id: int | None, question_first: bool
    ) -> "PieceCutter":
        from tokenizers import Tokenizer  # A model without a transformer does not wait for it.

        tokenizer = Tokenizer.from_str(tokenizer_json)
        tokenizer.no_truncation()
        tokenizer.no_padding()
        tokenizer.encode_special_tokens = True  # A "[SEP]" in a user's text is text.
        return cls(tokenizer, max_pieces, null_id, question_first)

    def cut(self, windows: Sequence[Window], words: Sequence[str]) -> Iterator[Pieces]:
        limit = self.max_pieces - self.tokenizer.num_special_tokens_to_add(True)
        for row, window in enumerate(windows):
            heading = window.example.heading(window.context_index)[-_HEADING_CHARACTERS:]
            question_text, question_places = _written(window.question, words, "")
            passage_text, passage_places = _written(
                window.passage, words, heading and f"{heading}:"
            )
            question, passage = (
                self.tokenizer.encode(text, add_special_tokens=False)
                for text in (question_text, passage_text)
            )
            question.truncate(limit // 2, direction="left")
            passage.truncate(room := limit - len(question), stride=room // 4)
            for part in (passage, *passage.overflowing):
                pair = (question, part) if self.question_first else (part, question)
                joined = self.tokenizer.post_process(*pair)
                # Its own offsets are not used: RoBERTa's would lose a character a second time.
                places = np.flatnonzero(np.equal(joined.special_tokens_mask, 0))
                asked, read = np.split(places, [len(pair[0])])[:: 1 if self.question_first else -1]
                yield Pieces(
                    row,
                    ids := joined.ids,
                    joined.type_ids,
                    _tokens(len(ids), read, part.offsets, passage_places),
                    _tokens(len(ids), asked, question.offsets, question_places),
                    ids.index(self.null_id) if self.null_id in ids else 0,
                )


def _written(text: Text, words: Sequence[str], written: str) -> tuple[str, np.ndarray]:
    """The cleaned tokens as a text that goes on from `written`, and their offsets in it."""
    places, previous, last_end = [], "", -1
    for number, (start, end) in zip(text.ids.tolist(), text.offsets.tolist(), strict=True):
        word = words[number]
        if written and (start > last_end or (previous in SENTENCE_ENDS and word.istitle())):
            written += " "
        places.append((len(written), len(written := written + word)))
        previous, last_end = word, end
    return written.encode(errors="replace").decode(), np.array(places)


def _tokens(
    count: int, pieces: np.ndarray, offsets: list[tuple[int, int]], places: np.ndarray
) -> np.ndarray:
    starts, ends = np.array(offsets, int).reshape(-1, 2).T
    first, last = (
        places[:, 1].searchsorted(starts, side="right") + 1,
        places[:, 0].searchsorted(ends),
    )
    tokens = np.full((count, 2), -1)
    tokens[pieces] = np.where(np.expand_dims(first <= last, 1), np.stack([first, last], axis=1), -1)
    return tokens
