"""The full-text index of some paths: a cache, in SQLite, that follows their files."""

import hashlib
import json
import logging
import os
import re
import sqlite3
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from qanet_reader.documents.copies import wording
from qanet_reader.documents.document import Document, Mark
from qanet_reader.documents.exclusions import Omission
from qanet_reader.documents.index_files import IndexFile, index_files
from qanet_reader.documents.intake import Intake, take_in
from qanet_reader.documents.passages import passages
from qanet_reader.documents.terms import terms
from qanet_reader.documents.walking import File, Scope, Skipped, matches, walk
from qanet_reader.threads import stop_if_cancelled

logger = logging.getLogger(__name__)

# `wording` is a digest that copies share, and `meaning` one of all that a passage's vectors are
# made from. `version` changes with the passages and the vectors.
_SCHEMA = """
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS files (key BLOB PRIMARY KEY, stamp TEXT, omission BLOB);
    CREATE TABLE IF NOT EXISTS passages (
        id INTEGER PRIMARY KEY, file BLOB, wording BLOB, meaning BLOB, content BLOB);
    CREATE INDEX IF NOT EXISTS by_file ON passages (file);
    CREATE INDEX IF NOT EXISTS by_wording ON passages (wording);
    CREATE INDEX IF NOT EXISTS by_meaning ON passages (meaning);
    CREATE TABLE IF NOT EXISTS vectors (meaning BLOB PRIMARY KEY, parts BLOB);
    CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(
        title, text, content = '', tokenize = 'ascii');
    CREATE VIRTUAL TABLE IF NOT EXISTS vocabulary USING fts5vocab(words, 'row');
    CREATE TABLE IF NOT EXISTS total (passages INTEGER, has_traces INTEGER, version BLOB);
    INSERT INTO total SELECT 0, 0, randomblob(8) WHERE NOT EXISTS (SELECT * FROM total);
    PRAGMA user_version = 1;
    COMMIT;
"""
_SECONDS_PER_COMMIT = 1.0
_PATIENCE = 600  # Seconds to wait for another process's commit.


