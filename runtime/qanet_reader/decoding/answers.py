"""Joins the spans of a question's windows into its answer."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qanet_reader.decoding.edges import Edges
from qanet_reader.decoding.predictions import Candidate, Prediction, RankedExcerpt
from qanet_reader.decoding.spans import ranked_spans
from qanet_reader.decoding.weighing import log_weights
from qanet_reader.protocols import WindowScores
from qanet_reader.text.examples import Example
from qanet_reader.text.windows import Window

Place = tuple[int, int, int]  # context index, start, end


class SpanCandidates(NamedTuple):
    """What a question's windows say about it."""

    no_answer_probability: float
    log_scores: dict[Place, float]  # Best first.
    window: Window | None = None  # The one that gave the best span.
    excerpts: tuple[RankedExcerpt, ...] = ()


NOTHING = SpanCandidates(1.0, {})
_MOST_EXCERPTS = 16


def candidates_of(
    scored: Sequence[WindowScores], words: Sequence[str], max_length: int
) -> SpanCandidates:
    """From all the windows of one question. `words` spells their tokens' ids."""
    if not scored:
        return NOTHING
    about = log_weights(scored, words)
    most = len(scored[0].window.example.priors) or _MOST_EXCERPTS
    best = np.argsort(-about, kind="stable")[:most].tolist()
    excerpts = tuple(ranked_excerpt(scored[at].window, about[at], {}) for at in best)
    log_yes, no_answer = answerability(scored, about)
    # Beside the best window and not all of them, since windows that overlap share their spans.
    log_priors = np.logaddexp.reduce(log_yes) + about - about.max()
    return best_spans(scored, log_priors, no_answer, max_length)._replace(excerpts=excerpts)


def answerability(scored: Sequence[WindowScores], about: np.ndarray) -> tuple[np.ndarray, float]:
    """Each window's log-probability of holding the answer, and the probability that none does.

    `about` has the log-probability that the question is about each. The second result is a mean by
    it: as a minimum, it would fall with every window, and a long text would seldom be declined.
    """
    # In float64, confident windows still differ from each other and from 0 and 1.
    no_answer = np.array([scores.no_answer for scores in scored], dtype=np.float64)
    log_yes, log_no = (about - np.logaddexp(0, sign * no_answer) for sign in (1, -1))
    return log_yes, min(1.0, float(np.exp(log_no).sum()))


def ranked_excerpt(window: Window, log_weight: float, features: dict[str, float]) -> RankedExcerpt:
    start, end = window.passage.offsets[[0, -1], [0, 1]].tolist()
    return RankedExcerpt(window.context_index, start, end, float(log_weight), features)


def best_spans(
    scored: Sequence[WindowScores],
    log_priors: np.ndarray,
    no_answer_probability: float,
    max_length: int,
) -> SpanCandidates:
    """`log_priors` has each window's log-probability of holding the answer."""
    example, best = (
        scored[0].window.example,
        SpanCandidates(no_answer_probability, {}, scored[0].window),
    )
    for scores, log_prior in zip(scored, log_priors.tolist(), strict=True):
        spans = ((place, score + log_prior) for place, score in _spans(scores, max_length))
        new = _first(spans, example.top_k, example.distinct)
        both = sorted([*best.log_scores.items(), *new.items()], key=lambda s: (-s[1], s[0]))
        is_best = max(new.values(), default=-np.inf) > max(
            best.log_scores.values(), default=-np.inf
        )
        best = best._replace(
            log_scores=_first(both, example.top_k, example.distinct),
            window=scores.window if is_best else best.window,
        )
    return best


def _spans(scores: WindowScores, max_length: int) -> Iterator[tuple[Place, float]]:
    """From the best down, with their log-probabilities given that the window holds the answer."""
    window, offsets = scores.window, scores.window.passage.offsets
    start, end = (pointer[1 : 1 + len(offsets)] for pointer in (scores.start, scores.end))
    edges = Edges(window.context, int(offsets[0, 0]), int(offsets[-1, 1]))
    for first, last, score in ranked_spans(start, end, offsets, max_length):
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


def decide(
    example: Example, span_candidates: SpanCandidates, threshold: float, min_score: float = 0
) -> Prediction:
    """Answer with the best span, unless it or an answer at all is too unlikely."""
    candidates = tuple(
        Candidate(example.contexts[index][start:end], start, end, math.exp(log_score), index)
        for (index, start, end), log_score in span_candidates.log_scores.items()
    )
    probability = span_candidates.no_answer_probability
    declined = Prediction(
        "",
        None,
        None,
        probability,
        probability,
        candidates,
        None,
        question_truncated=bool(
            span_candidates.window and span_candidates.window.question_truncated
        ),
        excerpts=span_candidates.excerpts,
    )
    if declines(declined, threshold, min_score):
        return declined
    return replace(declined, **vars(candidates[0]))


def declines(prediction: Prediction, threshold: float, min_score: float) -> bool:
    """A threshold of 1 never does, if there is any span."""
    if not prediction.candidates or prediction.no_answer_probability > threshold:
        return True
    return threshold < 1 and prediction.candidates[0].score < min_score
