"""Makes batches of a few fixed shapes in several processes, for a student and its teacher."""

import gc
import os
import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from allennlp.data import Vocabulary
from more_itertools import chunked
from torch import Tensor
from torch.utils._pytree import tree_map_only
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from qanet_plugin.data.corpus import Corpus
from qanet_plugin.data.tensors import WindowTensors, map_tensors, send
from qanet_plugin.data.windower import Windower
from qanet_reader.text.windows import UNLABELLED, Window
from recipes.gpu.asking import Mixture
from recipes.gpu.pieces import Pieces, Speller

_PASSAGE_LENGTHS = (40, 72, 104, 120, 136, 152, 184, 216, 264, 328, 408)
_QUESTION_LENGTHS = (24,) * 9 + (40,)
_BATCHES_AT_ONCE = 30

Group = list[tuple[Window, float]]  # Windows of one passage, with their labels' weights.


class Lesson(NamedTuple):
    inputs: WindowTensors
    spans: Tensor  # (batch, 2), as in `Labels`
    trust: Tensor  # (batch,), the labels' weights beside the teacher's
    pieces: Pieces


@dataclass(eq=False)
class Lessons(IterableDataset):
    """An endless stream. A batch has about `tokens` tokens, and `group` questions a passage."""

    mixture: Mixture
    windower: Windower
    vocab: Vocabulary
    speller: Speller
    tokens: int
    group: int

    def on(self, device: torch.device, workers: int) -> Iterator[Lesson]:
        os.environ["TOKENIZERS_PARALLELISM"] = "false"
        gc.freeze()  # Or each worker would copy and search all the passages.
        ahead = _BATCHES_AT_ONCE if workers else None
        # They travel as arrays, because each tensor would hold a file open.
        made = iter(
            DataLoader(self, None, num_workers=workers, collate_fn=_as_it_is, prefetch_factor=ahead)
        )

        def sent(array: np.ndarray) -> Tensor:
            return send(array, device).long() if array.dtype.kind == "i" else send(array, device)

        return (tree_map_only(np.ndarray, sent, lesson) for lesson in made)

    def __iter__(self) -> Iterator[Lesson]:
        worker = get_worker_info()
        chooser = random.Random(worker.id if worker else 0)
        while True:
            question = chooser.choice(_QUESTION_LENGTHS)
            corpus, groups = self._groups(question, chooser)
            groups.sort(key=lambda group: len(group[0][0].passage.ids))
            batches, spelling = [], self.speller.table(corpus.words)
            while groups:
                longest = len(groups[-1][0][0].passage.ids)
                passage = next(length for length in _PASSAGE_LENGTHS if length > longest)
                count = max(2, self.tokens // ((max(passage, 72) + question) * self.group))
                if len(groups) >= count // 2:
                    batches.append(((groups[-count:] * 3)[:count], passage))
                del groups[-count:]
            for chosen, passage in chooser.sample(batches, len(batches)):
                yield self._lesson(corpus, spelling, chosen, passage, question)

    def _groups(self, question: int, chooser: random.Random) -> tuple[Corpus, list[Group]]:
        draws, count = [], 0
        while count < _BATCHES_AT_ONCE * self.tokens / 160:
            draws.append(self.mixture.draw(chooser))
            count += len(draws[-1])
        whole = self.windower.whole([example for draw in draws for example, _ in draw])
        first = {id(window.example): window for window in reversed(whole.windows)}
        groups = []
        for draw in draws:
            own = [(first[id(example)], trust) for example, trust in draw if id(example) in first]
            own = [
                (w, t * (w.label != UNLABELLED)) for w, t in own if len(w.question.ids) <= question
            ]
            for some in chunked(chooser.sample(own, len(own)), self.group):
                if 2 * len(some) > self.group:
                    groups.append((some * 2)[: self.group])
        return whole.corpus, chooser.sample(groups, len(groups))

    def _lesson(
        self, corpus: Corpus, spelling: np.ndarray, groups: list[Group], passage: int, question: int
    ) -> Lesson:
        windows, trust = zip(*(pair for group in groups for pair in group), strict=True)
        used, arrays = corpus.arrays(
            [group[0][0].passage.ids for group in groups],
            [row // self.group for row in range(len(windows))],
            [window.question.ids for window in windows],
        )
        for name, length in (("passages", passage), ("questions", question)):
            arrays[name] = np.pad(arrays[name], ((0, 0), (0, length - arrays[name].shape[1])))
        spare = (0, -len(used) % (self.tokens // 8))
        for name in ("folded", "stems", "ends_sentence"):
            arrays[name] = np.pad(arrays[name], spare)
        tables, used = corpus.indexed(self.windower.indexers, self.vocab), np.pad(used, spare)
        lesson: Any = (
            WindowTensors(map_tensors(tables, lambda table: table.numpy()[used]), **arrays),  # type: ignore[arg-type]
            np.array([window.label for window in windows]),
            np.array(trust, np.float32),
            self.speller.pieces(spelling, windows, passage, question),
        )
        return tree_map_only(np.ndarray, _narrow, Lesson(*lesson))


def _narrow(array: np.ndarray) -> np.ndarray:
    return array.astype(np.int32) if array.dtype == np.int64 else array


def _as_it_is(lesson: Any) -> Any:
    return lesson
