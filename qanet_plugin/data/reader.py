"""The `squad_v2` dataset reader."""

import logging
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Optional

from allennlp.data import DatasetReader, Instance, TokenIndexer
from allennlp.data.fields import TextField
from overrides import overrides

from qanet_plugin.data.batches import QuestionBatch
from qanet_plugin.data.corpus import Corpus
from qanet_plugin.data.examples import Answer, Example, locate
from qanet_plugin.data.files import PathOrStr, expand
from qanet_plugin.data.indexers import CasedWordIndexer
from qanet_plugin.data.instances import as_example, make_instance
from qanet_plugin.data.labels import with_sound_labels
from qanet_plugin.data.one_sided import with_offsets
from qanet_plugin.data.squad_files import read_examples
from qanet_plugin.data.twins import make_twins
from qanet_plugin.data.unrelated import unrelated_pairs
from qanet_plugin.data.windows import NO_ANSWER, Window, cut_windows
from qanet_plugin.errors import InputError

logger = logging.getLogger(__name__)


@DatasetReader.register("squad_v2")
class SquadV2Reader(DatasetReader):
    """Reads SQuAD 2.0 and 1.1 data. docs/components.md describes the settings.

    By default every question is kept, whole. With `training`, labels are checked, the length
    limits skip questions, and a long passage gives one instance for each window that is kept.
    """

    def __init__(
        self,
        *,
        token_indexers: Optional[dict[str, TokenIndexer]] = None,
        training: bool = False,
        window_size: int = 200,
        window_overlap: int = 50,
        negative_windows: int = 2,
        max_question_length: int = 128,
        max_passage_length: Optional[int] = None,
        on_bad_answer: str = "error",
        twin_rate: float = 0.0,
        unrelated_rate: float = 0.0,
        one_sided_offset: float = 0.0,
        seed: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not 0 <= window_overlap < window_size:
            raise InputError(
                f"squad_v2: window_overlap ({window_overlap}) must be at least 0 and below "
                f"window_size ({window_size})."
            )
        if on_bad_answer not in ("error", "skip"):
            raise InputError(
                f'squad_v2: on_bad_answer is "error" or "skip", not "{on_bad_answer}".'
            )
        self.token_indexers = token_indexers or {"tokens": CasedWordIndexer()}
        self.training = training
        self._window_size = window_size
        self._window_overlap = window_overlap
        self._negative_windows = negative_windows
        self._max_question_length = max_question_length
        self._max_passage_length = max_passage_length
        self._on_bad_answer = on_bad_answer
        self._twin_rate = twin_rate
        self._unrelated_rate = unrelated_rate
        self._one_sided_offset = one_sided_offset
        self._seed = seed

    def batch(self, examples: Sequence[Example]) -> QuestionBatch:
        """These questions with all their windows."""
        corpus = _corpus(examples, cached=False)
        windows = [window for example in examples for window in self._windows(example, corpus)]
        return QuestionBatch(examples, windows, corpus, self.token_indexers)

    def read_all(self, file_path: PathOrStr) -> QuestionBatch:
        """A whole file, and a log line about what was repaired and skipped."""
        name, counts = expand(file_path), Counter[str]()
        examples = read_examples(file_path)[: self.max_instances]
        total = len(examples)
        if self.training:
            skip_bad = self._on_bad_answer == "skip"
            examples = list(with_sound_labels(examples, name, skip_bad=skip_bad, counts=counts))
            result = self._for_training(examples + self._made_up(examples), counts)
            if self._one_sided_offset:
                windows = with_offsets(result.windows, examples, self._one_sided_offset)
                result = replace(result, windows=windows)
        else:
            counts.update(
                filter(None, (_offset_fault(e, a) for e in examples for a in e.answers or ()))
            )
            result = self.batch(examples)
        report = "".join(f"; {what}: {count}" for what, count in counts.items() if count)
        if not result.examples:
            raise InputError(f"{name}: no question is left to read{report}.")
        level = logging.WARNING if report else logging.INFO
        logger.log(
            level, "%s: %d questions, %d windows%s", name, total, len(result.windows), report
        )
        return result

    def _made_up(self, examples: list[Example]) -> list[Example]:
        made = list(unrelated_pairs(examples, rate=self._unrelated_rate, seed=self._seed))
        if self._twin_rate:
            made += [t.example for t in make_twins(examples, rate=self._twin_rate, seed=self._seed)]
        if made:
            logger.info("Adding %d machine-made unanswerable questions", len(made))
        return made

    def _for_training(self, examples: list[Example], counts: Counter[str]) -> QuestionBatch:
        corpus, chooser = _corpus(examples, cached=True), random.Random(self._seed)
        kept, windows = [], []
        for example in examples:
            question, passage = corpus[example.question].ids, corpus[example.contexts[0]].ids
            own = list(self._windows(example, corpus, training=True))
            answering = [window for window in own if window.label > NO_ANSWER]
            if not own:
                counts["questions skipped for an empty question or context"] += 1
            elif len(question) > self._max_question_length:
                counts["questions skipped for max_question_length"] += 1
            elif len(passage) > (self._max_passage_length or len(passage)):
                counts["questions skipped for max_passage_length"] += 1
            elif example.answers and not answering:
                counts["questions skipped for an answer that fits no window"] += 1
            else:
                empty = [window for window in own if window.label == NO_ANSWER]
                wanted = self._negative_windows + (not answering)
                kept.append(example)
                windows += answering + chooser.sample(empty, min(wanted, len(empty)))
        return QuestionBatch(kept, windows, corpus, self.token_indexers)

    def _windows(
        self, example: Example, corpus: Corpus, training: bool = False
    ) -> Iterator[Window]:
        question = corpus[example.question].ids[: self._max_question_length]
        for index, context in enumerate(example.contexts if len(question) else ()):
            yield from cut_windows(
                example,
                index,
                question,
                corpus[context],
                size=self._window_size,
                overlap=self._window_overlap,
                training=training,
            )

    @overrides
    def _read(self, file_path: PathOrStr) -> Iterator[Instance]:
        everything = self.read_all(file_path)
        examples = map(as_example, everything.windows) if self.training else everything.examples
        return (make_instance(example, self.batch) for example in examples)

    @overrides(check_signature=False)
    def text_to_instance(self, question: str, context: str) -> Instance:
        return make_instance(Example(None, question, (context,)), self.batch)

    @overrides
    def apply_token_indexers(self, instance: Instance) -> None:
        for field in instance.values():
            if isinstance(field, TextField):
                field.token_indexers = self.token_indexers


def _corpus(examples: Sequence[Example], cached: bool) -> Corpus:
    return Corpus((text for e in examples for text in (*e.contexts, e.question)), cached=cached)


def _offset_fault(example: Example, answer: Answer) -> Optional[str]:
    found = locate(answer, example.contexts[0])
    if found is None:
        return "answers not in their context, scored all the same"
    return None if found == answer else "answer offsets repaired"
