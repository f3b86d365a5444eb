"""An index and its vectors, for several threads, and built again when they are damaged."""

import math
import re
import sqlite3
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from functools import partial
from typing import NamedTuple, TypeVar

from qanet_reader.documents.document import Document
from qanet_reader.documents.index import Index
from qanet_reader.documents.search import Hit, Search
from qanet_reader.documents.spelling import near_spellings, respelt
from qanet_reader.documents.vectors import Vectors, embedded
from qanet_reader.errors import InputError

T = TypeVar("T")
# SQLite's errors that are the machine's. Any other in using an index means that it is damaged.
_NOT_DAMAGE = re.compile("SQLITE_(BUSY|LOCKED|FULL|IOERR|CANTOPEN|NOMEM|PERM)")
_QUESTION_END = 1500  # Characters. The reader too reads only the end of a long question.
_PER_THREAD = 12  # Passages between two commits, which is about a third of a second.


class Found(NamedTuple):
    hits: list[Hit]
    spellings: dict[str, str]
    by_words_alone: float  # The share of the passages that have no vectors yet.


class Shelf:
    def __init__(self, index: Index, threads: int) -> None:
        self.index, self._vectors, self._threads = index, Vectors(index), threads
        self._lock = threading.Lock()

    def alone(self, work: Callable[[], T]) -> T:
        """Run what uses the index. If that is damaged, run it again on a new one."""
        with self._lock:
            try:
                try:
                    return work()
                except (InputError, OSError, CancelledError):
                    raise
                except Exception as error:  # Damaged bytes can come back as values of any kind.
                    is_machines = _NOT_DAMAGE.match(getattr(error, "sqlite_errorname", ""))
                    if is_machines or not self.index.is_kept:
                        raise
                    self.index.discard()
                    self.index.refresh()
                    return work()
            except sqlite3.DatabaseError as error:
                raise OSError(
                    f"{self.index.file.path}: the index cannot be used: {error}."
                ) from None

    def make_vectors(self, seconds: float = math.inf, *, progress: bool = False) -> None:
        """Those that are missing. The index is free for questions nearly all of that time."""
        deadline, step = time.monotonic() + seconds, _PER_THREAD * self._threads
        total, rows = self.alone(self._vectors.missing) if seconds > 0 else (0, [])
        if total < 2 or not rows:
            return
        from tqdm import tqdm  # It takes long to import.

        look = {"unit": "passage", "delay": 1, "leave": False, "disable": not progress}
        with tqdm(desc="Making vectors", total=total, initial=total - len(rows), **look) as bar:
            for batch in (rows[at : at + step] for at in range(0, len(rows), step)):
                if time.monotonic() > deadline:
                    return
                made = embedded(self.alone(partial(self._vectors.jobs, batch)), self._threads)
                self.alone(partial(self._vectors.store, made))
                bar.update(len(batch))

    def search(self, question: str, count: int, under: str | None) -> Found:
        return self.alone(lambda: self._search(question[-_QUESTION_END:], count, under))

    def passages_of(self, file: str) -> list[Document]:
        """`file` is a name that a result gave, so nothing outside the index can be had."""

        def passages() -> list[Document]:
            with self.index.view():
                keys = [key for key in self.index.files_under(".") if self.index.name(key) == file]
                return [self.index.passage(row) for key in keys for row in self.index.rows_of(key)]

        return self.alone(passages)

    def _search(
        self, question: str, count: int, under: str | None, is_ready: bool = False
    ) -> Found:
        with self.index.view():
            rows, spellings = self._rows_under(under), near_spellings(self.index, question)
            asked = respelt(question, spellings, names=True)
            search = Search(self.index, self._vectors, asked, count, rows)
            if is_ready or not (jobs := search.lacking_vectors()):
                return Found(search.best(), spellings, search.share_without_vectors)
        self._vectors.store(embedded(jobs, self._threads))
        return self._search(question, count, under, is_ready=True)

    def _rows_under(self, under: str | None) -> set[int] | None:
        if under is None:
            return None
        if not (keys := self.index.files_under(under)):
            raise InputError(
                f'no document is under "{under}". Give a path in the folder, or a glob.'
            )
        return {row for key in keys for row in self.index.rows_of(key)}
