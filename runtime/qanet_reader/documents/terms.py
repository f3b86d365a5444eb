"""The terms of the search. The index holds these, so one stemmer serves text and question."""

import threading
import unicodedata
from functools import lru_cache

import regex
import Stemmer

from qanet_reader.text.cleaning import Cleaned
from qanet_reader.text.terms import COMMON

_COMPOUND = regex.compile(
    r"(?<flag>(?<![^\s(\[])-)?[\p{L}\p{N}]+(?:[-_\u2010\u2011][\p{L}\p{N}]+)*(?:\+\+|#(?!\w))?"
)
_JOINT = regex.compile(r"[-_\u2010\u2011]")
_STEMMER, _STEMMING = Stemmer.Stemmer("english", 0), threading.Lock()


def terms(text: str) -> list[str]:
    """Stems, without the most common words. "Wi-Fi" gives "wi", "fi" and "wifi"."""
    text = Cleaned(text, lambda _: False).text
    if not text.isascii():
        text = regex.sub(r"\p{No}+", r" \g<0>", text)  # A note's raised number ends a word.
        bare = regex.sub(r"(?<=\p{Latin})\p{M}+", "", unicodedata.normalize("NFKD", text))
        text = unicodedata.normalize("NFC", bare)
    text = text.lower() if text.isupper() else text
    listed, previous = list[str](), ""
    for match in _COMPOUND.finditer(text):
        word = match[0].lstrip("-")
        # "IT", "the it team" and "-a" are not the common words that they are spelt like.
        is_name = (word.isupper() and len(word) > 1) or previous == "the" or bool(match["flag"])
        listed += _terms_of(previous := word.lower(), is_name)
    return listed


@lru_cache(maxsize=2**16)
def _terms_of(word: str, is_name: bool) -> tuple[str, ...]:
    parts = _JOINT.split(word.replace("++", "plusplus").replace("#", "sharp"))
    words = [part for part in parts if is_name or part not in COMMON]
    return tuple(stems_of(words + ["".join(parts)] * (len(parts) > 1)))


def stems_of(words: list[str]) -> list[str]:
    with _STEMMING:
        return _STEMMER.stemWords(words)
