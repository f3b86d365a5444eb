"""Asks questions of folders: it searches first, and then reads."""

import os
import sqlite3
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from qanet_reader.api import BaseReader
from qanet_reader.decoding.answers import Candidate, Prediction
from qanet_reader.documents import ranking
from qanet_reader.documents.document import Document
from qanet_reader.documents.index import Index
from qanet_reader.documents.places import placed
from qanet_reader.documents.search import search
from qanet_reader.errors import InputError
from qanet_reader.files.streams import found

T = TypeVar("T")
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Folder:
    """The documents under some paths. Several threads may share one."""

    def __init__(self, reader: BaseReader, *paths: str | os.PathLike) -> None:
        if not paths:
            raise reader._error("Name at least one file or folder.")
        self._reader, self._lock = reader, threading.Lock()
        try:
            names = [os.fsdecode(path) for path in paths]
            self._index = Index([n if os.path.exists(n) else str(found(n)) for n in names])
        except InputError as error:
            raise reader._error(str(error)) from None

    def refresh(self, *, progress: bool = False) -> dict[str, int]:
        """Bring the index up to date, as each question does, and count the skipped files."""
        return self._with_index(lambda: self._index.refresh(progress))

    def answer(
        self,
        question: str,
        *,
        top_k: int = 1,
        always_answer: bool | None = None,
        distinct: bool = True,
        progress: bool = False,
    ) -> dict[str, Any]:
        """What `qanet answer --json` prints."""
        options = {"top_k": top_k, "always_answer": always_answer, "distinct": distinct}
        example = self._reader._example(question, "", options)
        skipped, hits = self._with_index(
            lambda: (self._index.refresh(progress), search(self._index, question))
        )
        hits = [hits[at] for at in ranking.worth_reading([fit for _, fit in hits])]
        passages = [passage for passage, _ in hits]
        asked = [replace(example, contexts=(passage.text,)) for passage in passages]
        readings = self._reader._answer_all(asked, ranking.PASSAGES_READ, False)
        none, ranked = ranking.combined([fit for _, fit in hits], readings)
        candidates = _without_repeats(ranked, passages, distinct, example.top_k)
        truncated = any(reading.question_truncated for reading in readings)
        result = Prediction("", None, None, none, none, candidates, None, None, truncated)
        if candidates and none <= self._reader._threshold(example.always_answer):
            result = replace(result, **vars(candidates[0]))
        return placed(result, passages, self._reader) | {"skipped": skipped}

    def _with_index(self, work: Callable[[], T]) -> T:
        with self._lock:
            try:
                try:
                    return work()
                except sqlite3.DatabaseError as error:
                    if error.sqlite_errorcode & 0xFF not in _DAMAGED:
                        raise
                    self._index.discard()
                    return work()
            except sqlite3.DatabaseError as error:
                raise OSError(f"{self._index.path}: the index cannot be used: {error}.") from None


def _without_repeats(
    ranked: list[Candidate], passages: list[Document], distinct: bool, count: int
) -> tuple[Candidate, ...]:
    """Neighbouring passages overlap, so two of them may give one span."""
    kept: dict[tuple[str, int, int], Candidate] = {}
    for span in ranked:
        passage = passages[span.context_index]
        start, end = (passage.mark_at(at).source for at in (span.start, span.end - 1))
        if not distinct or not any(
            n == passage.name and a <= end and start <= b for n, a, b in kept
        ):
            kept.setdefault((passage.name, start, end), span)
        if len(kept) == count:
            break
    return tuple(kept.values())
