"""The full-text index of some paths: a cache, in SQLite, that follows their files."""

import hashlib
import json
import logging
import os
import re
import sqlite3
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from qanet_reader.documents.document import Document, Mark
from qanet_reader.documents.formats import BinaryFileError, read_document
from qanet_reader.documents.passages import passages
from qanet_reader.documents.walking import File, walk
from qanet_reader.errors import InputError
from qanet_reader.files.writing import cache_directory
from qanet_reader.text.cleaning import Cleaned

logger = logging.getLogger(__name__)

_VERSION = 1  # Changes with the tables, and with the way that files become passages.
_SCHEMA = """
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS files (key BLOB PRIMARY KEY, stamp TEXT, fault TEXT, cause TEXT);
    CREATE TABLE IF NOT EXISTS passages (id INTEGER PRIMARY KEY, file BLOB, content TEXT);
    CREATE INDEX IF NOT EXISTS by_file ON passages (file);
    CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(
        title, text, content = '', tokenize = 'porter unicode61 remove_diacritics 2');
    CREATE TABLE IF NOT EXISTS total (passages INTEGER);
    INSERT INTO total SELECT 0 WHERE NOT EXISTS (SELECT * FROM total);
    PRAGMA user_version = 1;
    COMMIT;
"""
_SECONDS_PER_COMMIT = 1.0
_PATIENCE = 600  # Seconds to wait for another process's commit.

Read = tuple[File, str | None, str | None, list[Document]]


class Index:
    """One connection, for one thread at a time."""

    def __init__(self, roots: Sequence[str]) -> None:
        self._roots = roots
        names = json.dumps([_VERSION, *map(os.path.realpath, roots)])
        self.path = (
            cache_directory() / "indexes" / f"{hashlib.sha256(names.encode()).hexdigest()[:24]}.db"
        )
        self._database: sqlite3.Connection | None = None
        self._reported: set[str] = set()

    @property
    def database(self) -> sqlite3.Connection:
        if self._database is None:
            try:
                self.path.parent.mkdir(0o700, parents=True, exist_ok=True)  # It holds their text.
                self._database = _connected(self.path)
            except (OSError, sqlite3.OperationalError) as error:
                logger.warning(
                    "The index is not kept (%s). Set QANET_CACHE to another folder.", error
                )
                self._database = _connected("")
        return self._database

    def close(self) -> None:
        if self._database:
            self._database.close()
        self._database = None

    def discard(self) -> None:
        self.close()
        for end in ("", "-wal", "-shm"):
            Path(f"{self.path}{end}").unlink(missing_ok=True)

    def refresh(self, progress: bool = False) -> dict[str, int]:
        """Read what has changed, and count what was skipped. A kill loses a second's work."""
        skipped = Counter[str]()
        stored = dict(self.database.execute("SELECT key, stamp FROM files"))
        changed = [f for f in walk(self._roots, skipped) if stored.pop(f.key, None) != f.stamp]
        self._store([], gone=list(stored))
        done, since = [], time.monotonic()
        for file in _counted(changed) if progress and changed else changed:
            if not self._is_current(file):  # Another process may have got there.
                done.append(_read(file))
            if time.monotonic() - since > _SECONDS_PER_COMMIT / 2:
                self._store(done)
                done, since = [], time.monotonic()
        self._store(done)
        for fault, cause in self.database.execute(
            "SELECT fault, cause FROM files WHERE fault > ''"
        ):
            skipped[fault] += 1
            if fault == "unreadable" and cause not in self._reported:
                self._reported.add(cause)
                logger.info("Skipped %s", json.loads(cause))
        return dict(+skipped)

    def passage(self, row: int) -> Document:
        query = "SELECT file, content FROM passages WHERE id = ?"
        key, content = self.database.execute(query, (row,)).fetchone()
        number, below = os.fsdecode(key).split("/", 1)
        root = self._roots[int(number)]
        return _loaded(os.path.join(root, below) if below else root, content)

    def searched_words(self, passage: Document) -> tuple[str, str]:
        """Its file's name with its headings, and its text."""
        root = next(root for root in self._roots if passage.name.startswith(root))
        return _words(passage, passage.name[len(root) :])

    def _is_current(self, file: File) -> bool:
        query = "SELECT count(*) FROM files WHERE key = ? AND stamp = ?"
        return bool(self.database.execute(query, (file.key, file.stamp)).fetchone()[0])

    def _store(self, files: list[Read], gone: Sequence[bytes] = ()) -> None:
        if not files and not gone:
            return
        with self.database as database:
            database.execute("BEGIN IMMEDIATE")
            change = -sum(map(self._remove, [*gone, *(file.key for file, *_ in files)]))
            for file, fault, cause, stretches in files:
                database.execute(
                    "INSERT INTO files VALUES (?, ?, ?, ?)", (file.key, file.stamp, fault, cause)
                )
                for passage in stretches:
                    row = database.execute(
                        "INSERT INTO passages VALUES (NULL, ?, ?)",
                        (file.key, json.dumps(passage[1:])),
                    ).lastrowid
                    database.execute(
                        "INSERT INTO words (rowid, title, text) VALUES (?, ?, ?)",
                        (row, *_words(passage, _below(file.key))),
                    )
                change += len(stretches)
            database.execute("UPDATE total SET passages = passages + ?", (change,))

    def _remove(self, key: bytes) -> int:
        execute = self.database.execute
        rows = execute("SELECT id, content FROM passages WHERE file = ?", (key,)).fetchall()
        for row, content in rows:  # An index without content must be told the words again.
            execute(
                "INSERT INTO words (words, rowid, title, text) VALUES ('delete', ?, ?, ?)",
                (row, *_words(_loaded("", content), _below(key))),
            )
        execute("DELETE FROM passages WHERE file = ?", (key,))
        execute("DELETE FROM files WHERE key = ?", (key,))
        return len(rows)


def _connected(path: Path | str) -> sqlite3.Connection:
    database = sqlite3.connect(path, _PATIENCE, isolation_level=None, check_same_thread=False)
    try:
        if not database.execute("PRAGMA user_version").fetchone()[0]:
            database.executescript(_SCHEMA)
        with suppress(sqlite3.OperationalError):  # It does not wait for another process.
            database.execute("PRAGMA journal_mode = WAL")
        database.execute("PRAGMA synchronous = NORMAL")
    except sqlite3.DatabaseError:
        database.close()
        raise
    return database


def _counted(files: list[File]) -> Iterator[File]:
    from tqdm import tqdm

    yield from tqdm(files, "Indexing", unit="file", delay=1, mininterval=0.5, leave=False)


def _read(file: File) -> Read:
    try:
        return file, None, None, list(passages(read_document(Path(file.path), file.path)))
    except InputError as error:
        fault = "binary" if isinstance(error, BinaryFileError) else "unreadable"
        return file, fault, json.dumps(str(error)), []


def _loaded(name: str, content: str) -> Document:
    text, unit, marks, headings = json.loads(content)
    return Document(name, text, unit, [Mark(*mark) for mark in marks], headings)


def _below(key: bytes) -> str:
    return os.fsdecode(key).split("/", 1)[1]


def _words(passage: Document, name: str) -> tuple[str, str]:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|_|\.\w{1,8}(\.gz)?$", " ", name)
    title = " ".join([name, *(heading for _, _, heading in passage.headings)])
    both = (title, Cleaned(passage.text, lambda _: False).text)
    return tuple(text.encode(errors="replace").decode() for text in both)  # type: ignore[return-value]
