"""Asks questions of files and folders: a search chooses passages, and the pipeline reads them."""

import math
import os
import re
import sqlite3
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from typing import Any, TypeVar

from qanet_reader.api import BaseReader
from qanet_reader.decoding.predictions import Candidate, Prediction
from qanet_reader.documents.document import Document
from qanet_reader.documents.index import Index
from qanet_reader.documents.passages import heading_of
from qanet_reader.documents.places import placed, shown
from qanet_reader.documents.reading import read_document
from qanet_reader.documents.search import Hit, search
from qanet_reader.documents.walking import Scope, Skipped
from qanet_reader.errors import InputError
from qanet_reader.files.streams import STANDARD_INPUT, existing_path, name_of
from qanet_reader.text.examples import Example
from qanet_reader.text.requests import MAX_TOP_K, parse_request

T = TypeVar("T")
MAX_PASSAGES = 100  # That `search` gives.
# SQLite's errors that are the machine's. Any other in using an index means that it is damaged.
_NOT_DAMAGE = re.compile("SQLITE_(BUSY|LOCKED|FULL|IOERR|CANTOPEN|NOMEM|PERM)")
_PASSAGES_READ = 20
# A reader without a verifier is misled by passages that fit badly, so it gets only those whose
# log-odds are within this of the best one's.
_MARGIN = 2.0
# A passage is shown if it has this relevance, or this share of the question's terms. Where a
# verifier finds none relevant, none is shown.
_LEAST_RELEVANCE, _LEAST_SHARE = -9.0, 0.2


class Folder:
    """The documents under some paths. Several threads may share one.

    Besides documents it reads what matches a glob of `include`, and it leaves out what matches one
    of `exclude`. With `ignore`, it also leaves out what `.gitignore` does, dependencies, backups
    and credentials. A file that is named is always read, and whole.
    """

    def __init__(
        self,
        reader: BaseReader,
        *paths: str | os.PathLike,
        include: str | Sequence[str] = (),
        exclude: str | Sequence[str] = (),
        ignore: bool = True,
    ) -> None:
        self._reader, self._lock = reader, threading.Lock()
        with reader.errors():
            if not paths:
                raise InputError("Name at least one file or folder.")
            names = [
                n if os.path.exists(n) else str(existing_path(n)) for n in map(os.fsdecode, paths)
            ]
            scope = Scope([*map(os.path.abspath, names)], _globs(exclude), ignore, _globs(include))
            self._has_folders = any(map(os.path.isdir, names))
            self._has_streams = any(
                n == STANDARD_INPUT or not (os.path.isdir(n) or os.path.isfile(n)) for n in names
            )
            if self._has_streams and self._has_folders:
                raise InputError(
                    "Standard input or a pipe cannot be searched together with a folder."
                )
            is_kept = not self._has_streams and any(map(_is_slow_to_read, names))
            self.index = Index(names, scope, is_kept=is_kept)
            if self._has_streams:
                self.index.add([_read_stream(name) for name in names])

    def refresh(self, *, progress: bool = False) -> dict[str, int]:
        """Bring the index up to date, as each question does, and count the skipped files."""
        return self.left_out(progress=progress)["skipped"]

    def left_out(self, *, progress: bool = False) -> dict[str, Any]:
        """`skipped` and `skipped_files`, as an answer has them."""
        return self._listed(self._with_index(lambda: self._refreshed(progress)))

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
            skipped, hits, prediction = self._read(example, _PASSAGES_READ, progress)
        passages = [hit.passage for hit in hits]
        candidates = _without_repeats(prediction.candidates, passages, distinct)[:top_k]
        shown_passages = {"passages": _shown_passages(prediction, hits)[:3]}
        result = placed(replace(prediction, candidates=candidates), passages)
        return result | shown_passages | self._listed(skipped)

    def search(
        self, question: str, *, top_k: int = 3, progress: bool = False
    ) -> list[dict[str, Any]]:
        """The passages that bear on the question, from the best down."""
        with self._reader.errors():
            example = parse_request({"question": question, "context": "", "top_k": top_k})
            if top_k > MAX_PASSAGES:
                raise InputError(
                    f'"top_k" must be at most {MAX_PASSAGES} for a search, not {top_k}.'
                )
            _, hits, prediction = self._read(example, max(2 * top_k, _PASSAGES_READ), progress)
        return _shown_passages(prediction, hits)[:top_k]

    def read(self, question: str) -> tuple[list[Hit], Prediction]:
        """What the search found, and what the pipeline makes of those passages."""
        return self._read(Example(None, question, ()), _PASSAGES_READ, False)[1:]

    def _read(
        self, example: Example, count: int, progress: bool
    ) -> tuple[Skipped, list[Hit], Prediction]:
        skipped, hits = self._with_index(
            lambda: (
                self._refreshed(progress),
                search(self.index, example.question, count, or_any=not self._has_folders),
            )
        )
        pipeline = self._reader.pipeline
        if not pipeline.verification:
            hits = [hit for hit in hits if hit.log_odds > hits[0].log_odds - _MARGIN]
        example = replace(
            example,
            contexts=tuple(hit.passage.text for hit in hits),
            headings=tuple(_heading(hit.passage) for hit in hits),
            priors=tuple(hit.log_odds for hit in hits),
            top_k=min(2 * example.top_k, MAX_TOP_K),  # Some will be repeats.
        )
        return skipped, hits, pipeline.answer([example])[0]

    def _listed(self, skipped: Skipped) -> dict[str, Any]:
        return {
            "skipped": dict(Counter(kind for kind, _ in skipped.values())),
            "skipped_files": [
                {"file": self.index.name(key), "cause": cause}
                for key, (_, cause) in sorted(skipped.items())
            ],
        }

    def _refreshed(self, progress: bool) -> Skipped:
        skipped = {} if self._has_streams else self.index.refresh(progress)
        for key, (_, cause) in skipped.items() if not self._has_folders else ():
            raise self._reader.error_type(f"{self.index.name(key)}: {cause}")
        return skipped

    def _with_index(self, work: Callable[[], T]) -> T:
        with self._lock:
            try:
                try:
                    return work()
                except (InputError, OSError, CancelledError):
                    raise
                except Exception as error:  # Damaged bytes can come back as values of any kind.
                    if _NOT_DAMAGE.match(getattr(error, "sqlite_errorname", "")):
                        raise
                    self.index.discard()
                    return work()
            except sqlite3.DatabaseError as error:
                raise OSError(
                    f"{self.index.file.path}: the index cannot be used: {error}."
                ) from None


