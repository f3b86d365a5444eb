"""Reads word vectors from GloVe and word2vec text files, and from spaCy packages."""

import importlib.util
import itertools
import logging
import zipfile
import zlib
from collections.abc import Container, Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np
import srsly
import torch
from allennlp.modules.token_embedders.embedding import EmbeddingsTextFile, parse_embeddings_file_uri
from spacy.strings import get_string_id

from qanet_plugin.errors import InputError
from qanet_plugin.locations import expand, local_path

logger = logging.getLogger(__name__)

# The centre is the mean of the source's most frequent words, so it is the same for any vocabulary.
_CENTRE_WORDS = 20_000


def load_vectors(
    source: str, words: list[str], width: int, normalize: bool = False
) -> tuple[torch.Tensor, torch.Tensor]:
    """Vectors (words, width) and which were found. A cased word falls back to its lower case."""
    frequent = first_words(source, _CENTRE_WORDS) if normalize else []
    vectors = read_vectors(source, width, {*words, *map(str.lower, words), *frequent})
    table, found = np.zeros((len(words), width), np.float32), np.zeros(len(words), bool)
    centre = np.mean([vectors[word] for word in frequent], axis=0) if frequent else 0
    for row, word in enumerate(words):
        if (vector := vectors.get(word, vectors.get(word.lower()))) is not None:
            table[row], found[row] = vector - centre, True
    if not found.any():
        raise InputError(f"{expand(source)}: it has a vector for none of the {len(words)} words.")
    logger.info("%s: found vectors for %d of %d words", expand(source), found.sum(), len(words))
    if normalize:
        table /= np.sqrt(np.einsum("ij,ij->i", table, table)).clip(1e-12)[:, None]
    return torch.from_numpy(table), torch.from_numpy(found)


def first_words(source: str, count: int) -> list[str]:
    """The first entries of a source, which lists its words from the most frequent down."""
    return [word for word, _ in itertools.islice(_entries(source, None, ()), count)]


def read_vectors(source: str, width: int, wanted: Container[str]) -> dict[str, np.ndarray]:
    """The vectors of those wanted words that the source has. Of two entries the first counts."""
    found: dict[str, np.ndarray] = {}
    for word, vector in _entries(source, width, wanted):
        if vector is not None:
            found.setdefault(word, vector)
    return found


def _entries(
    source: str, width: int | None, wanted: Container[str]
) -> Iterator[tuple[str, np.ndarray | None]]:
    name = expand(source)
    package = name.isidentifier() and not Path(name).exists() and importlib.util.find_spec(name)
    if package and package.origin:
        return _spacy_entries(Path(package.origin).parent, width, wanted)
    outer, member = parse_embeddings_file_uri(name)
    path = local_path(outer if member else source)
    if path.is_dir():
        return _spacy_entries(path, width, wanted)
    # AllenNLP tells a download's compression from its URL, as the cached copy has no suffix.
    return _text_entries(name if member or "://" in name else str(path), width, wanted)


def _check_width(place: str, found: int, width: int | None) -> None:
    if width not in (None, found):
        raise InputError(
            f"{place}: the vector has {found} numbers, but embedding_dim is {width}. "
            "Use vectors of that width, or change embedding_dim."
        )


def _spacy_entries(
    folder: Path, width: int | None, wanted: Container[str]
) -> Iterator[tuple[str, np.ndarray | None]]:
    index = min(folder.glob("**/key2row"), default=None)
    if not index or not _spacy_rows(index):
        raise InputError(f"{folder}: this is not a spaCy package with word vectors.")
    table = np.asarray(np.load(index.with_name("vectors"), mmap_mode="r"))
    _check_width(str(folder), table.shape[1], width)
    for word, row in _spacy_rows(index).items():
        yield word, table[row] if word in wanted else None


@lru_cache(maxsize=1)  # The vocabulary and the embedder both need it.
def _spacy_rows(index: Path) -> dict[str, int]:
    """Each word's row. The words are in order of frequency; the rows are not."""
    words = {get_string_id(word): word for word in srsly.read_json(index.with_name("strings.json"))}
    return {words[key]: row for key, row in srsly.read_msgpack(index).items() if key in words}


def _text_entries(
    name: str, width: int | None, wanted: Container[str]
) -> Iterator[tuple[str, np.ndarray | None]]:
    number = file_width = 0
    try:
        with EmbeddingsTextFile(name, encoding="utf-8-sig") as lines:
            for number, raw in enumerate(lines, start=2 if lines.num_tokens else 1):
                if not (line := raw.rstrip()):
                    continue
                if not file_width:
                    file_width = line.count(" ")
                    _check_width(f"{name}, line {number}", file_width, width)
                # Some words hold spaces, so the numbers are counted from the end.
                spaces = line.count(" ") - file_width
                if spaces < 0:
                    _check_width(f"{name}, line {number}", file_width + spaces, file_width)
                *parts, numbers = line.split(" ", spaces + 1)
                word = " ".join(parts)
                yield word, _vector(numbers) if word in wanted else None
    except StopIteration:
        pass  # AllenNLP's way of saying that the file is empty.
    except InputError:
        raise
    except (ValueError, OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        place = f"{name}, line {number}" if number else name
        raise InputError(f"{place}: not a readable text file of word vectors: {error}") from None
    if not file_width:
        raise InputError(f"{name}: the file holds no word vectors.")


def _vector(numbers: str) -> np.ndarray:
    vector = np.array(numbers.split(" "), dtype=np.float32)
    if not np.isfinite(vector).all():
        raise ValueError("a number is not finite")
    return vector
