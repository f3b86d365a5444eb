"""Splits text into spaCy's English tokens, with offsets into the text as it was given."""

import threading
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache

import spacy
from allennlp.data import Token, Tokenizer
from overrides import overrides

from qanet_plugin import archives
from qanet_reader.text.cleaning import Cleaned
from qanet_reader.text.words import PIECE

_SPACY_LOCK = threading.Lock()

# Changes whenever the tokens of a text, its cleaning or the form of a question may change.
FINGERPRINT = f"2 {spacy.__version__} {PIECE.pattern}"


def tokenize(text: str) -> Iterator[tuple[str, int, int]]:
    """Each word, in Unicode's composed form, with its start and end. White space is dropped."""
    for piece in PIECE.finditer(text):
        offset = piece.start()
        for word, start, end in _split(piece[0]):
            yield word, offset + start, offset + end


@Tokenizer.register("squad_v2")
class SquadV2Tokenizer(Tokenizer):
    """`tokenize`, for a config."""

    @overrides
    def tokenize(self, text: str) -> list[Token]:
        return [Token(*token) for token in tokenize(text)]


@cache
def _english() -> spacy.Language:
    return spacy.blank("en")


@cache
def _exceptions() -> frozenset[str]:
    return frozenset(_english().tokenizer.rules)  # type: ignore[union-attr]


@lru_cache(maxsize=2**17)
def _split(piece: str) -> tuple[tuple[str, int, int], ...]:
    with _SPACY_LOCK:
        english = _english()
        # Only its list of exceptions, such as "cannot", splits a run of letters.
        if piece.isascii() and piece.isalpha() and piece not in _exceptions():
            return ((piece, 0, len(piece)),)
        with english.vocab.memory_zone():  # Or spaCy would keep every word that it ever saw.
            return tuple(
                (unicodedata.normalize("NFC", token.text), token.idx, token.idx + len(token))
                for token in english.tokenizer(piece)
            )


def cleaned(text: str) -> Cleaned:
    return Cleaned(text, lambda word: word in archives.english_words())


def tokenize_cleaned(text: str) -> Iterator[tuple[str, int, int]]:
    """The words of the cleaned text, with their offsets in the text as it was given."""
    clean = cleaned(text)
    words = tokenize(clean.text)
    return (
        ((w, *clean.source(start, end)) for w, start, end in words) if clean.is_changed else words
    )
