"""The `squad_v2` dataset reader."""

import logging
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Optional

from allennlp.common import Params
from allennlp.data import DatasetReader, Instance, Token, TokenIndexer, Tokenizer
from allennlp.data.fields import TextField
from overrides import overrides

from qanet_plugin.archives.settings import use_own_files
from qanet_plugin.data.augment.one_sided import with_offsets
from qanet_plugin.data.augment.twins import make_twins
from qanet_plugin.data.augment.unrelated import unrelated_pairs
from qanet_plugin.data.batches import QuestionBatch
from qanet_plugin.data.corpus import Corpus, sentinel_token
from qanet_plugin.data.formats.squad import CS224N, read_examples
from qanet_plugin.data.indexers import CasedWordIndexer, tag_read_by
from qanet_plugin.data.instances import (
    Source,
    as_example,
    attach,
    make_instance,
    text_field,
    update_source,
)
from qanet_plugin.data.labels import offset_faults, with_sound_labels
from qanet_plugin.data.tokens import SquadV2Tokenizer, is_word, split
from qanet_plugin.data.windower import IndexingWindower
from qanet_plugin.errors import InputError
from qanet_plugin.storage.locations import PathOrStr, expand
from qanet_reader.text.examples import Example
from qanet_reader.text.windower import texts_of
from qanet_reader.text.windows import NO_ANSWER

logger = logging.getLogger(__name__)


class _Declining(NamedTuple):
    twin_rate: float
    unrelated_rate: float
    one_sided_offset: float


_FOR_ONE_KIND = _Declining(0.3, 0.1, 2.5)


