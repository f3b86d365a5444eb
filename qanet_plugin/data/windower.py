"""A dataset reader's way from questions to windows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from allennlp.data import Token, TokenIndexer, Tokenizer

from qanet_plugin.data.batches import QuestionBatch
from qanet_plugin.data.corpus import Corpus
from qanet_plugin.data.placing import placed
from qanet_plugin.data.tokens import SquadV2Tokenizer
from qanet_reader.text.examples import Example
from qanet_reader.text.windows import Text, Window, cut_windows


class QuestionSet(NamedTuple):
    """A whole file, which a loader cuts batches from."""

    examples: Sequence[Example]
    windows: Sequence[Window]
    corpus: Corpus


@dataclass(frozen=True)
class Windower:
    tokenizer: Tokenizer
    tokenizer_settings: object  # Equal for windowers that give the same tokens.
    indexers: dict[str, TokenIndexer]
    size: int
    overlap: int
    max_question_length: int

    def __deepcopy__(self, memo: dict) -> "Windower":
        return self  # Every instance refers to it, and a tokenizer may be a whole spaCy pipeline.

    def tokens(self, text: str) -> list[Token]:
        tokens = self.tokenizer.tokenize(text)
        return tokens if type(self.tokenizer) is SquadV2Tokenizer else placed(tokens, text)

    def corpus(self, examples: Sequence[Example], cached: bool = False) -> Corpus:
        texts = (text for example in examples for text in (*example.contexts, example.question))
        if type(self.tokenizer) is SquadV2Tokenizer:
            return Corpus(texts, cached=cached)
        return Corpus(texts, tokenizer=self.tokens)

    def windows(self, example: Example, corpus: Corpus, training: bool = False) -> Iterator[Window]:
        question = corpus[example.question].cut(0, self.max_question_length)
        for index, context in enumerate(example.contexts):
            yield from self.cut(example, index, question, corpus[context], training)

    def cut(
        self, example: Example, index: int, question: Text, passage: Text, training: bool = False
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
            )

    def whole(self, examples: Sequence[Example]) -> QuestionSet:
        """These questions with all their windows."""
        corpus = self.corpus(examples)
        windows = [window for example in examples for window in self.windows(example, corpus)]
        return QuestionSet(examples, windows, corpus)

    def batch(self, questions: QuestionSet) -> QuestionBatch:
        return QuestionBatch(*questions, self.indexers, self.tokenizer_settings)
