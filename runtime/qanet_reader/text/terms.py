"""The words by which a question is matched to a stretch of text."""

import math
import unicodedata
from collections.abc import Iterable

import regex

from qanet_reader.text.words import stem

_WORD = regex.compile(r"[\p{L}\p{N}]+")
COMMON = frozenset(
    _WORD.findall(
        """a about an and are as at be been by can could did do does for from had has have how i in
        is it its many me much my of on or s should that the their there these they this to was we
        were what when where which who whom whose why will with would you your"""
    )
)


def plain_words(text: str) -> list[str]:
    """In lower case, and without accents on Latin letters."""
    if text.isascii():
        return _WORD.findall(text.lower())
    bare = regex.sub(r"(?<=\p{Latin})\p{M}+", "", unicodedata.normalize("NFD", text.lower()))
    return _WORD.findall(unicodedata.normalize("NFC", bare))


def stems(text: str) -> list[str]:
    """Those of all but the most common words."""
    return [stem(word) for word in plain_words(text) if word not in COMMON]


def rarity(holding: int, total: int) -> float:
    """The weight of a word that `holding` of `total` passages have."""
    return math.log(1 + (total + 0.5) / (holding + 0.5))


def share(weights: dict[str, float], held: Iterable[str]) -> float:
    """How much of a question a text holds, from 0 to 1, by the weights of the question's stems."""
    present = set(held)
    total = sum(weight for term, weight in weights.items() if term in present)
    return total / (sum(weights.values()) or 1)
