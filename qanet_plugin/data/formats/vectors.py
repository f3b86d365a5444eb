"""Reads word vectors from GloVe and word2vec text files, and from spaCy packages."""

import codecs
import hashlib
import importlib.util
import itertools
import json
import logging
import re
import tarfile
import zipfile
import zlib
from collections.abc import Container, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO

import numpy as np
import srsly
import torch
from allennlp.modules.token_embedders.embedding import parse_embeddings_file_uri
from spacy.strings import get_string_id

from qanet_plugin.data.formats.text import opened
from qanet_plugin.errors import InputError
from qanet_plugin.storage.cache import cached_arrays
from qanet_plugin.storage.locations import expand, local_path
from qanet_reader.files.streams import refuse_other_forms

logger = logging.getLogger(__name__)

# The centre is the mean of the source's most frequent words, so it is the same for any vocabulary.
_CENTRE_WORDS = 20_000
_HEADER = re.compile(rb"\d+( \d+)?")  # word2vec's: the number of words, and their width.


def load_vectors(
    source: str, words: list[str], width: int, normalize: bool = False
) -> tuple[torch.Tensor, torch.Tensor]:
    """Vectors (words, width) and which were found. A cased word falls back to its lower case."""
    frequent = first_words(source, _CENTRE_WORDS) if normalize else []
    vectors = read_vectors(source, width, {*words, *map(str.lower, words), *frequent})
    table, has_vector = np.zeros((len(words), width), np.float32), np.zeros(len(words), bool)
    centre = np.mean([vectors[word] for word in frequent], axis=0) if frequent else 0
    for row, word in enumerate(words):
        if (vector := vectors.get(word, vectors.get(word.lower()))) is not None:
            table[row], has_vector[row] = vector - centre, True
    if not has_vector.any():
        raise InputError(f"{expand(source)}: it has a vector for none of the {len(words)} words.")
    logger.info(
        "%s: found vectors for %d of %d words", expand(source), has_vector.sum(), len(words)
    )
    if normalize:
        table /= np.sqrt(np.einsum("ij,ij->i", table, table)).clip(1e-12)[:, None]
    return torch.from_numpy(table), torch.from_numpy(has_vector)


def first_words(source: str, count: int) -> list[str]:
    """The first entries of a source, which lists its words from the most frequent down."""
    return _chosen(source, None, set(), count)[0]


def read_vectors(source: str, width: int, wanted: set[str]) -> dict[str, np.ndarray]:
    """The vectors of those wanted words that the source has. Of two entries the first counts."""
    return dict(zip(*_chosen(source, width, wanted, None), strict=True))


def _chosen(
    source: str, width: int | None, wanted: set[str], first: int | None
) -> tuple[list[str], np.ndarray]:
    """The `first` words, or else the `wanted` ones with their vectors. A text file is read once."""
    name = expand(source)
    outer, member = parse_embeddings_file_uri(name)
    package = name.isidentifier() and not Path(name).exists() and importlib.util.find_spec(name)
    if package and package.origin:
        path = Path(package.origin).parent
    else:
        path = local_path(outer if member else source)

    def scan() -> dict[str, np.ndarray]:
        if path.is_dir():
            entries = _spacy_entries(path, width, wanted)
        else:
            entries = _text_entries(path, member, name, width, wanted)
        by_word: dict[str, np.ndarray | None] = {}
        for word, vector in itertools.islice(entries, first):
            if first is not None or vector is not None:
                by_word.setdefault(word, vector)
        vectors = np.array([v for v in by_word.values() if v is not None], np.float32)
        return {
            "words": np.frombuffer(json.dumps(list(by_word)).encode(), np.uint8),
            "vectors": vectors,
        }

    if path.is_file():
        state = path.stat()
        key = [str(path.resolve()), member, state.st_size, state.st_mtime_ns, width, first]
        digest = hashlib.sha256(json.dumps([*key, *sorted(wanted)]).encode()).hexdigest()
        arrays = cached_arrays(f"vectors-{digest[:32]}", scan)
    else:
        arrays = scan()
    return json.loads(arrays["words"].tobytes()), arrays["vectors"]


def _check_width(place: str, count: int, width: int | None) -> None:
    if width not in (None, count):
        raise InputError(
            f"{place}: the vector has {count} numbers, but embedding_dim is {width}. "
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


@contextmanager
def _lines(path: Path, member: str | None, name: str) -> Iterator[IO[bytes]]:
    """A download has no suffix, so the content says how it is packed."""

    def only(names: list[str]) -> str:
        if member in names or (not member and len(names) == 1):
            return member or names[0]
        raise InputError(f'{name}: it holds {", ".join(names[:9])}. Name one: "(archive)#file".')

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as zipped, zipped.open(only(zipped.namelist())) as file:
            yield file
    elif path.stat().st_size and tarfile.is_tarfile(path):
        with tarfile.open(path) as tar:
            yield tar.extractfile(only([m.name for m in tar if m.isfile()]))  # type: ignore[misc]
    else:
        with opened(path) as file:
            yield file


def _text_entries(
    path: Path, member: str | None, name: str, width: int | None, wanted: Container[str]
) -> Iterator[tuple[str, np.ndarray | None]]:
    number = file_width = undecodable = 0
    try:
        with _lines(path, member, name) as lines:
            for number, raw in enumerate(lines, start=1):
                line = raw.rstrip().removeprefix(codecs.BOM_UTF8 if number == 1 else b"")
                if not line or (number == 1 and _HEADER.fullmatch(line)):
                    continue
                if not file_width:
                    _refuse_binary(line, name)
                    file_width = line.count(b" ")
                    _check_width(f"{name}, line {number}", file_width, width)
                # Some words hold spaces, so the numbers are counted from the end.
                spaces = line.count(b" ") - file_width
                if spaces < 0:
                    _check_width(f"{name}, line {number}", file_width + spaces, file_width)
                *parts, numbers = line.split(b" ", spaces + 1)
                try:
                    word = b" ".join(parts).decode()
                except UnicodeDecodeError:
                    undecodable += 1
                    continue
                yield word, _vector(numbers) if word in wanted else None
    except InputError:
        raise
    except (
        ValueError,
        OSError,
        EOFError,
        zlib.error,
        zipfile.BadZipFile,
        tarfile.TarError,
    ) as error:
        place = f"{name}, line {number}" if number else name
        raise InputError(f"{place}: not a readable text file of word vectors: {error}") from None
    if undecodable:
        logger.warning("%s: words skipped because they are not UTF-8: %d", name, undecodable)
    if not file_width:
        raise InputError(f"{name}: the file holds no word vectors.")


def _refuse_binary(first_line: bytes, name: str) -> None:
    refuse_other_forms(first_line, name)
    if re.search(rb"[^\t -~]", first_line.rpartition(b" ")[2]) or b"\0" in first_line:
        raise InputError(
            f"{name}: this is a binary file, such as word2vec's or fastText's .bin. Give the text "
            "form, which gensim's save_word2vec_format(binary=False) writes."
        )


def _vector(numbers: bytes) -> np.ndarray:
    vector = np.array(numbers.decode().split(" "), dtype=np.float32)
    if not np.isfinite(vector).all():
        raise ValueError("a number is not finite")
    return vector
