"""The file of a teacher's scores, from `squad-teach`: SQLite, with a row of `Scores` a window.

Scores go by character offset, so teacher and student may have different tokens. Arrays are
little-endian: `offsets` in int32, `scores` in float16 and `states` in int8. `question` has a token
a line. `settings` holds the teacher's fingerprint and the principal components of its states.
"""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qanet_plugin.errors import InputError
from qanet_reader.text.examples import Example

FORMAT = 1
STATE_SHAPE = (2, 64)  # Layers, and principal components of each.
STATE_STEP = 1 / 12  # States are stored as whole numbers of this.
_APPLICATION = 0x51414E54
_SCHEMA = f"""
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value);
    CREATE TABLE IF NOT EXISTS windows (
        key BLOB, no_answer REAL, offsets BLOB, scores BLOB, question TEXT, states BLOB);
    CREATE INDEX IF NOT EXISTS by_key ON windows (key);
    PRAGMA application_id = {_APPLICATION};
    PRAGMA user_version = {FORMAT};
    COMMIT;
"""


class Scores(NamedTuple):
    """What a teacher makes of one window."""

    no_answer: float  # Log-odds.
    offsets: np.ndarray  # (tokens, 2), in characters
    scores: np.ndarray  # (tokens, 2): log-probabilities of start and end, if there is an answer
    question: list[str]  # Its tokens, in lower case.
    states: np.ndarray  # (tokens + question tokens, 2, 64) in steps, or empty


def key_of(example: Example) -> bytes:
    """By the text, so that an edited question is taught again, and a renamed one is not."""
    text = f"{len(example.question)} {example.question}{example.contexts[0]}"
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()[:16]


def is_score_file(path: Path) -> bool:
    """By the application id in SQLite's header."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(72)[68:] == _APPLICATION.to_bytes(4)


class ScoreFile:
    """Several processes may add to one, while others read it."""

    def __init__(self, path: str | Path, *, create: bool = False) -> None:
        self._path = path
        with self._errors():
            self._database = sqlite3.connect(path, timeout=600, check_same_thread=False)
            marks = [self._one(f"PRAGMA {name}") for name in ("application_id", "user_version")]
            if create and not self._one("SELECT count(*) FROM sqlite_master"):
                self._database.executescript(_SCHEMA)
            elif marks != [_APPLICATION, FORMAT]:
                raise InputError(f"{path}: these are not scores of this version's squad-teach.")

    def close(self) -> None:
        self._database.close()

    def __contains__(self, example: Example) -> bool:
        return bool(self._one("SELECT count(*) FROM windows WHERE key = ?", key_of(example)))

    def setting(self, name: str) -> object:
        return self._one("SELECT max(value) FROM settings WHERE name = ?", name)

    def settle(self, name: str, value: object) -> object:
        """The value that was given first."""
        with self._errors(), self._database:
            self._database.execute("INSERT OR IGNORE INTO settings VALUES (?, ?)", (name, value))
        return self.setting(name)

    def add(self, windows: Iterable[tuple[Example, Scores]]) -> None:
        """All of them, or after a kill none."""
        rows = [
            (
                key_of(example),
                scores.no_answer,
                scores.offsets.astype("<i4").tobytes(),
                scores.scores.astype("<f2").tobytes(),
                "\n".join(scores.question),
                scores.states.astype(np.int8).tobytes(),
            )
            for example, scores in windows
        ]
        with self._errors(), self._database:
            self._database.executemany("DELETE FROM windows WHERE key = ?", (r[:1] for r in rows))
            self._database.executemany("INSERT INTO windows VALUES (?, ?, ?, ?, ?, ?)", rows)

    def of(self, example: Example) -> list[Scores]:
        with self._errors():
            query = "SELECT * FROM windows WHERE key = ?"
            rows = self._database.execute(query, (key_of(example),)).fetchall()
        return [
            Scores(
                no_answer,
                np.frombuffer(offsets, "<i4").reshape(-1, 2),
                np.frombuffer(scores, "<f2").reshape(-1, 2).astype(np.float32),
                question.split("\n"),
                np.frombuffer(states, np.int8).reshape(-1, *STATE_SHAPE),
            )
            for _, no_answer, offsets, scores, question, states in rows
        ]

    def _one(self, query: str, *values: object) -> object:
        with self._errors():
            return self._database.execute(query, values).fetchall()[0][0]

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"{self._path}: the teacher's scores cannot be used: {error}."
            ) from None
