"""Read + Verify: a transformer reads the reader's best sentences again, and both decide."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qanet_reader.decoding.answers import (
    NOTHING,
    SpanCandidates,
    answerability,
    best_spans,
    ranked_excerpt,
)
from qanet_reader.decoding.excerpts import as_window, excerpt_tokens
from qanet_reader.decoding.piece_scores import read_windows
from qanet_reader.decoding.spans import log_softmax, ranked_spans
from qanet_reader.decoding.weighing import word_evidence
from qanet_reader.errors import InputError
from qanet_reader.protocols import Transformer, WindowScores
from qanet_reader.text.pieces import PieceCutter
from qanet_reader.text.windows import Window

# What a decision and a ranking may weigh. docs/components.md says what each is.
DECISION_FEATURES = ("reader", "verifier", "span", "relevance", "bias")
RANKING_FEATURES = ("reader", "verifier", "relevance", "words")
_MARGIN = 2.0  # How far a text's other windows may be behind its best, in log-odds, to be verified.
_MOST_EXCERPTS = 14  # For one question, unless a search brings more than twice as many passages.
_SUREST = 8.0  # Beyond these log-odds, the reader is not right any more often.


@dataclass(frozen=True)
class VerifierSettings:
    excerpt_tokens: int
    reader_share: float  # Of the log-probabilities of the start and the end.
    decision: Mapping[str, float]  # An excerpt's log-odds of "no answer".
    ranking: Mapping[str, float]  # The log-odds that the question is about an excerpt.

    def __post_init__(self) -> None:
        if self.excerpt_tokens < 1 or not 0 <= self.reader_share <= 1:
            raise InputError(
                "model: excerpt_tokens must be at least 1, and reader_share from 0 to 1."
            )
        for weights, known in (
            (self.decision, DECISION_FEATURES),
            (self.ranking, RANKING_FEATURES),
        ):
            if unknown := sorted(set(weights) - set(known)):
                raise InputError(f'model: "{unknown[0]}" is none of the features {list(known)}.')


class Verified(NamedTuple):
    scores: WindowScores  # Of both networks, on the reader's window.
    excerpt: Window
    features: dict[str, float]


@dataclass(frozen=True)
class Verification:
    transformer: Transformer
    cutter: PieceCutter
    settings: VerifierSettings
    calibration: tuple[float, float]

    def span_candidates(
        self, questions: Sequence[Sequence[WindowScores]], words: Sequence[str], max_length: int
    ) -> list[SpanCandidates]:
        """From the reader's scores for each question's windows."""
        chosen = [_worth_verifying(scored, words) for scored in questions]
        verified = iter(self.verify([s for pairs in chosen for s, _ in pairs], words, max_length))
        return [
            self._decided([(next(verified), evidence) for _, evidence in pairs], max_length)
            for pairs in chosen
        ]

    def verify(
        self, scored: Sequence[WindowScores], words: Sequence[str], max_length: int
    ) -> list[Verified]:
        tokens = [excerpt_tokens(s, self.settings.excerpt_tokens, max_length) for s in scored]
        excerpts = [as_window(s.window, kept) for s, kept in zip(scored, tokens, strict=True)]
        results = read_windows(self.transformer, self.cutter, excerpts, words, max_length)
        verified, share = [], self.settings.reader_share
        for first, kept, (second, relevance, _) in zip(scored, tokens, results, strict=True):
            offsets = first.window.passage.offsets
            start, end = pointers = np.full((2, 1 + len(offsets)), -np.inf)
            for joined, reader_scores, verifier_scores in zip(
                pointers, first[1:3], second[1:3], strict=True
            ):
                joined[1 + kept] = log_softmax(
                    share * reader_scores[1 + kept] + (1 - share) * verifier_scores[1:]
                )
            features = {
                "reader": float(np.clip(first.no_answer, -_SUREST, _SUREST)),
                "verifier": second.no_answer,
                "span": next(ranked_spans(start[1:], end[1:], offsets, max_length), (0, 0, 0))[2],
                "relevance": 0.0 if relevance is None else float(relevance),
                "bias": 1.0,
            }
            slope, intercept = self.calibration
            no_answer = slope * _weighed(self.settings.decision, features) + intercept
            if np.isnan(no_answer):
                raise InputError(
                    "The verifier's scores are NaN: its weights are damaged, or overflow."
                )
            scores = WindowScores(first.window, start, end, no_answer)
            verified.append(Verified(scores, second.window, features))
        return verified

    def _decided(self, verified: list[tuple[Verified, float]], max_length: int) -> SpanCandidates:
        """Which excerpt is the question about, and does that one answer it?"""
        if not verified:
            return NOTHING
        scored = [v.scores for v, _ in verified]
        features = [v.features | {"words": words} for v, words in verified]
        about = log_softmax(np.array([_weighed(self.settings.ranking, f) for f in features]))
        span_candidates = best_spans(scored, *answerability(scored, about), max_length)
        order = np.argsort(-about, kind="stable").tolist()
        excerpts = (
            ranked_excerpt(verified[at][0].excerpt, about[at], features[at]) for at in order
        )
        return span_candidates._replace(excerpts=tuple(excerpts))


def _worth_verifying(
    scored: Sequence[WindowScores], words: Sequence[str]
) -> list[tuple[WindowScores, float]]:
    """Each text's best window and those close behind it, with the evidence of their words."""
    if not scored:
        return []
    by_words = word_evidence([scores.window for scores in scored], words)
    evidence = by_words - [scores.no_answer for scores in scored]
    # One for each four windows keeps the verifier's share of the time what it is for one passage.
    example = scored[0].window.example
    most = min(_MOST_EXCERPTS, max(len(example.contexts), 1 + len(scored) // 4))
    most = max(most, len(example.priors) // 2)
    chosen, seen, close = [], set(), evidence.max() - _MARGIN
    for at in np.argsort(-evidence, kind="stable").tolist():
        text = scored[at].window.context_index
        if text not in seen or evidence[at] > close:
            chosen.append((scored[at], float(by_words[at])))
        seen.add(text)
    return chosen[:most]


def _weighed(weights: Mapping[str, float], features: Mapping[str, float]) -> float:
    return sum(weight * features[name] for name, weight in weights.items())
