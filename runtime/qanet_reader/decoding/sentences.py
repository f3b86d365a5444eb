"""Shows a span in its sentence."""

from collections.abc import Callable, Iterable
from itertools import pairwise

import regex

from qanet_reader.text.cleaning import TERMINAL_CODES
from qanet_reader.text.layout import block_ends
from qanet_reader.text.words import SENTENCE_ENDS

_REACH = 300  # Characters on each side, for text that has no full stops.
_UNPRINTABLE = regex.compile(r"[\s\p{Cc}\p{Cs}]+")


def sentence_around(
    text: str, start: int, end: int, tokenize: Callable[[str], Iterable[tuple[str, int, int]]]
) -> tuple[int, int]:
    """The offsets of the sentences that hold `text[start:end]`."""
    offset = max(0, start - _REACH)
    words = [(w, offset + a, offset + b) for w, a, b in tokenize(text[offset : end + _REACH])]
    breaks = [offset + at for at in block_ends(text[offset : end + _REACH])]
    first, last = (min(start, words[0][1]), max(end, words[-1][2])) if words else (start, end)
    for (word, _, stop), (_, resume, _) in pairwise(words):
        if word in SENTENCE_ENDS or any(stop <= at < resume for at in breaks):
            if stop >= end:
                return first, stop
            if resume <= start:
                first = resume
    return first, last


def printable(text: str) -> str:
    """The text on one line, without the control characters that a terminal would act on."""
    return _UNPRINTABLE.sub(" ", regex.sub(TERMINAL_CODES, "", text))
