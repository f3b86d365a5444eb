"""Which of a question's windows is the likeliest to hold its answer."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from qanet_reader.decoding.spans import log_softmax
from qanet_reader.protocols import WindowScores
from qanet_reader.text.terms import rarity, share, stems
from qanet_reader.text.windows import Text, Window

# What holding all of the question's words adds to a window's log-odds. On joined passages of
# SQuAD, FairytaleQA and cpgQA, 5 and 8 were level, and ahead of 3 and 12.
_WORDS_WEIGHT = 5.0


def log_weights(scored: Sequence[WindowScores], words: Sequence[str]) -> np.ndarray:
    """The log-probability that the question is about each window. `words` spells the tokens' ids.

    It goes by the odds of an answer, because the probabilities of the good windows of a long text
    are all close to 1. The sharpest span would then win, which is mostly a short one.
    """
    evidence = word_evidence([scores.window for scores in scored], words)
    evidence -= [scores.no_answer for scores in scored]
    return log_softmax(evidence)


def word_evidence(windows: Sequence[Window], words: Sequence[str]) -> np.ndarray:
    """Log-odds by how much of the question each holds. A network cannot know what is rare here."""
    if priors := windows[0].example.priors:  # A search knows what is rare in a whole folder.
        return np.array([priors[window.context_index] for window in windows])
    if len(windows) == 1:
        return np.zeros(1)

    def stems_of(text: Text) -> set[str]:
        return {stem for number in set(text.ids.tolist()) for stem in _stems(words[number])}

    asked = stems_of(windows[0].question)
    matches = [asked & stems_of(window.passage) for window in windows]
    counts = Counter(stem for matched in matches for stem in matched)
    weights = {stem: rarity(counts[stem], len(windows)) for stem in sorted(asked)}
    return _WORDS_WEIGHT * np.array([share(weights, matched) for matched in matches])


_stems = lru_cache(maxsize=2**15)(stems)
