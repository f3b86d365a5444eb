"""Cuts windows into a transformer's word pieces, and keeps the way back to our tokens."""

from typing import Any, NamedTuple

import numpy as np

from qanet_plugin.data.batches import QuestionBatch
from qanet_plugin.data.corpus import Corpus
from qanet_reader.text.windows import Text
from qanet_reader.text.words import SENTENCE_ENDS

_MOST_PIECES = 512


class Pieces(NamedTuple):
    """One input of the transformer. A window that has too many pieces gives several."""

    row: int  # The window's place in its batch.
    inputs: dict[str, list[int]]
    tokens: np.ndarray  # (pieces, 2): the first and last passage token in each, from 1; or -1
    question_tokens: np.ndarray  # (pieces, 2), the same for the question
    null: int  # The piece that stands for "no answer".


def pieces_of(batch: QuestionBatch, tokenizer: Any, positions: int) -> list[Pieces]:
    """`tokenizer` has the shape of Hugging Face's fast ones. Threads may share it."""
    backend, found = tokenizer.backend_tokenizer, []
    limit = min(positions, tokenizer.model_max_length, _MOST_PIECES)
    limit -= tokenizer.num_special_tokens_to_add(pair=True)
    own = int(tokenizer.padding_side == "right")  # XLNet reads the passage first.
    for row, window in enumerate(batch.windows):
        texts = [_written(text, batch.corpus) for text in (window.question, window.passage)]
        question, passage = (backend.encode(text, add_special_tokens=False) for text, _ in texts)
        question.truncate(limit // 2, direction="left")
        room = limit - len(question)
        passage.truncate(room, stride=room // 4)
        whole = backend.post_process(*((question, passage) if own else (passage, question)))
        # The overflow also pairs the passage with what was cut from the question.
        parts = [p for p in whole.overflowing if _ids(p, 1 - own) == question.ids]
        for part in (whole, *parts):
            given = {"input_ids": part.ids, "attention_mask": part.attention_mask}
            given["token_type_ids"] = part.type_ids
            null = tokenizer.cls_token_id
            found.append(
                Pieces(
                    row,
                    given,
                    _tokens(part, own, texts[1][1]),
                    _tokens(part, 1 - own, texts[0][1]),
                    part.ids.index(null) if null in part.ids else 0,
                )
            )
    return found


def _ids(encoding: Any, sequence: int) -> list[int]:
    return [i for i, s in zip(encoding.ids, encoding.sequence_ids, strict=True) if s == sequence]


def _written(text: Text, corpus: Corpus) -> tuple[str, np.ndarray]:
    """The cleaned tokens as a text, and their offsets in it."""
    written, places, previous, last_end = "", [], "", 0
    for number, (start, end) in zip(text.ids.tolist(), text.offsets.tolist(), strict=True):
        word = corpus.words[number]
        if written and (start > last_end or (previous in SENTENCE_ENDS and word.istitle())):
            written += " "
        places.append((len(written), len(written := written + word)))
        previous, last_end = word, end
    return written, np.array(places)


def _tokens(encoding: Any, sequence: int, places: np.ndarray) -> np.ndarray:
    offsets = np.array(encoding.offsets)
    first = places[:, 1].searchsorted(offsets[:, 0], side="right") + 1
    last = places[:, 0].searchsorted(offsets[:, 1])
    inside = np.array([own == sequence for own in encoding.sequence_ids]) & (first <= last)
    return np.where(inside[:, None], np.stack([first, last], axis=1), -1)