@DatasetReader.register("squad_v2")
class SquadV2Reader(DatasetReader):
    """Reads SQuAD 2.0 and 1.1 data.

    By default every question is kept, whole. With `training`, labels are checked, the length
    limits skip questions, and a long passage gives one instance for each window that is kept.
    """

    def __init__(
        self,
        *,
        tokenizer: Optional[Tokenizer] = None,
        token_indexers: Optional[dict[str, TokenIndexer]] = None,
        training: bool = False,
        cs224n_half: bool = False,
        text_version: int = 1,
        window_size: int = 200,
        window_overlap: int = 50,
        negative_windows: int = 2,
        max_question_length: int = 128,
        max_passage_length: Optional[int] = None,
        on_bad_answer: str = "error",
        twin_rate: float = 0.0,
        unrelated_rate: float = 0.0,
        one_sided_offset: float = 0.0,
        keep_declining: bool = False,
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
        if text_version not in (1, 2):
            raise InputError(f"squad_v2: text_version is 1 or 2, not {text_version}.")
        if max_question_length < 1:
            raise InputError("squad_v2: max_question_length must be at least 1.")
        self.token_indexers = token_indexers or {"tokens": CasedWordIndexer()}
        self.training = training
        self._titles = CS224N if cs224n_half else None
        # For some paths, a function that takes the part of the questions that this reader reads.
        self.parts: dict[PathOrStr, Callable[[list[Example]], list[Example]]] = {}
        self._windower = IndexingWindower(
            split=split,
            is_word=is_word,
            size=window_size,
            overlap=window_overlap,
            max_question_length=max_question_length,
            text_version=text_version,
            tokenizer=tokenizer or SquadV2Tokenizer(),
            tokenizer_settings=None,
            indexers=self.token_indexers,
        )
        self.tokenizer_settings: object = None  # Its config, unless it is `squad_v2`.
        self._last_passage: tuple[str | None, list[Token]] = (None, [])
        self._negative_windows = negative_windows
        self._max_passage_length = max_passage_length
        self._on_bad_answer = on_bad_answer
        self._declining = _Declining(twin_rate, unrelated_rate, one_sided_offset)
        self._keep_declining = keep_declining
        self._seed = seed

    @classmethod
    @overrides(check_signature=False)
    def from_params(cls, params: Params, *args: Any, **extras: Any) -> "SquadV2Reader":
        tokenizer = params.duplicate().params.get("tokenizer")
        use_own_files(params, extras.get("serialization_dir"))
        reader = super().from_params(params, *args, **extras)
        if type(reader.windower.tokenizer) is not SquadV2Tokenizer:
            reader.tokenizer_settings = {"type": tokenizer} if type(tokenizer) is str else tokenizer
        return reader

    @property
    def windower(self) -> IndexingWindower:
        windower = replace(
            self._windower, indexers=self.token_indexers, tokenizer_settings=self.tokenizer_settings
        )
        return windower.for_learning() if self.training else windower

    @property
    def makes_own_instances(self) -> bool:
        """Whether a subclass has a say in the instances, so that nothing may go around them."""
        hooks = ("read", "_read", "text_to_instance", "apply_token_indexers")
        return any(getattr(type(self), name) is not getattr(SquadV2Reader, name) for name in hooks)

    def batch(self, examples: Sequence[Example]) -> QuestionBatch:
        """These questions with all their windows."""
        return self.windower.batch(examples)

    def read_all(self, file_path: PathOrStr) -> QuestionBatch:
        """A whole file, and a log line about what was repaired and skipped."""
        name, counts = expand(file_path), Counter[str]()
        examples = read_examples(file_path, titles=self._titles)
        examples = self.parts.get(file_path, list)(examples)[: self.max_instances]
        total = len(examples)
        if self.training:
            skip_bad = self._on_bad_answer == "skip"
            examples = list(with_sound_labels(examples, name, skip_bad=skip_bad, counts=counts))
            result = self._with_unanswerable(name, examples, counts)
        else:
            counts.update(offset_faults(examples))
            result = self.batch(examples)
        report = "".join(f"; {what}: {count}" for what, count in counts.items() if count)
        if not result.examples:
            raise InputError(f"{name}: no question is left to read{report}.")
        self._check_tags(name, result.corpus)
        level = logging.WARNING if report else logging.INFO
        logger.log(
            level, "%s: %d questions, %d windows%s", name, total, len(result.windows), report
        )
        return result

    def _check_tags(self, name: str, corpus: Corpus) -> None:
        for key, indexer in () if self.makes_own_instances else self.token_indexers.items():
            if not (tag := tag_read_by(indexer)):
                continue
            if not any(getattr(token, tag, None) for token, _ in corpus.counted_tokens()[1:]):
                message = (
                    f'{name}: the indexer "{key}" reads {tag}, and no token has one. Set the '
                    'tokenizer to one that gives it, such as {"type": "spacy", "ner": true}.'
                )
                if self.training:
                    raise InputError(message)
                logger.warning(message)  # A few questions may well name no entity.

    def _with_unanswerable(
        self, name: object, examples: list[Example], counts: Counter[str]
    ) -> QuestionBatch:
        twin_rate, unrelated_rate, offset = self._declining
        if is_one_kind := self._keep_declining and all(example.answers for example in examples):
            twin_rate, unrelated_rate, offset = map(max, self._declining, _FOR_ONE_KIND)
            logger.warning(
                "%s: every question has an answer, so some without one are made, and the model "
                "goes on declining. Set dataset_reader.keep_declining to false to make none.",
                name,
            )
        made = list(unrelated_pairs(examples, rate=unrelated_rate, seed=self._seed))
        if twin_rate:
            made += [twin.example for twin in make_twins(examples, rate=twin_rate, seed=self._seed)]
        if made:
            logger.info("Adding %d machine-made unanswerable questions", len(made))
        batch = self._for_training(examples + made, counts)
        if offset and (is_one_kind or not all(example.answers for example in examples)):
            return replace(batch, windows=with_offsets(batch.windows, examples, offset))
        return batch

    def _for_training(self, examples: list[Example], counts: Counter[str]) -> QuestionBatch:
        windower, chooser = self.windower, random.Random(self._seed)
        questions = windower.questions(examples, cached=True)
        corpus = windower.corpus(texts_of(examples, questions), cached=True)
        kept, windows = [], []
        for example, asked in zip(examples, questions, strict=True):
            question, passage = corpus[asked], corpus[example.contexts[0]].ids
            cut = list(windower.windows(example, question, corpus, training=True))
            answering = [window for window in cut if window.label > NO_ANSWER]
            if not cut:
                counts["questions skipped for an empty question or context"] += 1
            elif len(question.ids) > windower.max_question_length:
                counts["questions skipped for max_question_length"] += 1
            elif len(passage) > (self._max_passage_length or len(passage)):
                counts["questions skipped for max_passage_length"] += 1
            elif example.answers and not answering:
                counts["questions skipped for an answer that fits no window"] += 1
            else:
                empty = [window for window in cut if window.label == NO_ANSWER]
                wanted = self._negative_windows + (not answering)
                kept.append(example)
                windows += answering + chooser.sample(empty, min(wanted, len(empty)))
        return QuestionBatch(kept, windows, corpus, windower.indexers, windower.form)

    def instances(self, example: Example, no_answer_offset: float = 0.0) -> Iterator[Instance]:
        """One for each of the example's contexts."""
        for index, context in enumerate(example.contexts):
            instance = self.text_to_instance(example.question, context)
            yield attach(instance, example, context_index=index, no_answer_offset=no_answer_offset)

    @overrides
    def _read(self, file_path: PathOrStr) -> Iterator[Instance]:
        everything = self.read_all(file_path)
        if self.training:
            for window in everything.windows:
                yield from self.instances(as_example(window), window.no_answer_offset)
        else:
            for example in everything.examples:
                yield from self.instances(example)

    @overrides(check_signature=False)
    def text_to_instance(self, question: str, context: str) -> Instance:
        windower, (last, passage) = self.windower, self._last_passage
        if context != last:  # Questions about one passage follow each other, and share its tokens.
            passage = [sentinel_token(), *windower.tokens(context)]
            self._last_passage = (context, passage)
        example = Example(None, question, (context,))
        asked, is_truncated = windower.question_tokens(example)
        return make_instance(
            Source(example, windower, question_truncated=is_truncated), asked, passage[:]
        )

    @overrides
    def apply_token_indexers(self, instance: Instance) -> None:
        for field in instance.values():
            if isinstance(field, TextField) and field._token_indexers is None:
                field.token_indexers = self.token_indexers
        question, passage = text_field(instance, "question"), text_field(instance, "passage")
        update_source(
            instance,
            question=question.tokens,
            passage=passage.tokens,
            indexers=passage.token_indexers,
        )
