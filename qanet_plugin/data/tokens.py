"""Splits text into spaCy's English tokens, with offsets into the text as it was given."""

import threading
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

import spacy
from allennlp.data import Token, Tokenizer
from overrides import overrides
from spacy.symbols import ORTH

from qanet_plugin import archives
from qanet_reader.text import tokens
from qanet_reader.text.cleaning import Cleaned
from qanet_reader.text.words import PIECE

_SPACY_LOCK = threading.Lock()

# Changes whenever the tokens of a text, its cleaning or the form of a question may change.
FINGERPRINT = f"2 {spacy.__version__} {PIECE.pattern}"


def tokenize(text: str) -> Iterator[tuple[str, int, int]]:
    """Each word, in Unicode's composed form, with its start and end. White space is dropped."""
    return tokens.tokenize(text, _split)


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


def rules() -> dict[str, Any]:
    """spaCy's rules, as `qanet_reader` reads them."""
    own: Any = _english().tokenizer
    searches = (own.prefix_search, own.suffix_search, own.infix_finditer, own.url_match)
    patterns = (search.__self__.pattern for search in searches)
    exceptions = {text: [part[ORTH] for part in parts] for text, parts in own.rules.items()}
    return dict(
        zip(("prefix", "suffix", "infix", "url"), patterns, strict=True), exceptions=exceptions
    )


def is_word(word: str) -> bool:
    return word in archives.english_words()


def cleaned(text: str) -> Cleaned:
    return Cleaned(text, is_word)


def tokenize_cleaned(text: str) -> Iterator[tuple[str, int, int]]:
    return tokens.tokenize_cleaned(text, _split, is_word)
