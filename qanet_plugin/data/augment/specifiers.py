"""Finds the names, numbers, dates, ordinals and words with an opposite in an English question."""

import itertools
import re
from collections.abc import Container
from typing import NamedTuple

from spacy.lang.en.stop_words import STOP_WORDS

from qanet_plugin.data.tokens import tokenize


def _listed(text: str) -> list[str]:
    return text.split()


MONTHS = _listed(
    "January February March April May June July August September October November December"
)
ORDINALS = (
    _listed("first second third fourth fifth sixth seventh eighth ninth tenth"),
    ["1st", "2nd", "3rd", *(f"{number}th" for number in range(4, 21)), "21st"],
)
_PAIRS = _listed(
    """north/south east/west northern/southern eastern/western northeast/southwest
    northwest/southeast upper/lower inner/outer inside/outside above/below top/bottom
    large/small larger/smaller largest/smallest high/low highest/lowest long/short longer/shorter
    longest/shortest oldest/youngest maximum/minimum major/minor majority/minority
    increase/decrease increased/decreased increases/decreases increasing/decreasing
    rise/fall rose/fell rising/falling growth/decline grew/shrank gain/loss gained/lost"""
)
OPPOSITES = {a: b for pair in _PAIRS for a, b in itertools.permutations(pair.split("/"))}

_YEAR = re.compile(r"(1[0-9]|20)([0-9]{2}|[0-9]0s)")
_NUMBER = re.compile(r"[0-9]{1,15}([.,][0-9]{1,15})*")


class Specifier(NamedTuple):
    kind: str  # name, number, date, ordinal or opposite
    words: tuple[str, ...]
    start: int
    end: int

    def occurs_in(self, words: Container[str]) -> bool:
        """`words` holds a text's words as written and in lower case. Names match as written."""
        return all((w if self.kind == "name" else w.lower()) in words for w in self.words)


def _kind(word: str, is_first: bool) -> str | None:
    lower = word.lower()
    if _YEAR.fullmatch(word) or (word in MONTHS and not is_first):
        return "date"
    if _NUMBER.fullmatch(word):
        return "number"
    if any(lower in series for series in ORDINALS):
        return "ordinal"
    if lower in OPPOSITES:
        return "opposite"
    return "name" if word[0].isupper() and not is_first and lower not in STOP_WORDS else None


def find_specifiers(question: str) -> list[Specifier]:
    specifiers: list[Specifier] = []
    for position, (word, start, end) in enumerate(tokenize(question)):
        kind = _kind(word, is_first=position == 0)
        if (
            kind == "name"
            and specifiers
            and specifiers[-1].kind == kind
            and specifiers[-1].end + 1 == start
        ):
            specifiers[-1] = specifiers[-1]._replace(words=(*specifiers[-1].words, word), end=end)
        elif kind:
            specifiers.append(Specifier(kind, (word,), start, end))
    return specifiers
