"""Cuts a tokenised passage into overlapping windows and labels each of them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qanet_reader.text.examples import Answer, Example, locate

# First and last token. In a window's label they count from 1, because the sentinel is 0.
Span = tuple[int, int]
NO_ANSWER: Span = (0, 0)
UNLABELLED: Span = (-100, -100)  # What PyTorch's losses ignore.


class Text(NamedTuple):
    """Some tokens, as rows of their corpus's tables."""

    ids: np.ndarray  # (tokens,), equal for tokens that are spelt alike
    offsets: np.ndarray  # (tokens, 2), in characters
    forms: np.ndarray  # (tokens,), equal for tokens that also have the same tags

    def cut(self, start: int, stop: int) -> "Text":
        if start == 0 and stop >= len(self.ids):
            return self
        return Text(self.ids[start:stop], self.offsets[start:stop], self.forms[start:stop])


class Window(NamedTuple):
    """A question with a stretch of one of its contexts."""

    example: Example
    context_index: int
    first_token: int
    question: Text
    passage: Text
    label: Span
    plausible: Span  # A wrong answer that the data offers for an unanswerable question.
    no_answer_offset: float = 0.0  # Added to the log-odds of "no answer" in the loss.
    question_truncated: bool = False

    @property
    def context(self) -> str:
        return self.example.contexts[self.context_index]


def window_starts(length: int, size: int, overlap: int) -> list[int]:
    """Evenly spaced starts of full windows that cover `length` tokens."""
    if length <= size:
        return [0] if length else []
    steps = -(-(length - size) // (size - overlap))
    return [(length - size) * step // steps for step in range(steps + 1)]


def covering_tokens(answer: Answer, context: str, offsets: np.ndarray) -> Span | None:
    """The tokens that the answer touches, or None if it is not in the context."""
    located = locate(answer, context)
    if located is None or located.start is None:
        return None
    first = int(offsets[:, 1].searchsorted(located.start, side="right"))
    last = int(offsets[:, 0].searchsorted(located.start + len(located.text))) - 1
    return (first, last) if first <= last else None


def _label(spans: list[Span], start: int, stop: int) -> Span:
    for first, last in spans:
        if start <= first and last < stop:
            return first - start + 1, last - start + 1
    # A window that cuts an answer neither holds it nor lacks it.
    cuts = any(first < stop and start <= last for first, last in spans)
    return UNLABELLED if cuts else NO_ANSWER


def cut_windows(
    example: Example,
    context_index: int,
    question: Text,
    text: Text,
    *,
    size: int,
    overlap: int,
    training: bool = False,
    question_truncated: bool = False,
) -> Iterator[Window]:
    """The windows of one context. In training, one more is centred on an answer that all cut."""

    def spans(answers: tuple[Answer, ...]) -> list[Span]:
        context = example.contexts[context_index]
        covering = (covering_tokens(answer, context, text.offsets) for answer in answers)
        return [span for span in covering if span]

    gold, plausible = spans(example.answers or ()), spans(example.plausible_answers)
    labelled = bool(gold) or example.answers == ()
    # Windows read best at a paragraph's length, but cutting a long paragraph gains nothing.
    if len(text.ids) <= 2 * size:
        size *= 2
    starts = window_starts(len(text.ids), size, overlap) if len(question.ids) else []
    if training and starts and gold and all(_label(gold, s, s + size) <= NO_ANSWER for s in starts):
        starts.append(min(max(0, (sum(gold[0]) + 1 - size) // 2), len(text.ids) - size))
    for start in starts:
        stop = start + size
        yield Window(
            example,
            context_index,
            start,
            question,
            text.cut(start, stop),
            _label(gold, start, stop) if labelled else UNLABELLED,
            max(_label(plausible, start, stop), NO_ANSWER),
            question_truncated=question_truncated,
        )
