"""Asks questions of folders: a search chooses the passages, and the pipeline reads them."""

import os
import sqlite3
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from qanet_reader.api import BaseReader
from qanet_reader.decoding.predictions import Candidate
from qanet_reader.documents.document import Document
from qanet_reader.documents.index import Index
from qanet_reader.documents.places import placed
from qanet_reader.documents.search import search
from qanet_reader.errors import InputError
from qanet_reader.files.streams import existing_path
from qanet_reader.text.requests import parse_request

T = TypeVar("T")
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_PASSAGES_READ = 6
_MARGIN = 3.0  # A passage whose log-odds are further behind the best one's is not read.


class Folder:
    """The documents under some paths. Several threads may share one."""

    def __init__(self, reader: BaseReader, *paths: str | os.PathLike) -> None:
        self._reader, self._lock = reader, threading.Lock()
        with reader.errors():
            if not paths:
                raise InputError("Name at least one file or folder.")
            names = [os.fsdecode(path) for path in paths]
            self.index = Index([n if os.path.exists(n) else str(existing_path(n)) for n in names])

    def refresh(self, *, progress: bool = False) -> dict[str, int]:
        """Bring the index up to date, as each question does, and count the skipped files."""
        return self._with_index(lambda: self.index.refresh(progress))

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
        with self._reader.errors():
            example = parse_request({"question": question, "context": "", **options})
        skipped, hits = self._with_index(
            lambda: (self.index.refresh(progress), search(self.index, question))
        )
        hits = [hit for hit in hits[:_PASSAGES_READ] if hit.log_odds > hits[0].log_odds - _MARGIN]
        passages = [hit.passage for hit in hits]
        example = replace(
            example,
            contexts=tuple(passage.text for passage in passages),
            priors=tuple(hit.log_odds for hit in hits),
            top_k=2 * top_k,
        )
        (prediction,) = self._reader.pipeline.answer([example])
        candidates = _without_repeats(prediction.candidates, passages, distinct)[:top_k]
        return placed(replace(prediction, candidates=candidates), passages) | {"skipped": skipped}

    def _with_index(self, work: Callable[[], T]) -> T:
        with self._lock:
            try:
                try:
                    return work()
                except sqlite3.DatabaseError as error:
                    if error.sqlite_errorcode & 0xFF not in _DAMAGED:
                        raise
                    self.index.discard()
                    return work()
            except sqlite3.DatabaseError as error:
                raise OSError(f"{self.index.path}: the index cannot be used: {error}.") from None


def _without_repeats(
    ranked: tuple[Candidate, ...], passages: list[Document], distinct: bool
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
    return tuple(kept.values())
