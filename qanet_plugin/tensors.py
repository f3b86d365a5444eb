"""The tensors that a network reads."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Optional

import numpy as np
import torch
from allennlp.data import TextFieldTensors, Token, TokenIndexer, Vocabulary
from allennlp.data.fields import TextField
from torch import Tensor
from torch.nn import functional

from qanet_reader.text.arrays import SENTINEL_ID


class RunningText(NamedTuple):
    """Whole texts in their order, as AllenNLP's indexers give them: (texts, length, ...)."""

    tensors: TextFieldTensors
    lengths: dict[str, np.ndarray]  # Each text's length before padding, by AllenNLP's padding key.

    @classmethod
    def of(
        cls, texts: Sequence[list[Token]], indexers: dict[str, TokenIndexer], vocab: Vocabulary
    ) -> "RunningText":
        fields = [TextField(tokens, indexers) for tokens in texts]
        for field in fields:
            field.index(vocab)
        each = [field.get_padding_lengths() for field in fields]
        lengths = {
            key: np.array([padding.get(key, 0) for padding in each]) for key in set().union(*each)
        }
        longest = {key: int(values.max()) for key, values in lengths.items()}
        return cls(fields[0].batch_tensors([field.as_tensor(longest) for field in fields]), lengths)

    def select(self, rows: Tensor) -> "RunningText":
        lengths = {key: values[rows.tolist()] for key, values in self.lengths.items()}
        longest = {key: values.max() for key, values in lengths.items()}
        tensors = {
            name: {key: t[rows, : longest.get(f"{name}___{key}")] for key, t in parts.items()}
            for name, parts in self.tensors.items()
        }
        return RunningText(tensors, lengths)


class WindowTensors(NamedTuple):
    """A network's input. Passages and questions hold rows of `words`; 0 pads, 1 is the sentinel."""

    words: TextFieldTensors  # (words, ...) for each token indexer that works word by word
    folded: Tensor  # (words,), equal for words that differ only in case
    stems: Tensor  # (words,), equal for words that have the same stem
    ends_sentence: Tensor  # (words,)
    passages: Tensor  # (passages, passage length), each starting with the sentinel
    passage_index: Tensor  # (batch,), the passage that each question is about
    questions: Tensor  # (batch, question length)
    # The passages and the questions by any other indexer. These take the place of `words`.
    running: Optional[tuple[RunningText, RunningText]] = None
    fields: Mapping[str, Any] = {}  # What a dataset reader has added, each (batch, ...).

    def select(self, rows: list[int]) -> "WindowTensors":
        """These rows of the batch, without the passages, words and padding that they do not use."""
        chosen = torch.tensor(rows, device=self.questions.device)
        kept, passage_index = self.passage_index[chosen].unique(return_inverse=True)
        texts = [self.passages[kept], self.questions[chosen]]
        if not self.fields:  # A field may run along the tokens, and must go on fitting them.
            texts = [ids[:, : int((ids > 0).sum(1).max())] for ids in texts]
        used = torch.cat([chosen.new_zeros(1), *map(Tensor.flatten, texts)]).unique()
        renumbered = torch.empty_like(self.folded)
        renumbered[used] = torch.arange(len(used), device=used.device)
        return WindowTensors(
            map_tensors(self.words, lambda table: table[used]),
            self.folded[used],
            self.stems[used],
            self.ends_sentence[used],
            renumbered[texts[0]],
            passage_index,
            renumbered[texts[1]],
            self.running and (self.running[0].select(kept), self.running[1].select(chosen)),
            select_rows(self.fields, rows),
        )

    @property
    def has_only_words(self) -> bool:
        return not (self.running or self.fields)

    def rounded_up(self) -> "WindowTensors":
        """The same batch, which `has_only_words`, padded to one of a few shapes."""
        words = 1 << (len(self.folded) - 1).bit_length()

        def lengthened(ids: Tensor, step: int) -> Tensor:
            return functional.pad(ids, (0, -ids.size(1) % step, 0, len(self.questions) - len(ids)))

        def more_words(table: Tensor) -> Tensor:
            return functional.pad(table, (0, 0) * (table.dim() - 1) + (0, words - len(table)))

        passages = lengthened(self.passages, 32)
        passages[:, 0].fill_(SENTINEL_ID)  # Attention over nothing at all could give NaN.
        return self._replace(
            words=map_tensors(self.words, more_words),
            folded=more_words(self.folded),
            stems=more_words(self.stems),
            ends_sentence=more_words(self.ends_sentence),
            passages=passages,
            questions=lengthened(self.questions, 16),
        )


class Labels(NamedTuple):
    spans: Tensor  # (batch, 2): 0 for no answer, -100 for no label
    plausible: Tensor  # (batch, 2): 0 where the data gives none
    no_answer_offset: Tensor  # (batch,), added to the log-odds of "no answer" in the loss

    def select(self, rows: list[int]) -> "Labels":
        return Labels(*(column[rows] for column in self))


class TeacherScores(NamedTuple):
    """What a teacher makes of a batch, and how much that counts."""

    is_scored: Tensor  # (batch,), false for a window that the teacher has not read
    scores: Tensor  # (batch, passage, 2): log-probabilities of start and end, given an answer
    no_answer: Tensor  # (batch,), log-odds
    places: Tensor  # (tokens,): where `states` belong in a flattened (batch, passage + question)
    states: Tensor  # (tokens, 2, components): a middle and a late layer
    temperature: float
    span_weight: float
    answerability_weight: float
    states_weight: float


def map_tensors(value: Any, change: Callable[[Any], Any]) -> Any:
    """Change each leaf of nested dictionaries, such as AllenNLP's fields give."""
    if isinstance(value, Mapping):
        return {key: map_tensors(item, change) for key, item in value.items()}
    return change(value)


def select_rows(fields: Any, rows: list[int]) -> Any:
    return map_tensors(fields, lambda x: x[rows] if isinstance(x, Tensor) else [x[r] for r in rows])


def send(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    tensor = torch.as_tensor(values)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