def _globs(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def _is_slow_to_read(path: str) -> bool:
    """Only for these is an index kept, since it holds a copy of their text."""
    return os.path.isdir(path) or ".pdf" in path.lower() or os.path.getsize(path) > 100_000


def _read_stream(name: str) -> Document:
    if not (document := read_document(name, name_of(name))).text.strip():
        raise InputError(
            f"{name_of(name)}: it is empty. Name a file or a folder, or pipe a text in."
        )
    return document


def _heading(passage: Document) -> str:
    titles = [text for _, _, text in passage.headings]
    if titles and titles[0].isupper():  # A manual page's sections do not name its subject.
        titles.insert(0, re.sub(r"\..*", "", os.path.basename(passage.name)))
    return heading_of(titles)


def _shown_passages(prediction: Prediction, hits: list[Hit]) -> list[dict[str, Any]]:
    """The one with the answer comes first, and takes the best one's score."""
    total = sum(math.exp(excerpt.log_weight) for excerpt in prediction.excerpts)
    chosen: dict[int, tuple[int, int, float]] = {}
    if prediction.context_index is not None:
        best = math.exp(prediction.excerpts[0].log_weight) / total
        chosen[prediction.context_index] = (prediction.start or 0, prediction.end or 0, best)
    relevances = [excerpt.features.get("relevance") for excerpt in prediction.excerpts]
    if not chosen and all(value and value < _LEAST_RELEVANCE for value in relevances):
        return []
    for excerpt, relevance in zip(prediction.excerpts, relevances, strict=True):
        index, start, end, log_weight, _ = excerpt
        if (relevance and relevance >= _LEAST_RELEVANCE) or hits[index].fit.share >= _LEAST_SHARE:
            chosen.setdefault(index, (start, end, math.exp(log_weight) / total))
    return [shown(hits[index].passage, *span) for index, span in chosen.items()]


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
