"""Splits text into spaCy's English tokens, with offsets into the text as it was given."""

import threading
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache

import regex
import spacy

# Stands before each passage. Pointing at it means "no answer".
SENTINEL = "@@NO_ANSWER@@"
SENTENCE_ENDS = frozenset(".!?\u3002")

# spaCy sees one piece at a time. Its rules leave "1781\u20131790" and "city[3]" whole, leave text
# without spaces whole, and are quadratic in a piece's length, so those cuts are made here.
_GAP = r"\s\p{Cc}\p{Cs}\u200b\ufeff"
_ALONE = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_ALONE += r"\u3001-\u303f\uff01-\uff0f\uff1a-\uff1f\u2013\u2014\[\]()"
_PIECE = regex.compile(rf"[^{_GAP}{_ALONE}]{{1,100}}|[{_ALONE}]\p{{M}}{{0,10}}")
_ENDING = regex.compile(r"(?<=..)(ing|ie[ds]|e[ds]?|(?<!s)s|y)$")
_SPACY_LOCK = threading.Lock()

# Changes whenever the tokens of a text may change.
FINGERPRINT = f"1 {spacy.__version__} {_PIECE.pattern}"


def tokenize(text: str) -> Iterator[tuple[str, int, int]]:
    """Each word, in Unicode's composed form, with its start and end. White space is dropped."""
    for piece in _PIECE.finditer(text):
        offset = piece.start()
        for word, start, end in _split(piece[0]):
            yield word, offset + start, offset + end


def stem(word: str) -> str:
    """A rough stem, the same for "Founded", "founder" and "foundation". Numbers stay whole.

    Archives with `close_matches` were trained on these stems, so a change alters their answers.
    """
    word = word.lower()
    return _ENDING.sub("", word)[:5] if word.isalpha() else word


@cache
def _english() -> spacy.Language:
    return spacy.blank("en")


@lru_cache(maxsize=2**17)
def _split(piece: str) -> tuple[tuple[str, int, int], ...]:
    with _SPACY_LOCK:
        english = _english()
        with english.vocab.memory_zone():  # Or spaCy would keep every word that it ever saw.
            return tuple(
                (unicodedata.normalize("NFC", token.text), token.idx, token.idx + len(token))
                for token in english.tokenizer(piece)
            )
