"""Joins the spans of a question's windows into its answer."""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from torch import Tensor
from torch.nn import functional

from qanet_plugin.data.examples import Example
from qanet_plugin.data.windows import Window
from qanet_plugin.decoding.spans import IMPOSSIBLE, top_spans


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

    @property
    def best_span_str(self) -> str:
        return self.answer

    @property
    def best_candidate(self) -> str:
        """The answer under a threshold of 1."""
        return self.candidates[0].answer if self.candidates else ""

    def to_json(self, *, with_context_index: bool = False) -> dict[str, Any]:
        def fields(item: "Candidate | Prediction") -> dict[str, Any]:
            return {
                k: v for k, v in vars(item).items() if with_context_index or k != "context_index"
            }

        candidates = [fields(candidate) for candidate in self.candidates]
        return {**fields(self), "candidates": candidates, "best_span_str": self.answer}


Place = tuple[int, int, int]  # context index, start, end


class Findings(NamedTuple):
    """What one or more windows say about a question."""

    no_answer_probability: float
    log_scores: dict[Place, float]


NOTHING = Findings(1.0, {})


def window_findings(
    windows: Sequence[Window], start: Tensor, end: Tensor, no_answer: Tensor, max_length: int
) -> Iterator[Findings]:
    spans = top_spans(start, end, max_length, max(window.example.top_k for window in windows))
    # In float64, confident windows still differ from each other and from 0 and 1.
    no_answer = no_answer.double()
    log_scores = spans.log_probability + functional.logsigmoid(-no_answer).unsqueeze(1)
    columns = (no_answer.sigmoid(), spans.first - 1, spans.last - 1, log_scores)
    for window, probability, *rows in zip(windows, *(c.tolist() for c in columns), strict=True):
        offsets = window.passage.offsets
        yield Findings(
            probability,
            {
                (window.context_index, int(offsets[first, 0]), int(offsets[last, 1])): log_score
                for first, last, log_score in islice(zip(*rows, strict=True), window.example.top_k)
                if log_score > IMPOSSIBLE
            },
        )


def merge(one: Findings, other: Findings, top_k: int) -> Findings:
    """A question is as answerable as its best window, so empty windows cannot outvote that one."""
    scores = dict(one.log_scores)
    for place, score in other.log_scores.items():
        scores[place] = max(score, scores.get(place, -math.inf))
    best: Iterable[Place] = heapq.nsmallest(top_k, scores, key=lambda p: (-scores[p], p))
    probability = min(one.no_answer_probability, other.no_answer_probability)
    return Findings(probability, {place: scores[place] for place in best})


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
