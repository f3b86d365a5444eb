"""Turns windows into tensors, with each distinct word and each distinct passage stored once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from allennlp.data import TextFieldTensors, TokenIndexer, Vocabulary
from torch import Tensor

from qanet_plugin.data.corpus import PADDING_ID, SENTINEL_ID, Corpus
from qanet_plugin.data.examples import Example
from qanet_plugin.data.windows import Window


class WindowTensors(NamedTuple):
    """A network's input. Passages and questions hold rows of `words`; 0 pads, 1 is the sentinel."""

    words: TextFieldTensors  # (words, ...) for each token indexer
    folded: Tensor  # (words,), equal for words that differ only in case
    stems: Tensor  # (words,), equal for words that have the same stem
    ends_sentence: Tensor  # (words,)
    passages: Tensor  # (passages, passage length), each starting with the sentinel
    passage_index: Tensor  # (batch,), the passage that each question is about
    questions: Tensor  # (batch, question length)


class Labels(NamedTuple):
    spans: Tensor  # (batch, 2): 0 for no answer, -100 for no label
    plausible: Tensor  # (batch, 2): 0 where the data gives none
    no_answer_offset: Tensor  # (batch,), added to the log-odds of "no answer" in the loss


@dataclass(frozen=True, repr=False)
class QuestionBatch:
    """Some questions with the windows to read for them. Tensors are made only when asked for."""

    examples: Sequence[Example]
    windows: Sequence[Window]
    corpus: Corpus
    indexers: dict[str, TokenIndexer]

    def __repr__(self) -> str:
        return f"QuestionBatch({len(self.examples)} questions, {len(self.windows)} windows)"

    def to_json(self) -> list[str | int | None]:
        return [example.id for example in self.examples]

    def parts(self, size: int) -> Iterator["QuestionBatch"]:
        """At most `size` windows at a time, grouped by length and by passage."""
        ordered = sorted(
            self.windows, key=lambda w: (len(w.passage.ids), w.passage.ids[:9].tolist())
        )
        for first in range(0, len(ordered), size):
            yield replace(self, windows=ordered[first : first + size])

    def tensors(self, vocab: Vocabulary, device: torch.device) -> WindowTensors:
        numbers: dict[bytes, int] = {}
        index = [numbers.setdefault(w.passage.ids.tobytes(), len(numbers)) for w in self.windows]
        passages = _padded([np.frombuffer(ids, dtype=np.int32) for ids in numbers], lead=1)
        passages[:, 0] = SENTINEL_ID
        questions = _padded([window.question for window in self.windows])

        used = np.unique(np.concatenate([[PADDING_ID], passages.ravel(), questions.ravel()]))
        rows = np.empty(len(self.corpus.words), dtype=np.int64)
        rows[used] = np.arange(len(used))
        return WindowTensors(
            words={
                name: {key: _send(table.numpy()[used], device) for key, table in tables.items()}
                for name, tables in self.corpus.indexed(self.indexers, vocab).items()
            },
            folded=_send(self.corpus.folded[used], device),
            stems=_send(self.corpus.stems[used], device),
            ends_sentence=_send(self.corpus.ends_sentence[used], device),
            passages=_send(rows[passages], device),
            passage_index=_send(np.array(index), device),
            questions=_send(rows[questions], device),
        )

    def labels(self, device: torch.device) -> Labels:
        return Labels(
            _send(np.array([window.label for window in self.windows]), device),
            _send(np.array([window.plausible for window in self.windows]), device),
            _send(np.array([w.no_answer_offset for w in self.windows], np.float32), device),
        )


def _padded(rows: list[np.ndarray], lead: int = 0) -> np.ndarray:
    padded = np.full((len(rows), lead + max(map(len, rows))), PADDING_ID)
    for target, row in zip(padded, rows, strict=True):
        target[lead : lead + len(row)] = row
    return padded


def _send(values: np.ndarray, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(values)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