class Index:
    """One connection, for one thread at a time. `names` are the scope's roots as they are shown."""

    def __init__(self, names: Sequence[str], scope: Scope, *, is_kept: bool = True) -> None:
        self._names, self._scope, self.is_kept = names, scope, is_kept
        self.file = IndexFile.of(scope)
        self._database: sqlite3.Connection | None = None

    @property
    def database(self) -> sqlite3.Connection:
        if self._database is None and not self.is_kept:
            self._database = _connected(":memory:")
        if self._database is None:
            try:
                list(index_files())  # Which deletes those that are of no more use.
                self.file.create(self._scope)
                self._database = _connected(self.file.path)
            except (OSError, sqlite3.OperationalError) as error:
                logger.warning(
                    "The index is not kept (%s). Set QANET_CACHE to another folder.", error
                )
                self._database = _connected("")
        return self._database

    @contextmanager
    def view(self) -> Iterator[None]:
        """One state of the index, whatever another process writes."""
        with self.database as database:
            database.execute("BEGIN")
            yield

    def close(self) -> None:
        if self._database:
            self._database.close()
        self._database = None

    def discard(self) -> None:
        self.close()
        self.file.delete()

    def refresh(self, progress: bool = False) -> Skipped:
        """Read what has changed, and say what was skipped. A kill loses a second's work."""
        for name, root in zip(self._names, self._scope.roots, strict=True):
            if not os.path.exists(root):
                self.discard()
                raise FileNotFoundError(f"{name}: this file or folder is gone.")
        skipped: Skipped = {}
        stored = dict(self.database.execute("SELECT key, stamp FROM files"))
        changed = [f for f in walk(self._scope, skipped) if stored.pop(f.key, None) != f.stamp]
        self._store([], gone=list(stored))
        done, since = [], time.monotonic()
        for file in _counted(changed) if progress and changed else changed:
            if not self._is_current(file):  # Another process may have got there.
                done.append(take_in(file, self._scope.ignore))
            if time.monotonic() - since > _SECONDS_PER_COMMIT / 2:
                self._store(done)
                done, since = [], time.monotonic()
                stop_if_cancelled()
        self._store(done)
        self._wipe_traces()
        rows = self.database.execute("SELECT key, omission FROM files WHERE omission NOT NULL")
        return skipped | {key: Omission(*_unsealed(omission)) for key, omission in rows}

    def add(self, documents: Sequence[Document]) -> None:
        """In place of `refresh`, for streams, which can be read only once: one for each name."""
        files = (File(f"{number}/".encode(), "", "", True) for number in range(len(documents)))
        self._store([Intake(f, list(passages(d))) for f, d in zip(files, documents, strict=True)])

    def name(self, key: bytes) -> str:
        root, below = self._names[int(key.split(b"/")[0])], _below(key)
        return os.path.join(root, below) if below else root

    def passage(self, row: int) -> Document:
        query = "SELECT file, content FROM passages WHERE id = ?"
        key, content = self.database.execute(query, (row,)).fetchone()
        return _loaded(self.name(key), content)

    def title(self, row: int, passage: Document) -> str:
        """Its file's name below the folder, and its headings."""
        (key,) = self.database.execute("SELECT file FROM passages WHERE id = ?", (row,)).fetchone()
        return _title(passage, _below(key))

    def rows_of(self, key: bytes) -> list[int]:
        """A file's passages, in order."""
        query = "SELECT id FROM passages WHERE file = ? ORDER BY id"
        return [row for (row,) in self.database.execute(query, (key,))]

    def files_under(self, under: str) -> list[bytes]:
        """Those at or below a path, as it is shown or from a named folder down, or a glob's."""
        keys = [key for (key,) in self.database.execute("SELECT key FROM files")]
        path = os.path.normpath(under)

        def spellings(key: bytes) -> Iterator[str]:
            root = self._scope.roots[int(key.split(b"/")[0])]
            yield from (os.path.normpath(self.name(key)), os.path.join(root, _below(key)))
            yield _below(key) or os.path.basename(root)

        def is_below(name: str) -> bool:
            return path == "." or f"{name}{os.sep}".startswith(os.path.join(path, ""))

        below = [key for key in keys if any(map(is_below, spellings(key)))]
        return below or [key for key in keys if matches(os.path.normpath(self.name(key)), [under])]

    def _wipe_traces(self) -> None:
        """Deleted text leaves its vectors, its terms in FTS5's segments, and pages in the log."""
        execute = self.database.execute
        if execute("SELECT has_traces FROM total").fetchone()[0]:
            execute("DELETE FROM vectors WHERE meaning NOT IN (SELECT meaning FROM passages)")
            execute("INSERT INTO words (words) VALUES ('optimize')")
            if not execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                execute("UPDATE total SET has_traces = 0")

    def _is_current(self, file: File) -> bool:
        query = "SELECT count(*) FROM files WHERE key = ? AND stamp = ?"
        return bool(self.database.execute(query, (file.key, file.stamp)).fetchone()[0])

    def _store(self, files: list[Intake], gone: Sequence[bytes] = ()) -> None:
        if not files and not gone:
            return
        with self.database as database:
            database.execute("BEGIN IMMEDIATE")
            change = -sum(map(self._remove, [*gone, *(file.key for file, *_ in files)]))
            if change or gone:
                database.execute("UPDATE total SET has_traces = 1")
            for file, stretches, omission in files:
                database.execute(
                    "INSERT INTO files VALUES (?, ?, ?)",
                    (file.key, file.stamp, omission and _sealed(omission)),
                )
                for passage in stretches:
                    words, title = wording(passage.text), _title(passage, _below(file.key))
                    row = database.execute(
                        "INSERT INTO passages VALUES (NULL, ?, ?, ?, ?)",
                        (
                            file.key,
                            _digest(words),
                            _digest(title + passage.text),
                            _sealed(passage[1:]),
                        ),
                    ).lastrowid
                    database.execute(
                        "INSERT INTO words (rowid, title, text) VALUES (?, ?, ?)",
                        (row, *_words(passage, title)),
                    )
                change += len(stretches)
            database.execute(
                "UPDATE total SET passages = passages + ?, version = randomblob(8)", (change,)
            )

    def _remove(self, key: bytes) -> int:
        execute = self.database.execute
        rows = execute("SELECT id, content FROM passages WHERE file = ?", (key,)).fetchall()
        for row, content in rows:  # An index without content must be told the words again.
            passage = _loaded("", content)
            execute(
                "INSERT INTO words (words, rowid, title, text) VALUES ('delete', ?, ?, ?)",
                (row, *_words(passage, _title(passage, _below(key)))),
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
        database.execute("PRAGMA secure_delete = ON")
    except sqlite3.DatabaseError:
        database.close()
        raise
    return database


def _counted(files: list[File]) -> Iterator[File]:
    from tqdm import tqdm

    yield from tqdm(files, "Indexing", unit="file", delay=1, mininterval=0.5, leave=False)


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()[:12]


def _sealed(value: object) -> bytes:
    """With a checksum, since SQLite has none."""
    content = json.dumps(value).encode()
    return zlib.crc32(content).to_bytes(4) + content


def _unsealed(stored: bytes) -> Any:
    if zlib.crc32(stored[4:]).to_bytes(4) != stored[:4]:
        raise ValueError("A row of the index does not match its checksum.")
    return json.loads(stored[4:])


def _loaded(name: str, content: bytes) -> Document:
    text, unit, marks, *rest = _unsealed(content)
    return Document(name, text, unit, [Mark(*mark) for mark in marks], *rest)


def _below(key: bytes) -> str:
    return os.fsdecode(key).split("/", 1)[1]


def _title(passage: Document, name: str) -> str:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|_|\.\w{1,8}(\.gz)?$", " ", name)
    titles = [" ".join(name.split()), *(heading for _, _, heading in passage.headings)]
    return " > ".join(filter(None, titles))


def _words(passage: Document, title: str) -> tuple[str, str]:
    return " ".join(terms(title)), " ".join(terms(passage.text))
