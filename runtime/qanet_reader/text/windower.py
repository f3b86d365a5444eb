"""The way from questions to the windows that a reader scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from qanet_reader.text.arrays import RESERVED, Texts, numbered_tokens
from qanet_reader.text.cleaning import IsWord
from qanet_reader.text.examples import Example
from qanet_reader.text.questions import as_read, first_read
from qanet_reader.text.tokens import Split, tokenize_cleaned
from qanet_reader.text.windows import Text, Window, cut_windows


@dataclass(frozen=True, repr=False)
class WindowBatch:
    """Some questions, with the windows to read for them and the words that those are made of."""

    examples: Sequence[Example]
    windows: Sequence[Window]
    corpus: Texts


@dataclass(frozen=True, kw_only=True)
class Windower:
    """docs/components.md describes the settings."""

    split: Split
    is_word: IsWord
    size: int
    overlap: int
    max_question_length: int
    text_version: int

    def batch(self, examples: Sequence[Example]) -> WindowBatch:
        """These questions with all their windows."""
        questions = self.questions(examples)
        corpus = self.corpus(texts_of(examples, questions))
        pairs = zip(examples, questions, strict=True)
        windows = [w for e, question in pairs for w in self.windows(e, corpus[question], corpus)]
        return WindowBatch(examples, windows, corpus)

    def questions(self, examples: Sequence[Example]) -> list[str]:
        """Each question in the form that the model reads."""
        return as_read(examples, self.text_version, self.is_word)

    def corpus(self, texts: list[str]) -> Texts:
        tokenized = (tokenize_cleaned(text, self.split, self.is_word) for text in texts)
        words, arrays = numbered_tokens(tokenized)
        return Texts(texts, RESERVED + words, arrays)

    def windows(
        self, example: Example, question: Text, corpus: Texts, training: bool = False
    ) -> Iterator[Window]:
        first = first_read(corpus.spelt(question), self.max_question_length)
        question = question.cut(first, len(question.ids))
        for index, context in enumerate(example.contexts):
            yield from cut_windows(
                example,
                index,
                question,
                corpus[context],
                size=self.size,
                overlap=self.overlap,
                training=training,
                question_truncated=first > 0,
            )


def texts_of(examples: Sequence[Example], questions: Sequence[str]) -> list[str]:
    """The distinct contexts and questions."""
    pairs = zip(examples, questions, strict=True)
    return list(dict.fromkeys(text for e, question in pairs for text in (*e.contexts, question)))
