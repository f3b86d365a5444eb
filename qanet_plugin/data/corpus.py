"""Texts tokenised once into flat arrays, and a cache of those arrays on disk."""

import hashlib
import logging
import zipfile
from array import array
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from allennlp.data import TextFieldTensors, Token, TokenIndexer, Vocabulary

from qanet_plugin.data import tokens
from qanet_plugin.storage import atomic_write, cache_directory

logger = logging.getLogger(__name__)

# The first two words of every corpus.
PADDING_ID, SENTINEL_ID = 0, 1
_RESERVED = ["@@PADDING@@", tokens.SENTINEL]


class Text(NamedTuple):
    ids: np.ndarray  # (tokens,), into the corpus's words
    offsets: np.ndarray  # (tokens, 2), in characters


class Corpus:
    """The distinct texts of some questions. `corpus[text]` gives a text's tokens."""

    def __init__(self, texts: Iterable[str], *, cached: bool = False) -> None:
        distinct = list(dict.fromkeys(texts))
        arrays = _cached_arrays(distinct) if cached else _tokenize(distinct)
        self.words: list[str] = arrays["words"].tobytes().decode().split("\n")
        self._numbers = {text: number for number, text in enumerate(distinct)}
        self._ids, self._offsets = arrays["ids"], arrays["offsets"]
        self._bounds: list[int] = arrays["bounds"].tolist()
        self._tables: list[tuple[object, object, TextFieldTensors]] = []
        self.folded = _numbered(map(str.lower, self.words))
        self.stems = _numbered(map(tokens.stem, self.words))
        self.ends_sentence = np.array([word in tokens.SENTENCE_ENDS for word in self.words])

    def __getitem__(self, text: str) -> Text:
        number = self._numbers[text]
        part = slice(self._bounds[number], self._bounds[number + 1])
        return Text(self._ids[part], self._offsets[part])

    def word_counts(self) -> np.ndarray:
        counts = np.bincount(self._ids, minlength=len(self.words))
        counts[SENTINEL_ID] = len(self._numbers)
        return counts

    def indexed(self, indexers: dict[str, TokenIndexer], vocab: Vocabulary) -> TextFieldTensors:
        """What the indexers make of all the words, (words, ...). Computed once per vocabulary."""
        for known_indexers, known_vocab, table in self._tables:
            if known_indexers is indexers and known_vocab is vocab:
                return table
        words = [Token(word) for word in self.words]
        table = {name: _index(words, indexer, vocab) for name, indexer in indexers.items()}
        self._tables.append((indexers, vocab, table))
        return table


def _numbered(forms: Iterable[str]) -> np.ndarray:
    """Equal numbers for equal strings."""
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(form, len(numbers)) for form in forms])


def _index(words: list[Token], indexer: TokenIndexer, vocab: Vocabulary) -> dict[str, torch.Tensor]:
    indices = indexer.tokens_to_indices(words, vocab)
    return indexer.as_padded_tensor_dict(indices, indexer.get_padding_lengths(indices))


def _tokenize(texts: list[str]) -> dict[str, np.ndarray]:
    words: dict[str, int] = {}
    ids, offsets, bounds = array("i"), array("i"), array("q", [0])
    for text in texts:
        for word, start, end in tokens.tokenize(text):
            ids.append(words.setdefault(word, len(words) + len(_RESERVED)))
            offsets.extend((start, end))
        bounds.append(len(ids))
    return {
        "words": np.frombuffer("\n".join([*_RESERVED, *words]).encode(), dtype=np.uint8),
        "ids": np.asarray(ids),
        "offsets": np.asarray(offsets).reshape(-1, 2),
        "bounds": np.asarray(bounds),
    }


def _cached_arrays(texts: list[str]) -> dict[str, np.ndarray]:
    key = hashlib.sha256(tokens.FINGERPRINT.encode())
    for text in texts:
        key.update(f"{len(text)} {text}".encode(errors="surrogatepass"))
    path = cache_directory() / f"tokens-{key.hexdigest()[:32]}.npz"
    try:
        with path.open("rb") as file, np.load(file) as stored:  # The zip format has checksums.
            return {name: stored[name] for name in ("words", "ids", "offsets", "bounds")}
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
        logger.info("Tokenising %d texts into %s", len(texts), path)
    arrays = _tokenize(texts)
    try:
        with atomic_write(path) as partial, partial.open("wb") as output:
            np.savez(output, allow_pickle=False, **arrays)
    except OSError as error:
        logger.warning("The tokens were not cached (%s). Set QANET_CACHE to another folder.", error)
    return arrays
