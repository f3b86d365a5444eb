"""Turns windows into tensors, with each distinct word and each distinct passage stored once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from allennlp.data import Token, TokenIndexer, Vocabulary

from qanet_plugin.data.corpus import PADDING_ID, SENTINEL_ID, Corpus, sentinel_token
from qanet_plugin.data.tensors import (
    Labels,
    Lesson,
    RunningText,
    WindowTensors,
    map_tensors,
    select_rows,
    send,
)
from qanet_reader.text.examples import Example
from qanet_reader.text.windows import Window

if TYPE_CHECKING:
    from qanet_plugin.data.windower import Windower


@dataclass(frozen=True, repr=False)
class QuestionBatch:
    """Some questions with the windows to read for them: what leads from tensors back to text."""

    examples: Sequence[Example]
    windows: Sequence[Window]
    corpus: Corpus
    indexers: dict[str, TokenIndexer]
    windower: "Windower"
    fields: Mapping[str, Any] = field(default_factory=dict)  # See `WindowTensors.fields`.
    # The tensors that a loader has made. Without them, they are made when they are asked for.
    given_inputs: WindowTensors | None = None
    given_labels: Labels | None = None
    lesson: Lesson | None = None  # In training, from the loader's teacher.

    def __repr__(self) -> str:
        return f"QuestionBatch({len(self.examples)} questions, {len(self.windows)} windows)"

    def to_json(self) -> list[str | int | None]:
        return [example.id for example in self.examples]

    def parts(self, size: int) -> Iterator["QuestionBatch"]:
        """At most `size` windows at a time, grouped by length and by passage."""
        if 0 < len(self.windows) <= size:
            return iter([self])
        keys = [(len(w.passage.ids), w.passage.ids[:9].tolist()) for w in self.windows]
        ordered = sorted(range(len(keys)), key=keys.__getitem__)
        return (self.select(ordered[at : at + size]) for at in range(0, len(ordered), size))

    def select(self, rows: list[int]) -> "QuestionBatch":
        """The same questions with only these windows."""
        return replace(
            self,
            windows=[self.windows[row] for row in rows],
            fields=select_rows(self.fields, rows),
            given_inputs=self.given_inputs and self.given_inputs.select(rows),
            given_labels=self.given_labels and self.given_labels.select(rows),
        )

    def tensors(self, vocab: Vocabulary, device: torch.device) -> WindowTensors:
        if self.given_inputs:
            return self.given_inputs
        distinct = {window.passage.forms.tobytes(): window.passage for window in self.windows}
        numbers = {key: number for number, key in enumerate(distinct)}
        index = [numbers[window.passage.forms.tobytes()] for window in self.windows]
        inputs = self.word_tensors([text.ids for text in distinct.values()], index, vocab, device)
        others = {name: i for name, i in self.indexers.items() if name not in inputs.words}
        if not others:
            return inputs

        def running(texts: list[list[Token]]) -> RunningText:
            tensors, lengths = RunningText.of(texts, others, vocab)
            return RunningText(map_tensors(tensors, partial(send, device=device)), lengths)

        passages = [[sentinel_token(), *self.corpus.tokens(text)] for text in distinct.values()]
        questions = [self.corpus.tokens(window.question) for window in self.windows]
        return inputs._replace(running=(running(passages), running(questions)))

    def word_tensors(
        self, distinct: list[np.ndarray], index: list[int], vocab: Vocabulary, device: torch.device
    ) -> WindowTensors:
        """All but the running text. Window i reads the words `distinct[index[i]]`."""
        passages = _padded(distinct, lead=1)
        passages[:, 0] = SENTINEL_ID
        questions = _padded([window.question.ids for window in self.windows])
        used = np.unique(np.concatenate([[PADDING_ID], passages.ravel(), questions.ravel()]))
        rows = np.empty(len(self.corpus.words), dtype=np.int64)
        rows[used] = np.arange(len(used))
        tables = self.corpus.indexed(self.indexers, vocab)
        return WindowTensors(
            words=map_tensors(tables, lambda table: send(table.numpy()[used], device)),
            folded=send(self.corpus.folded[used], device),
            stems=send(self.corpus.stems[used], device),
            ends_sentence=send(self.corpus.ends_sentence[used], device),
            passages=send(rows[passages], device),
            passage_index=send(np.array(index), device),
            questions=send(rows[questions], device),
            fields=self.fields,
        )

    def labels(self, device: torch.device) -> Labels:
        return self.given_labels or Labels(
            send(np.array([window.label for window in self.windows]), device),
            send(np.array([window.plausible for window in self.windows]), device),
            send(np.array([w.no_answer_offset for w in self.windows], np.float32), device),
        )


def _padded(rows: list[np.ndarray], lead: int = 0) -> np.ndarray:
    padded = np.full((len(rows), lead + max(map(len, rows))), PADDING_ID)
    for target, row in zip(padded, rows, strict=True):
        target[lead : lead + len(row)] = row
    return padded
