"""A data loader that builds batches from token arrays, with no Python object for each token."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any, Optional

import numpy as np
import torch
from allennlp.common.util import is_distributed
from allennlp.data import DataLoader, DatasetReader, Instance, TokenIndexer, Vocabulary
from allennlp.data.data_loaders import MultiProcessDataLoader
from allennlp.data.fields import TextField
from allennlp.data.samplers import BucketBatchSampler
from more_itertools import chunked
from overrides import overrides
from torch import distributed
from torch.utils._pytree import tree_map_only

from qanet_plugin.data.batches import QuestionBatch
from qanet_plugin.data.corpus import Corpus
from qanet_plugin.data.reader import SquadV2Reader
from qanet_plugin.data.teacher import Teacher
from qanet_plugin.errors import InputError
from qanet_plugin.tensors import Labels, WindowTensors, send
from qanet_reader.text.examples import Example
from qanet_reader.text.windows import Window

# Windows are sorted by length within pools of this many batches. Larger pools would put the
# questions about one passage into the same batch.
_POOL_BATCHES = 50
_CPU = torch.device("cpu")


def _one_ahead(batches: Iterator[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """A thread makes the next batch while the trainer waits for the device."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = thread.submit(next, batches, None)
            yield batch


class _CountedWords(TextField):
    """Each distinct token of a corpus once, counting for the vocabulary as often as it occurs."""

    def __init__(self, corpus: Corpus, indexers: dict[str, TokenIndexer]) -> None:
        tokens, self._counts = zip(*corpus.counted_tokens(), strict=True)
        super().__init__(list(tokens), indexers)

    @overrides
    def count_vocab_items(self, counter: dict[str, dict[str, int]]) -> None:
        by_count: dict[int, dict[str, Any]] = defaultdict(lambda: defaultdict(Counter))
        for token, count in zip(self.tokens, self._counts, strict=True):
            for indexer in self.token_indexers.values():
                indexer.count_vocab_items(token, by_count[count])
        for count, namespaces in by_count.items():
            for namespace, items in namespaces.items():
                for item, occurrences in items.items():
                    counter[namespace][item] += count * occurrences


