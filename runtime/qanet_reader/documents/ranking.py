"""Weighs the search's opinion of each passage against the reader's.

The weights are those of two softmax regressions. `python -m benchmarks.folders fit` fits them.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qanet_reader.decoding.answers import Candidate, Prediction
from qanet_reader.documents.search import Fit

PASSAGES_READ = 6
# For a `Fit`: which passages to read.
_SEARCH = np.array([6.2, 2.31, 1.99, 2.86, 0.37, 0.31])
# For `evidence`: the log-odds that a passage answers the question, against none doing so.
_BOTH = np.array([4.57, 2.95, 1.44, 2.08, 0.99, -0.52, 1.13, -0.02, -4.42])


def worth_reading(fits: Sequence[Fit], count: int = PASSAGES_READ) -> list[int]:
    return sorted(range(len(fits)), key=lambda at: -float(_SEARCH @ fits[at]))[:count]


def evidence(fit: Fit, read: Prediction) -> list[float]:
    """The fit, the reader's log-odds of an answer, and its best span's log-probability."""
    no = min(max(read.no_answer_probability, 1e-4), 1 - 1e-4)
    span = read.candidates[0].score / max(1 - read.no_answer_probability, 1e-12)
    return [*fit, math.log((1 - no) / no), math.log(min(max(span, 1e-4), 1)), 1]


def combined(fits: Sequence[Fit], readings: Sequence[Prediction]) -> tuple[float, list[Candidate]]:
    """The probability that no passage answers, and all candidates, from the best down."""
    read = [at for at, own in enumerate(readings) if own.candidates]
    odds = np.exp([_BOTH @ evidence(fits[at], readings[at]) for at in read])
    candidates = []
    for at, chance in zip(read, (odds / (1 + odds.sum())).tolist(), strict=True):
        answerable = max(1 - readings[at].no_answer_probability, 1e-12)
        candidates += [
            replace(span, score=chance * min(1, span.score / answerable), context_index=at)
            for span in readings[at].candidates
        ]
    return float(1 / (1 + odds.sum())), sorted(candidates, key=lambda span: -span.score)
