"""Joins the spans of a question's windows into its answer."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from qanet_reader.decoding.edges import Edges
from qanet_reader.decoding.spans import ranked_spans
from qanet_reader.decoding.weighing import log_weights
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
    """A span. `score` is the probability that there is an answer and that this is it."""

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
    question_truncated: bool = False  # Only its end was read.

    @property
    def best_span_str(self) -> str:
        return self.answer

    @property
    def best_candidate(self) -> str:
        """The answer under a threshold of 1."""
        return self.candidates[0].answer if self.candidates else ""

    def to_json(self, *, with_context_index: bool = False) -> dict[str, Any]:
        left_out = {"attention": True, "context_index": not with_context_index}
        left_out["question_truncated"] = not self.question_truncated

        def fields(item: "Candidate | Prediction") -> dict[str, Any]:
            return {k: v for k, v in vars(item).items() if not left_out.get(k)}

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


class WindowScores(NamedTuple):
    """What a reader makes of one window."""

    window: Window
    start: np.ndarray  # Log-probabilities, with the sentinel and any padding.
    end: np.ndarray
    no_answer: float  # Log-odds.


def findings_of(scored: Sequence[WindowScores], words: Sequence[str], max_length: int) -> Findings:
    """From all the windows of one question. `words` spells their tokens' ids."""
    if not scored:
        return NOTHING
    windows, no_answer = [own.window for own in scored], [own.no_answer for own in scored]
    # A question is as answerable as its best window, so empty windows cannot outvote that one.
    # In float64, confident windows still differ from each other and from 0 and 1.
    log_no, log_yes = (-np.logaddexp(0, [-min(no_answer), min(no_answer)])).tolist()
    example, findings = windows[0].example, NOTHING
    for own, weight in zip(scored, log_weights(windows, no_answer, words), strict=True):
        spans = ((place, score + log_yes + weight) for place, score in _spans(own, max_length))
        new = Findings(math.exp(log_no), _first(spans, example.top_k, example.distinct), own.window)
        findings = merge(findings, new, example.top_k, example.distinct)
    return findings


def _spans(scored: WindowScores, max_length: int) -> Iterator[tuple[Place, float]]:
    """From the best down, with their log-probabilities given that the window holds the answer."""
    window, start, end, _ = scored
    offsets = window.passage.offsets
    words = slice(1, 1 + len(offsets))
    edges = Edges(
        window.example.contexts[window.context_index], int(offsets[0, 0]), int(offsets[-1, 1])
    )
    for first, last, score in ranked_spans(start[words], end[words], offsets, max_length):
        if mended := edges.mended(int(offsets[first, 0]), int(offsets[last, 1])):
            yield (window.context_index, *mended), score


def _first(ranked: Iterable[tuple[Place, float]], top_k: int, distinct: bool) -> dict[Place, float]:
    """The first `top_k` different spans. With `distinct`, none that overlaps an earlier one."""
    kept: dict[Place, float] = {}
    in_text_order: list[Place] = []
    for place, score in ranked:
        if distinct:
            index, start, end = place
            at = bisect_left(in_text_order, place)
            beside = in_text_order[max(0, at - 1) : at + 1]
            if any(i == index and first < end and start < last for i, first, last in beside):
                continue
            in_text_order.insert(at, place)
        kept.setdefault(place, score)
        if len(kept) == top_k:
            break
    return kept


def merge(one: Findings, other: Findings, top_k: int, distinct: bool = False) -> Findings:
    """The best spans of both, and the lower probability of no answer."""
    both = [*one.log_scores.items(), *other.log_scores.items()]
    scores = _first(sorted(both, key=lambda span: (-span[1], span[0])), top_k, distinct)
    leads = all(one.log_scores.get(place) == score for place, score in islice(scores.items(), 1))
    probability = min(one.no_answer_probability, other.no_answer_probability)
    return Findings(probability, scores, one.window if leads and one.window else other.window)


def decide(example: Example, findings: Findings, threshold: float) -> Prediction:
    """Answer with the best span unless `no_answer_probability` is above the threshold."""
    candidates = tuple(
        Candidate(example.contexts[index][start:end], start, end, math.exp(log_score), index)
        for (index, start, end), log_score in findings.log_scores.items()
    )
    probability = findings.no_answer_probability
    declined = Prediction(
        "",
        None,
        None,
        probability,
        probability,
        candidates,
        None,
        question_truncated=bool(findings.window and findings.window.question_truncated),
    )
    if not candidates or probability > threshold:
        return declined
    return replace(declined, **vars(candidates[0]))
