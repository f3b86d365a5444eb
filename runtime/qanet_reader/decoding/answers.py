"""Joins the spans of a question's windows into its answer."""

import heapq
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from qanet_reader.decoding.spans import top_spans
from qanet_reader.text.examples import Example
from qanet_reader.text.windows import Window


@dataclass(frozen=True)
class Attention:
    """How each token of one window attends to the question. The first token is the sentinel."""

    passage_tokens: list[str]
    token_offsets: list[tuple[int, int]]
    question_tokens: list[str]
    passage_question_attention: list[list[float]]  # (passage, question); each row sums to 1


@dataclass(frozen=True)
class Candidate:
    """A span. `score` is the probability that its window holds an answer and that this is it."""

    answer: str
    start: int
    end: int
    score: float
    context_index: int


@dataclass(frozen=True)
class Prediction:
    """An answer, or `answer == ""` with no offsets. `score` is then `no_answer_probability`."""

    answer: str
    start: int | None
    end: int | None
    score: float
    no_answer_probability: float
    candidates: tuple[Candidate, ...]
    context_index: int | None
    attention: Attention | None = None

    @property
    def best_span_str(self) -> str:
        return self.answer

    @property
    def best_candidate(self) -> str:
        """The answer under a threshold of 1."""
        return self.candidates[0].answer if self.candidates else ""

    def to_json(self, *, with_context_index: bool = False) -> dict[str, Any]:
        def fields(item: "Candidate | Prediction") -> dict[str, Any]:
            left_out = ("attention",) if with_context_index else ("attention", "context_index")
            return {k: v for k, v in vars(item).items() if k not in left_out}

        candidates = [fields(candidate) for candidate in self.candidates]
        attention = vars(self.attention) if self.attention else {}
        return {**fields(self), "candidates": candidates, "best_span_str": self.answer, **attention}


Place = tuple[int, int, int]  # context index, start, end


class Findings(NamedTuple):
    """What one or more windows say about a question."""

    no_answer_probability: float
    log_scores: dict[Place, float]  # Best first.
    window: Window | None = None  # The one that gave the best span.


NOTHING = Findings(1.0, {})


def window_findings(
    window: Window, start: np.ndarray, end: np.ndarray, no_answer: float, max_length: int
) -> Findings:
    """From the log-probabilities of a padded window with its sentinel, and the log-odds of none."""
    offsets = window.passage.offsets
    words = slice(1, 1 + len(offsets))
    spans = top_spans(start[words], end[words], offsets, max_length, window.example.top_k)
    # In float64, confident windows still differ from each other and from 0 and 1.
    log_no, log_yes = (-np.logaddexp(0, [-no_answer, no_answer])).tolist()
    scores: dict[Place, float] = {}
    for first, last, log_probability in spans:
        place = (window.context_index, int(offsets[first, 0]), int(offsets[last, 1]))
        scores.setdefault(place, log_probability + log_yes)
    return Findings(math.exp(log_no), scores, window)


def merge(one: Findings, other: Findings, top_k: int) -> Findings:
    """A question is as answerable as its best window, so empty windows cannot outvote that one."""
    scores = dict(one.log_scores)
    for place, score in other.log_scores.items():
        scores[place] = max(score, scores.get(place, -math.inf))
    best = heapq.nsmallest(top_k, scores, key=lambda p: (-scores[p], p))
    probability = min(one.no_answer_probability, other.no_answer_probability)
    leads = best and one.log_scores.get(best[0]) == scores[best[0]]
    window = one.window if leads else other.window
    return Findings(probability, {place: scores[place] for place in best}, window)


def decide(example: Example, findings: Findings, threshold: float) -> Prediction:
    """Answer with the best span unless `no_answer_probability` is above the threshold."""
    candidates = tuple(
        Candidate(example.contexts[index][start:end], start, end, math.exp(log_score), index)
        for (index, start, end), log_score in findings.log_scores.items()
    )
    probability = findings.no_answer_probability
    if not candidates or probability > threshold:
        return Prediction("", None, None, probability, probability, candidates, None)
    best = candidates[0]
    return Prediction(
        best.answer, best.start, best.end, best.score, probability, candidates, best.context_index
    )
