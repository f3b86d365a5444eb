"""Which of a question's windows is the likeliest to hold its answer."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from qanet_reader.text.terms import rarity, share, stems
from qanet_reader.text.windows import Text, Window

# What holding all of the question's words adds to a window's log-odds. See docs/results.md.
_WORDS_WEIGHT = 5.0


def log_weights(
    windows: Sequence[Window], no_answer: Sequence[float], words: Sequence[str]
) -> list[float]:
    """The logarithm of each window's odds over the best one's. `words` spells the tokens' ids.

    Odds, because the probabilities of the good windows of a long text are all close to 1. The
    sharpest span would then win, which is mostly a short one, wherever it lies.
    """
    if len(windows) == 1:
        return [0.0]
    evidence = _WORDS_WEIGHT * _shares(windows, words) - no_answer
    return (evidence - evidence.max()).tolist()


def _shares(windows: Sequence[Window], words: Sequence[str]) -> np.ndarray:
    """How much of the question each holds. The reader cannot know which words are rare here."""

    def stems_of(text: Text) -> set[str]:
        return {own for number in set(text.ids.tolist()) for own in _stems(words[number])}

    asked = stems_of(windows[0].question)
    held = [asked & stems_of(window.passage) for window in windows]
    counts = Counter(own for found in held for own in found)
    weights = {own: rarity(counts[own], len(windows)) for own in sorted(asked)}
    return np.array([share(weights, found) for found in held])


_stems = lru_cache(maxsize=2**15)(stems)