@DataLoader.register("squad_v2", constructor="for_reader")
class SquadV2Loader(DataLoader):
    """Batches for our models, from a `squad_v2` reader.

    A training reader gives shuffled batches of `batch_size` windows, and every worker of a
    distributed run gets equally many. Any other gives each question once and whole: in order,
    unless it is trained on or told to `shuffle`. A batch is `inputs` and `labels`, the tensors,
    and `batch`, the text that they stand for.
    """

    def __init__(
        self,
        reader: DatasetReader,
        data_path: str,
        *,
        batch_size: int = 32,
        batches_per_epoch: Optional[int] = None,
        shuffle: Optional[bool] = None,
        teacher: Optional[Teacher] = None,
    ) -> None:
        if not isinstance(reader, SquadV2Reader) or reader.makes_own_instances:
            raise InputError(
                f"The squad_v2 loader cuts windows from text, which {type(reader).__name__} does "
                'not offer. Set dataset_reader.type to "squad_v2": it takes the same tokenizer and '
                "token_indexers."
            )
        if batch_size < 1 or (batches_per_epoch is not None and batches_per_epoch < 1):
            raise InputError("data_loader: batch_size and batches_per_epoch must be at least 1.")
        self.batch_size = batch_size
        self.batches_per_epoch = batches_per_epoch
        self.shuffle = shuffle  # Left open, a trainer turns it on.
        self._training = reader.training
        self._everything = reader.read_all(data_path)
        self._windower = reader.windower
        self._teacher = teacher if reader.training else None
        if self._teacher:
            self._teacher.open(self._everything.windows)
        self._vocab: Optional[Vocabulary] = None
        self._device = _CPU
        self._rank = distributed.get_rank() if is_distributed() else 0
        self._workers = distributed.get_world_size() if is_distributed() else 1
        # The order depends on the config's seed alone, so workers and recovered runs agree on it.
        self._random = np.random.default_rng(torch.initial_seed())
        self._stream = self._own_share(batch for _ in itertools.count() for batch in self._epoch())

    @classmethod
    def for_reader(
        cls,
        reader: DatasetReader,
        data_path: str,
        batch_size: int = 32,
        batches_per_epoch: Optional[int] = None,
        shuffle: Optional[bool] = None,
        teacher: Optional[Teacher] = None,
    ) -> DataLoader:
        """This loader, or AllenNLP's for a subclass of our reader that makes its own instances."""
        if not (isinstance(reader, SquadV2Reader) and reader.makes_own_instances):
            return cls(
                reader,
                data_path,
                batch_size=batch_size,
                batches_per_epoch=batches_per_epoch,
                shuffle=shuffle,
                teacher=teacher,
            )
        if teacher:
            raise InputError(
                "data_loader: with a teacher, the reader may not make its own instances."
            )
        settings: dict[str, Any] = {"batch_size": batch_size, "shuffle": bool(shuffle)}
        if reader.training and shuffle is not False:
            settings = {"batch_sampler": BucketBatchSampler(batch_size, ["passage"])}
        settings["batches_per_epoch"] = batches_per_epoch
        return MultiProcessDataLoader(reader, data_path, **settings)

    @overrides
    def __len__(self) -> int:
        if self.batches_per_epoch:
            return self.batches_per_epoch
        items = self._everything.windows if self._training else self._everything.examples
        batches = -(-len(items) // self.batch_size)
        return len(range(0 if self._training else self._rank, batches, self._workers))

    @overrides(check_signature=False)
    def __iter__(self) -> Iterator[dict[str, Any]]:
        source = self._stream if self._training else self._own_share(self._whole_questions())
        batches = map(self._with_tensors, itertools.islice(source, len(self)))
        return batches if self._device == _CPU else map(self._sent, _one_ahead(batches))

    @overrides
    def iter_instances(self) -> Iterator[Instance]:
        """One instance that stands for all the text, which is what a vocabulary is made from."""
        corpus, learning = self._everything.corpus, self._windower.for_learning()
        if learning.raw != self._windower.raw:
            corpus = learning.batch(self._everything.examples).corpus
        yield Instance({"words": _CountedWords(corpus, self._windower.indexers)})

    @overrides
    def index_with(self, vocab: Vocabulary) -> None:
        self._vocab = vocab

    @overrides
    def set_target_device(self, device: torch.device) -> None:
        self._device = device

    def samples(self) -> list[tuple[WindowTensors, Labels]]:
        """Two batches on the CPU, which leave the order of training as it is.

        There are none unless all its batches have `batch_size` windows, and only words and labels.
        """
        windows, size = self._everything.windows, self.batch_size
        if not self._training or self._teacher:
            return []
        chosen = (list(windows[:size]), list(windows[:: -max(1, len(windows) // size)][:size]))
        made = [self._with_tensors(self._batch([w.example for w in some], some)) for some in chosen]
        return [(own["inputs"], own["labels"]) for own in made if own["inputs"].has_only_words]

    def _with_tensors(self, batch: QuestionBatch) -> dict[str, Any]:
        if self._vocab is None:
            raise ValueError("This loader has no vocabulary yet. Call index_with(vocab) first.")
        if not batch.windows:  # Its questions or their contexts are all empty.
            return {"batch": batch}
        inputs, labels = batch.tensors(self._vocab, _CPU), batch.labels(_CPU)
        if self._teacher:
            batch = replace(batch, teacher_scores=self._teacher.scores_for(batch))
        return {"inputs": inputs, "labels": labels, "batch": batch}

    def _sent(self, made: dict[str, Any]) -> dict[str, Any]:
        made, teacher_scores = tree_map_only(
            torch.Tensor, partial(send, device=self._device), (made, made["batch"].teacher_scores)
        )
        return made | {"batch": replace(made["batch"], teacher_scores=teacher_scores)}

    def _batch(self, examples: Sequence[Example], windows: list[Window]) -> QuestionBatch:
        return replace(self._everything, examples=examples, windows=windows)

    def _own_share(self, batches: Iterator[QuestionBatch]) -> Iterator[QuestionBatch]:
        return itertools.islice(batches, self._rank, None, self._workers)

    def _epoch(self) -> Iterator[QuestionBatch]:
        windows, random = self._everything.windows, self._random
        lengths = np.array([len(window.passage.ids) for window in windows])
        order = random.permutation(len(windows))
        pools = np.arange(len(windows)) // (_POOL_BATCHES * self.batch_size)
        order = order[np.lexsort((lengths[order], pools))]
        firsts = random.permutation(range(0, len(order), self.batch_size))
        if self.shuffle is False:
            order, firsts = np.sort(order), np.sort(firsts)
        for first in firsts:
            chosen = [windows[index] for index in order[first : first + self.batch_size]]
            yield self._batch([window.example for window in chosen], chosen)

    def _whole_questions(self) -> Iterator[QuestionBatch]:
        windows: dict[object, list[Window]] = defaultdict(list)
        for window in self._everything.windows:
            windows[window.example.id].append(window)
        ordered = self._everything.examples
        if self.shuffle:
            ordered = [ordered[index] for index in self._random.permutation(len(ordered))]
        for examples in chunked(ordered, self.batch_size):
            chosen = [window for example in examples for window in windows[example.id]]
            yield self._batch(examples, chosen)
