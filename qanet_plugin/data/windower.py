"""A dataset reader's way from questions to windows."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from allennlp.data import Token, TokenIndexer, Tokenizer

from qanet_plugin.data.batches import QuestionBatch
from qanet_plugin.data.corpus import Corpus, fingerprint
from qanet_plugin.data.placing import placed
from qanet_plugin.data.tokens import SquadV2Tokenizer, cleaned, is_word
from qanet_plugin.storage import cached_arrays
from qanet_reader.text.examples import Example
from qanet_reader.text.questions import as_read, first_read
from qanet_reader.text.windows import Text, Window, cut_windows


class QuestionSet(NamedTuple):
    """A whole file, which a loader cuts batches from."""

    examples: Sequence[Example]
    windows: Sequence[Window]
    corpus: Corpus


@dataclass(frozen=True)
class Windower:
    """docs/text.md says what each `text_version` does, and why version 1 learns from raw text."""

    tokenizer: Tokenizer
    tokenizer_settings: object  # Equal for windowers that give the same tokens.
    indexers: dict[str, TokenIndexer]
    size: int
    overlap: int
    max_question_length: int
    text_version: int
    raw: bool = False

    def __deepcopy__(self, memo: dict) -> "Windower":
        return self  # Every instance refers to it, and a tokenizer may be a whole spaCy pipeline.

    def for_learning(self) -> "Windower":
        return replace(self, raw=self.text_version == 1)

    def tokens(self, text: str) -> list[Token]:
        clean = None if self.raw else cleaned(text)
        text = clean.text if clean else text
        tokens = self.tokenizer.tokenize(text)
        if type(self.tokenizer) is not SquadV2Tokenizer:
            tokens = placed(tokens, text)
        for token in tokens if clean and clean.is_changed else ():
            token.idx, token.idx_end = clean.source(token.idx, token.idx_end)  # type: ignore
        return tokens

    def questions(self, examples: Sequence[Example]) -> list[str]:
        """Each question in the form that the model reads."""
        if self.raw:
            return [example.question for example in examples]
        return as_read(examples, self.text_version, is_word)

    def cached_questions(self, examples: Sequence[Example]) -> list[str]:
        def compute() -> dict[str, np.ndarray]:
            return {"json": np.frombuffer(json.dumps(self.questions(examples)).encode(), np.uint8)}

        if self.raw:
            return self.questions(examples)
        key = fingerprint(text for e in examples for text in (*e.contexts, e.question))
        return json.loads(
            cached_arrays(f"questions-{self.text_version}-{key}", compute)["json"].tobytes()
        )

    def first_read(self, question: Sequence[Token]) -> int:
        return first_read([token.text for token in question], self.max_question_length)

    def corpus(self, examples: Sequence[Example], questions: list[str], cached: bool) -> Corpus:
        pairs = zip(examples, questions, strict=True)
        texts = (text for example, question in pairs for text in (*example.contexts, question))
        if type(self.tokenizer) is SquadV2Tokenizer:
            return Corpus(texts, cached=cached, clean=not self.raw)
        return Corpus(texts, tokenizer=self.tokens)

    def windows(
        self, example: Example, question: Text, corpus: Corpus, training: bool = False
    ) -> Iterator[Window]:
        if truncated := (length := len(question.ids)) > self.max_question_length:
            question = question.cut(self.first_read(corpus.tokens(question)), length)
        for index, context in enumerate(example.contexts):
            yield from self.cut(example, index, question, corpus[context], truncated, training)

    def cut(
        self,
        example: Example,
        index: int,
        question: Text,
        passage: Text,
        truncated: bool,
        training: bool = False,
    ) -> Iterator[Window]:
        """The windows of the example's context number `index`."""
        if len(question.ids):
            yield from cut_windows(
                example,
                index,
                question,
                passage,
                size=self.size,
                overlap=self.overlap,
                training=training,
                question_truncated=truncated,
            )

    def whole(self, examples: Sequence[Example]) -> QuestionSet:
        """These questions with all their windows."""
        questions = self.questions(examples)
        corpus, pairs = (
            self.corpus(examples, questions, False),
            zip(examples, questions, strict=True),
        )
        windows = [w for e, question in pairs for w in self.windows(e, corpus[question], corpus)]
        return QuestionSet(examples, windows, corpus)

    def batch(self, questions: QuestionSet) -> QuestionBatch:
        return QuestionBatch(*questions, self.indexers, self)

    def adopt(self, batch: QuestionBatch) -> QuestionBatch:
        """Another windower's windows, with this one's indexers and form of the questions."""
        batch = replace(batch, indexers=self.indexers, given_inputs=None)
        if (batch.windower.text_version, batch.windower.raw) == (self.text_version, self.raw):
            return batch
        examples = {id(window.example): window.example for window in batch.windows}
        asked = map(self.tokens, self.questions(list(examples.values())))
        texts: dict[object, list[Token]] = {
            key: tokens[self.first_read(tokens) :]
            for key, tokens in zip(examples, asked, strict=True)
        }
        texts |= {(row,): batch.corpus.tokens(w.passage) for row, w in enumerate(batch.windows)}
        corpus = Corpus(texts, tokenizer=texts.__getitem__)
        windows = [
            window._replace(question=corpus[id(window.example)], passage=corpus[row,])
            for row, window in enumerate(batch.windows)
        ]
        return replace(batch, windows=windows, corpus=corpus, windower=self)
