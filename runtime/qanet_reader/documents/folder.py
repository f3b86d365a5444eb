"""Asks questions of files and folders: a search chooses passages, and the pipeline reads them."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from qanet_reader.api import BaseReader
from qanet_reader.decoding.predictions import Prediction
from qanet_reader.documents import results
from qanet_reader.documents.document import Document
from qanet_reader.documents.exclusions import PARTLY_READ
from qanet_reader.documents.index import Index
from qanet_reader.documents.overlaps import joining_overlaps
from qanet_reader.documents.passages import heading_of
from qanet_reader.documents.reading import read_document
from qanet_reader.documents.search import Hit
from qanet_reader.documents.shelf import Shelf
from qanet_reader.documents.spelling import respelt
from qanet_reader.documents.walking import Scope
from qanet_reader.errors import InputError
from qanet_reader.files.streams import STANDARD_INPUT, existing_path, name_of
from qanet_reader.text.examples import Example
from qanet_reader.text.requests import MAX_TOP_K, parse_request
from qanet_reader.threads import cores

MAX_PASSAGES, MAX_NEIGHBOURS = 100, 10  # That `search` gives, and `read` on each side.
_PASSAGES_READ = 14
_VECTOR_SECONDS = 3.0
# A reader without a verifier is misled by passages that fit badly, so it gets only those whose
# log-odds are within this of the best one's.
_MARGIN = 2.0


class Folder:
    """The documents under some paths. Several threads may share one.

    Besides documents it reads what matches a glob of `include`, and it leaves out what matches one
    of `exclude`. With `ignore`, it also leaves out what `.gitignore` does, dependencies, backups
    and credentials. A file that is named is always read, and whole.

    While vectors are missing, each question spends up to `vector_seconds` on making more.
    """

    def __init__(
        self,
        reader: BaseReader,
        *paths: str | os.PathLike,
        include: str | Sequence[str] = (),
        exclude: str | Sequence[str] = (),
        ignore: bool = True,
    ) -> None:
        self._reader = reader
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
        self.shelf = Shelf(self.index, reader.threads or cores())
        self.vector_seconds = _VECTOR_SECONDS

    def refresh(self, *, progress: bool = False) -> dict[str, int]:
        """Bring the index up to date, make all of its vectors, and count the skipped files."""
        skipped = self.left_out(progress=progress)["skipped"]
        self.shelf.make_vectors(progress=progress)
        return skipped

    def left_out(self, *, progress: bool = False) -> dict[str, Any]:
        """`skipped` and `skipped_files`, as an answer has them. It brings the words up to date."""
        refresh = partial(self.index.refresh, progress)
        skipped = {} if self._has_streams else self.shelf.alone(refresh)
        for key, (kind, cause) in skipped.items():
            if kind != PARTLY_READ and not self._has_folders:
                raise self._reader.error_type(f"{self.index.name(key)}: {cause}")
        return {
            "skipped": dict(Counter(kind for kind, _ in skipped.values())),
            "skipped_files": [
                {"file": self.index.name(key), "cause": cause}
                for key, (_, cause) in sorted(skipped.items())
            ],
        }

    def answer(
        self,
        question: str,
        *,
        top_k: int = 1,
        always_answer: bool | None = None,
        distinct: bool = True,
        under: str | os.PathLike | None = None,
        progress: bool = False,
    ) -> dict[str, Any]:
        """What `qanet answer --json` prints."""
        options = {"top_k": top_k, "always_answer": always_answer, "distinct": distinct}
        with self._reader.errors():
            example = parse_request({"question": question, "context": "", **options})
            hits, prediction, notes = self.weigh(example, under=under, progress=progress)
        return results.answer(example, hits, prediction) | notes

    def find(
        self,
        question: str,
        *,
        top_k: int = 3,
        under: str | os.PathLike | None = None,
        progress: bool = False,
    ) -> dict[str, Any]:
        """The `passages` of `search`, beside all that an answer says about its search."""
        with self._reader.errors():
            example = parse_request({"question": question, "context": "", "top_k": top_k})
            if top_k > MAX_PASSAGES:
                raise InputError(
                    f'"top_k" must be at most {MAX_PASSAGES} for a search, not {top_k}.'
                )
            hits, prediction, notes = self.weigh(example, top_k, under, progress)
        return {"passages": results.passages(example, hits, prediction, top_k)} | notes

    def search(
        self,
        question: str,
        *,
        top_k: int = 3,
        under: str | os.PathLike | None = None,
        progress: bool = False,
    ) -> list[dict[str, Any]]:
        """The passages that bear on the question, from the best down."""
        return results.listed(self.find(question, top_k=top_k, under=under, progress=progress))

    def read(self, file: str, number: int = 1, *, neighbours: int = 1) -> list[dict[str, Any]]:
        """The passages at a line, page or paragraph of a result's `file`, and those around them."""
        self.left_out()
        with self._reader.errors():
            if number < 1 or not 0 <= neighbours <= MAX_NEIGHBOURS:
                raise InputError(
                    f"a place counts from 1, and has 0 to {MAX_NEIGHBOURS} neighbours."
                )
            if not (passages := self.shelf.passages_of(file)):
                raise InputError(f'"{file}" is none of the documents. Give the "file" of a result.')
        return results.around(passages, number, neighbours)

    def weigh(
        self,
        example: Example,
        wanted: int = 3,
        under: str | os.PathLike | None = None,
        progress: bool = False,
    ) -> tuple[list[Hit], Prediction, dict[str, Any]]:
        """What the search finds, what the pipeline makes of it, and what a result says of both."""
        left_out = self.left_out(progress=progress)
        self.shelf.make_vectors(self.vector_seconds, progress=progress)
        part = None if under is None else os.fsdecode(under)
        found = self.shelf.search(example.question, max(2 * wanted, _PASSAGES_READ), part)
        hits, pipeline = found.hits, self._reader.pipeline
        if not pipeline.verification:
            hits = [hit for hit in hits if hit.log_odds > hits[0].log_odds - _MARGIN]
        example = replace(
            example,
            question=respelt(example.question, found.spellings, names=False),
            contexts=tuple(hit.passage.text for hit in hits),
            headings=tuple(_heading(hit.passage) for hit in hits),
            priors=tuple(hit.log_odds for hit in hits),
            top_k=min(2 * example.top_k, MAX_TOP_K),  # Some will be repeats.
        )
        notes = {"near_spellings": found.spellings, "by_words_alone": found.by_words_alone}
        hits, prediction = joining_overlaps(hits, pipeline.answer([example])[0])
        if pipeline.decision.threshold_for(example) < 1:
            prediction = results.unless_unlikely(prediction)
        return hits, prediction, notes | left_out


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
