"""Chooses the sentences of a window that the verifier reads."""

from collections.abc import Callable

import numpy as np

from qanet_reader.decoding.spans import ranked_spans
from qanet_reader.protocols import WindowScores
from qanet_reader.text.sentences import sentences
from qanet_reader.text.windows import NO_ANSWER, UNLABELLED, Text, Window

_RIVAL = 0.05  # A sentence that is this likely to hold the answer may go over the budget,
_STRETCH = 1.5  # to this many times.
_BEFORE_BEST = 1.5  # Added to a log-probability: that sentence names what a pronoun stands for.


def excerpt_tokens(
    scores: WindowScores,
    budget: int,
    max_answer_length: int,
    noise: Callable[[int], np.ndarray] | None = None,
) -> np.ndarray:
    """The tokens of the likeliest sentences, about `budget` of them, in the order of the text.

    In training, `noise` gives numbers to add to the sentences' log-probabilities.
    """
    window, count = scores.window, len(scores.window.passage.ids)
    if count <= budget:
        return np.arange(count)
    offsets, most = window.passage.offsets, int(_STRETCH * budget)
    start, end = scores.start[1 : 1 + count], scores.end[1 : 1 + count]
    text = window.context[offsets[0, 0] : offsets[-1, 1]]
    starts = np.array([first for first, _ in sentences(text)[1:]], int) + offsets[0, 0]
    numbers = starts.searchsorted(offsets[:, 0], side="right")  # Each token's sentence.
    lengths = np.bincount(numbers)
    mass = np.bincount(numbers, np.exp(start - start.max()) + np.exp(end - end.max()))
    mass = mass / mass.sum()
    priority = np.log(mass + 1e-9)
    first, last, _ = next(ranked_spans(start, end, offsets, max_answer_length), (0, 0, 0))
    if noise:
        priority += noise(len(mass))
        if numbers[first] != priority.argmax():
            first = last = int(np.where(numbers == priority.argmax(), start, -np.inf).argmax())

    chosen = (numbers >= numbers[first]) & (numbers <= numbers[last])
    if chosen.sum() > most:
        tokens = np.flatnonzero(chosen)
        return np.sort(tokens[np.abs(tokens - (first + last) / 2).argsort(kind="stable")[:most]])
    priority[max(0, numbers[first] - 1)] += _BEFORE_BEST
    for number in np.argsort(-priority, kind="stable"):
        if chosen.sum() + lengths[number] <= (most if mass[number] >= _RIVAL else budget):
            chosen |= numbers == number
    return np.flatnonzero(chosen)


def as_window(window: Window, tokens: np.ndarray) -> Window:
    """The window with these tokens alone. It has no answer if they leave out any of the answer."""
    label = window.label
    if label > NO_ANSWER:
        first, stop = tokens.searchsorted([label[0] - 1, label[1]]).tolist()
        is_whole = stop - first == label[1] - label[0] + 1
        label = (first + 1, stop) if is_whole else NO_ANSWER if first == stop else UNLABELLED
    return window._replace(passage=Text(*(part[tokens] for part in window.passage)), label=label)
