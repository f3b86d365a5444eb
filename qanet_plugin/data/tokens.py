"""English tokens by spaCy's rules, which `qanet_reader` applies."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import spacy
from allennlp.data import Token, Tokenizer
from overrides import overrides
from spacy.symbols import ORTH

from qanet_plugin.archives.locating import english_words
from qanet_reader.text import tokens
from qanet_reader.text.words import PIECE

# Changes whenever the tokens of a text, its cleaning or the form of a question may change.
FINGERPRINT = f"4 {spacy.__version__} {PIECE.pattern}"


def tokenize(text: str) -> Iterator[tokens.Placed]:
    """Each word, in Unicode's composed form, with its start and end. White space is dropped."""
    return tokens.tokenize(text, splitter().split)


@Tokenizer.register("squad_v2")
class SquadV2Tokenizer(Tokenizer):
    """`tokenize`, for a config."""

    @overrides
    def tokenize(self, text: str) -> list[Token]:
        return [Token(*token) for token in tokenize(text)]


@cache
def rules() -> dict[str, Any]:
    """spaCy's rules, as an exported model stores them."""
    english: Any = spacy.blank("en").tokenizer
    searches = {
        "prefix": english.prefix_search,
        "suffix": english.suffix_search,
        "infix": english.infix_finditer,
        "url": english.url_match,
    }
    exceptions = {text: [part[ORTH] for part in parts] for text, parts in english.rules.items()}
    return {name: s.__self__.pattern for name, s in searches.items()} | {"exceptions": exceptions}


@cache
def splitter() -> tokens.Rules:
    return tokens.Rules(rules())


def split(piece: str) -> tuple[tokens.Placed, ...]:
    """A plain function, so that a dataset reader can be pickled."""
    return splitter().split(piece)


def is_word(word: str) -> bool:
    return word in english_words()
