"""Texts tokenised once into flat arrays, and a cache of those arrays on disk."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from allennlp.data import TextFieldTensors, Token, TokenIndexer, Vocabulary

from qanet_plugin.data import tokens
from qanet_plugin.data.indexers import indexes_word_by_word
from qanet_plugin.data.placing import tags_of
from qanet_plugin.storage.cache import cached_arrays
from qanet_reader.text.arrays import RESERVED, Texts, numbered, numbered_tokens
from qanet_reader.text.tokens import tokenize_cleaned
from qanet_reader.text.windows import Text
from qanet_reader.text.words import SENTINEL


def sentinel_token() -> Token:
    """It has every tag, so that an indexer on any of them can read it."""
    return Token(SENTINEL, 0, 0, SENTINEL, SENTINEL, SENTINEL, SENTINEL, SENTINEL)


class Corpus(Texts):
    """The distinct texts of some questions. `corpus[text]` gives a text's tokens.

    A `tokenizer` gives the placed tokens of a text, or of any other key. Without one, the
    tokens are ours, of the text as it is or made `clean`, and may be `cached` on disk.
    """

    def __init__(
        self,
        texts: Iterable[Any],
        *,
        tokenizer: Callable[[Any], Sequence[Token]] | None = None,
        cached: bool = False,
        clean: bool = False,
    ) -> None:
        distinct = list(dict.fromkeys(texts))
        self._tagged: list[tuple] | None = None  # For each form: its word, and then its tags.
        self._tables: list[tuple[object, object, TextFieldTensors]] = []
        if tokenizer:
            forms, arrays = numbered_tokens(_with_tags(tokenizer(text)) for text in distinct)
            self._tagged = [(word,) for word in RESERVED] + forms
            spellings = [form[0] for form in forms]
            ids = np.concatenate([[0, 1], numbered(spellings) + len(RESERVED)]).astype(np.int32)
            super().__init__(distinct, RESERVED + list(dict.fromkeys(spellings)), arrays, ids)
        else:
            arrays = (_cached_arrays if cached else _tokenize)(distinct, clean)
            super().__init__(distinct, arrays["words"].tobytes().decode().split("\n"), arrays)

    def tokens(self, text: Text) -> list[Token]:
        pairs = zip(text.forms.tolist(), text.offsets.tolist(), strict=True)
        return [self._token(form, *place) for form, place in pairs]

    def counted_tokens(self) -> list[tuple[Token, int]]:
        """Each distinct token with how often it occurs. The sentinel counts once for each text."""
        counts = enumerate(np.bincount(self._forms).tolist())
        counted = [(self._token(form), count) for form, count in counts if count]
        return [(sentinel_token(), len(self._numbers)), *counted]

    def _token(self, form: int, start: int = 0, end: int = 0) -> Token:
        word, *tags = self._tagged[form] if self._tagged else (self.words[form],)
        return Token(word, start, end, *tags)

    def indexed(self, indexers: dict[str, TokenIndexer], vocab: Vocabulary) -> TextFieldTensors:
        """All the words, (words, ...), by the indexers that work word by word. Computed once."""
        for known_indexers, known_vocab, table in self._tables:
            if known_indexers is indexers and known_vocab is vocab:
                return table
        words = [Token(word) for word in self.words]
        table = {
            name: _index(words, indexer, vocab)
            for name, indexer in indexers.items()
            if indexes_word_by_word(indexer)
        }
        self._tables.append((indexers, vocab, table))
        return table


def _index(words: list[Token], indexer: TokenIndexer, vocab: Vocabulary) -> dict[str, torch.Tensor]:
    indices = indexer.tokens_to_indices(words, vocab)
    return indexer.as_padded_tensor_dict(indices, indexer.get_padding_lengths(indices))


def _with_tags(text: Sequence[Token]) -> Iterable[tuple[tuple, int, int]]:
    for token in text:
        yield (token.text, *tags_of(token)), token.idx or 0, getattr(token, "idx_end", None) or 0


def _tokenize(texts: list[str], clean: bool) -> dict[str, np.ndarray]:
    cleaned = partial(tokenize_cleaned, split=tokens.splitter().split, is_word=tokens.is_word)
    words, arrays = numbered_tokens(map(cleaned if clean else tokens.tokenize, texts))
    joined = "\n".join([*RESERVED, *words]).encode()
    return {"words": np.frombuffer(joined, dtype=np.uint8), **arrays}


def fingerprint(texts: Iterable[str]) -> str:
    """Names these texts under today's rules, for a cache."""
    key = hashlib.sha256(tokens.FINGERPRINT.encode())
    for text in texts:
        key.update(f"{len(text)} {text}".encode(errors="surrogatepass"))
    return key.hexdigest()[:32]


def _cached_arrays(texts: list[str], clean: bool) -> dict[str, np.ndarray]:
    name = f"{'clean-' * clean}tokens-{fingerprint(texts)}"
    return cached_arrays(name, lambda: _tokenize(texts, clean))
