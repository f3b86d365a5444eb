"""Turns windows into tensors, with each distinct word and each distinct passage stored once."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from allennlp.data import Token, TokenIndexer, Vocabulary

from qanet_plugin.data.corpus import Corpus, sentinel_token
from qanet_plugin.tensors import (
    Labels,
    RunningText,
    TeacherScores,
    WindowTensors,
    map_tensors,
    select_rows,
    send,
)
from qanet_reader.text.arrays import by_length, distinct_passages
from qanet_reader.text.windower import WindowBatch
from qanet_reader.text.windows import UNLABELLED


class TextForm(NamedTuple):
    """Equal for windowers that give the same tokens for the same text."""

    tokenizer_settings: object
    text_version: int
    raw: bool


@dataclass(frozen=True, repr=False)
class QuestionBatch(WindowBatch):
    """Windows with the indexers that make their tensors."""

    corpus: Corpus
    indexers: dict[str, TokenIndexer]
    form: TextForm
    fields: Mapping[str, Any] = field(default_factory=dict)  # See `WindowTensors.fields`.
    # The tensors that a loader has made. Without them, they are made when they are asked for.
    given_inputs: WindowTensors | None = None
    given_labels: Labels | None = None
    teacher_scores: TeacherScores | None = None  # In training, from the loader's teacher.

    def __repr__(self) -> str:
        return f"QuestionBatch({len(self.examples)} questions, {len(self.windows)} windows)"

    def to_json(self) -> list[str | int | None]:
        return [example.id for example in self.examples]

    def loss_divisor(self) -> int:
        """The number of labelled windows, and at least one."""
        return max(1, sum(window.label != UNLABELLED for window in self.windows))

    def parts(self, size: int) -> Iterator["QuestionBatch"]:
        """At most `size` windows at a time, grouped by length and by passage."""
        if 0 < len(self.windows) <= size:
            return iter([self])
        ordered = by_length(self.windows)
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
        distinct, index = distinct_passages(self.windows)
        inputs = self.word_tensors([text.ids for text in distinct], index, vocab, device)
        others = {name: i for name, i in self.indexers.items() if name not in inputs.words}
        if not others:
            return inputs

        def running(texts: list[list[Token]]) -> RunningText:
            tensors, lengths = RunningText.of(texts, others, vocab)
            return RunningText(map_tensors(tensors, partial(send, device=device)), lengths)

        passages = [[sentinel_token(), *self.corpus.tokens(text)] for text in distinct]
        questions = [self.corpus.tokens(window.question) for window in self.windows]
        return inputs._replace(running=(running(passages), running(questions)))

    def word_tensors(
        self, distinct: list[np.ndarray], index: list[int], vocab: Vocabulary, device: torch.device
    ) -> WindowTensors:
        """All but the running text. Window i reads the words `distinct[index[i]]`."""
        questions = [window.question.ids for window in self.windows]
        used, arrays = self.corpus.arrays(distinct, index, questions)
        tables = self.corpus.indexed(self.indexers, vocab)
        return WindowTensors(
            words=map_tensors(tables, lambda table: send(table.numpy()[used], device)),
            **{name: send(array, device) for name, array in arrays.items()},
            running=None,
            fields=self.fields,
        )

    def labels(self, device: torch.device) -> Labels:
        return self.given_labels or Labels(
            send(np.array([window.label for window in self.windows]), device),
            send(np.array([window.plausible for window in self.windows]), device),
            send(np.array([w.no_answer_offset for w in self.windows], np.float32), device),
        )
