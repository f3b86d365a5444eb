"""Scores one question."""

import re
import string
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from qanet_reader.decoding.predictions import Prediction
from qanet_reader.pipeline import Decision
from qanet_reader.text.examples import Example

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(a|an|the)\b")


def normalized_words(text: str) -> list[str]:
    return _ARTICLES.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split()


def _f1(predicted: list[str], gold: list[str]) -> float:
    if not predicted or not gold:
        return float(predicted == gold)
    return 2 * (Counter(predicted) & Counter(gold)).total() / (len(predicted) + len(gold))


def exact_and_f1(prediction: str, gold_answers: Sequence[str]) -> tuple[float, float]:
    """Both from 0 to 1, against the gold answer that suits the prediction best."""
    predicted = normalized_words(prediction)
    golds = [words for words in map(normalized_words, gold_answers) if words] or [[]]
    return float(predicted in golds), max(_f1(predicted, gold) for gold in golds)


class Outcome(NamedTuple):
    """How a question went, and how it would go on either side of a threshold."""

    has_answer: bool
    answered: bool
    exact: float
    f1: float
    f1_if_answered: float
    f1_if_declined: float
    f1_if_forced: float  # Under a threshold of 1, where no span scores too low.
    no_answer_probability: float | None
    is_error: bool = False
    # Whether it is answered, and exactly right, under a threshold from its probability up to 1.
    if_allowed: tuple[bool, float] = (False, 0.0)

    def is_answered_and_exact(self, threshold: float) -> tuple[bool, float]:
        """Under this threshold, if it is below 1."""
        is_allowed = (self.no_answer_probability or 0) <= threshold and self.if_allowed[0]
        return self.if_allowed if is_allowed else (False, self.f1_if_declined)


def failure(gold_answers: Sequence[str]) -> Outcome:
    """For a question that got no prediction. It is wrong by every metric, at any threshold."""
    return Outcome(bool(gold_answers), not gold_answers, 0, 0, 0, 0, 0, 1.0, is_error=True)


def outcome(
    prediction: str,
    gold_answers: Sequence[str],
    best_span: str | None = None,
    no_answer_probability: float | None = None,
    is_too_unlikely: bool = False,
) -> Outcome:
    """`best_span` is what would be answered under a threshold of 1: by default, the prediction.

    If it `is_too_unlikely`, any lower threshold declines it.
    """
    declined = exact_and_f1("", gold_answers)[1]
    span = prediction if best_span is None else best_span
    exact, forced = exact_and_f1(span, gold_answers)
    return Outcome(
        bool(gold_answers),
        bool(prediction),
        *exact_and_f1(prediction, gold_answers),
        declined if is_too_unlikely else forced,
        declined,
        forced,
        no_answer_probability,
        if_allowed=(bool(span) and not is_too_unlikely, exact),
    )


def outcome_of(prediction: Prediction, example: Example, decision: Decision) -> Outcome:
    return outcome(
        prediction.answer,
        example.gold_texts,
        prediction.best_candidate,
        prediction.no_answer_probability,
        decision.is_too_unlikely(prediction),
    )
