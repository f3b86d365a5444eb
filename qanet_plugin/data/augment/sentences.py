"""Rough sentences and content words, for making questions and passages."""

import regex
from spacy.lang.en.stop_words import STOP_WORDS

from qanet_reader.text.words import stem

# Not after an initial or a title.
_GAP = regex.compile(
    r"""(?<=[.!?]["'\u201d)\]]?)(?<!\b(?:\p{Lu}|\p{Lu}\p{Ll}|Mrs|vs|[ei]\.[ge])\.)
    \s+(?=["'\u201c(]?[\p{Lu}\d])""",
    regex.VERBOSE,
)
WORD = regex.compile(r"\w+")


def sentences(text: str) -> list[tuple[int, int]]:
    """The start and the end of each."""
    edges = [0, *(edge for gap in _GAP.finditer(text) for edge in gap.span()), len(text)]
    return list(zip(edges[::2], edges[1::2], strict=True))


def content_stems(text: str) -> set[str]:
    return {stem(word) for word in WORD.findall(text.lower()) if word not in STOP_WORDS}
