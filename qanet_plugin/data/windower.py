"""`qanet_reader`'s windower, with any AllenNLP tokenizer and with indexers."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from allennlp.data import Token, TokenIndexer, Tokenizer

from qanet_plugin.data.batches import QuestionBatch, TextForm
from qanet_plugin.data.corpus import Corpus, fingerprint
from qanet_plugin.data.placing import placed
from qanet_plugin.data.tokens import SquadV2Tokenizer
from qanet_plugin.storage.cache import cached_arrays
from qanet_reader.text.cleaning import Cleaned
from qanet_reader.text.examples import Example
from qanet_reader.text.questions import first_read
from qanet_reader.text.windower import Windower


@dataclass(frozen=True, kw_only=True)
class IndexingWindower(Windower):
    """docs/formats.md says what each `text_version` does, and why 1 learns from raw text."""

    tokenizer: Tokenizer
    tokenizer_settings: object
    indexers: dict[str, TokenIndexer]
    raw: bool = False

    def __deepcopy__(self, memo: dict) -> "IndexingWindower":
        return self  # Every instance refers to it, and a tokenizer may be a whole spaCy pipeline.

    @property
    def form(self) -> TextForm:
        return TextForm(self.tokenizer_settings, self.text_version, self.raw)

    def for_learning(self) -> "IndexingWindower":
        return replace(self, raw=self.text_version == 1)

    def batch(self, examples: Sequence[Example]) -> QuestionBatch:
        return QuestionBatch(
            **vars(super().batch(examples)), indexers=self.indexers, form=self.form
        )

    def questions(self, examples: Sequence[Example], cached: bool = False) -> list[str]:
        def compute() -> dict[str, np.ndarray]:
            return {"json": np.frombuffer(json.dumps(self.questions(examples)).encode(), np.uint8)}

        if self.raw:
            return [example.question for example in examples]
        if not cached:
            return super().questions(examples)
        key = fingerprint(text for e in examples for text in (*e.contexts, e.question))
        arrays = cached_arrays(f"questions-{self.text_version}-{key}", compute)
        return json.loads(arrays["json"].tobytes())

    def corpus(self, texts: list[str], cached: bool = False) -> Corpus:
        if type(self.tokenizer) is SquadV2Tokenizer:
            return Corpus(texts, cached=cached, clean=not self.raw)
        return Corpus(texts, tokenizer=self.tokens)

    def tokens(self, text: str) -> list[Token]:
        clean = None if self.raw else Cleaned(text, self.is_word)
        text = clean.text if clean else text
        tokens = self.tokenizer.tokenize(text)
        if type(self.tokenizer) is not SquadV2Tokenizer:
            tokens = placed(tokens, text)
        for token in tokens if clean and clean.is_changed else ():
            token.idx, token.idx_end = clean.source(token.idx, token.idx_end)  # type: ignore
        return tokens

    def question_tokens(self, example: Example) -> tuple[list[Token], bool]:
        """Those that are read, and whether the question had more."""
        tokens = self.tokens(self.questions([example])[0])
        first = first_read([token.text for token in tokens], self.max_question_length)
        return tokens[first:], first > 0

    def adopt(self, batch: QuestionBatch) -> QuestionBatch:
        """Another windower's windows, with this one's indexers and form of the questions."""
        batch = replace(batch, indexers=self.indexers, given_inputs=None)
        if batch.form == self.form:
            return batch
        examples = {id(window.example): window.example for window in batch.windows}
        texts: dict[object, list[Token]] = {
            key: self.question_tokens(example)[0] for key, example in examples.items()
        }
        texts |= {(row,): batch.corpus.tokens(w.passage) for row, w in enumerate(batch.windows)}
        corpus = Corpus(texts, tokenizer=texts.__getitem__)
        windows = [
            window._replace(question=corpus[id(window.example)], passage=corpus[row,])
            for row, window in enumerate(batch.windows)
        ]
        return replace(batch, windows=windows, corpus=corpus, form=self.form)
