"""The vectors of an index's passages: which are missing, how they are made, and their cosines."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qanet_reader.documents.index import Index
from qanet_reader.exported.embedder import shipped_embedder
from qanet_reader.text.cleaning import printable
from qanet_reader.threads import threaded_map

_SCALE = 640  # A vector's length in int8. Hardly a component is a fifth of that.
_PART_WORDS, _LEAST_WORDS = 25, 10
_CHUNK = 512  # Vectors that are turned into floats at once, which the processor's cache holds.
_ALL = "SELECT id, parts FROM passages INDEXED BY by_meaning JOIN vectors USING (meaning)"
_LACKS = "meaning NOT IN (SELECT meaning FROM vectors)"


class Job(NamedTuple):
    meaning: bytes
    parts: list[str]


def parts_of(title: str, text: str) -> list[str]:
    """A passage often treats several things, such as options, so each paragraph has a vector."""
    parts: list[list[str]] = [[]]
    for block in re.split(r"\n\s*\n", text):
        parts += [[]] if len(parts[-1]) >= _PART_WORDS else []
        parts[-1] += printable(block).split()
    if parts[1:] and len(parts[-1]) < _LEAST_WORDS:
        parts[-2:] = [parts[-2] + parts[-1]]
    return [f"{title}\n{' '.join(words)}" for words in parts]


def embedded(jobs: Sequence[Job], threads: int) -> list[tuple[bytes, bytes]]:
    """It needs no index, so it can run while questions are answered."""
    if not jobs:
        return []
    embedder = shipped_embedder()

    def parts(job: Job) -> tuple[bytes, bytes]:
        vectors = np.array([embedder.embed(part) for part in job.parts])
        return job.meaning, np.round(_SCALE * vectors).clip(-127, 127).astype(np.int8).tobytes()

    return list(threaded_map(parts, jobs, threads))


class Vectors:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._version = self._complete = b""  # The one that is loaded; the last that lacked none.
        self._rows, self._ends, self._parts = np.zeros(0, int), np.zeros(0, int), bytearray()

    def missing(self) -> tuple[int, list[int]]:
        """The number of passages, and those without vectors."""
        execute = self._index.database.execute
        total, version = execute("SELECT passages, version FROM total").fetchone()
        if version == self._complete:
            return total, []
        query = f"SELECT id FROM passages INDEXED BY by_meaning WHERE {_LACKS}"
        rows = sorted(row for (row,) in execute(query))
        self._complete = b"" if rows else version
        return total, rows

    def jobs(self, rows: Sequence[int]) -> list[Job]:
        """For those of these passages that are still there, and still have no vectors."""
        index, jobs = self._index, {}
        for row in rows:
            query = f"SELECT meaning FROM passages WHERE id = ? AND {_LACKS}"
            for (meaning,) in index.database.execute(query, (row,)).fetchall():
                passage = index.passage(row)
                jobs[meaning] = Job(meaning, parts_of(index.title(row, passage), passage.text))
        return list(jobs.values())

    def store(self, made: Sequence[tuple[bytes, bytes]]) -> None:
        """But not those of a passage that has been deleted since."""
        if not made:
            return
        with self._index.database as database:
            database.execute("BEGIN IMMEDIATE")
            database.executemany(
                "INSERT OR IGNORE INTO vectors SELECT meaning, ? FROM passages WHERE meaning = ?",
                ((parts, meaning) for meaning, parts in made),
            )
            database.execute("UPDATE total SET version = randomblob(8)")

    def cosines(self, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The passages that have vectors, and the cosine of each one's closest part."""
        self._load()
        if not self._parts:
            return self._rows, np.zeros(0)
        parts = np.frombuffer(self._parts, np.int8).reshape(-1, len(vector))
        starts = np.append(0, self._ends[:-1]) // len(vector)
        return self._rows, np.maximum.reduceat(_cosines(parts, vector), starts)

    def _load(self) -> None:
        database = self._index.database
        if (
            version := database.execute("SELECT version FROM total").fetchone()[0]
        ) == self._version:
            return
        rows, ends, self._parts, self._version = [], [], bytearray(), b""
        for row, parts in database.execute(_ALL):
            self._parts += parts
            rows.append(row)
            ends.append(len(self._parts))
        self._rows, self._ends, self._version = np.array(rows, int), np.array(ends, int), version


def _cosines(parts: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Not by `@`, whose threads would spin beside the networks'."""
    chunks = (parts[at : at + _CHUNK].astype(np.float32) for at in range(0, len(parts), _CHUNK))
    return np.concatenate([np.einsum("ij,j", chunk, vector / _SCALE) for chunk in chunks])
