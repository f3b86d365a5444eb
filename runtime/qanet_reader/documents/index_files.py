"""Where the indexes lie. Beside each, a small file names the paths that it is for."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import Stemmer

from qanet_reader.documents.walking import Scope
from qanet_reader.files.writing import atomic_write, cache_directory

# The number changes with the tables, the terms, the embedder, and how files become passages.
VERSION = f"7, PyStemmer {Stemmer.version()}"


class IndexFile(NamedTuple):
    path: Path

    @classmethod
    def of(cls, scope: Scope) -> "IndexFile":
        key = json.dumps([VERSION, [*map(os.path.realpath, scope.roots)], *scope[1:]])
        return cls(_folder() / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.db")

    def create(self, scope: Scope) -> None:
        self.path.parent.mkdir(0o700, parents=True, exist_ok=True)  # It holds their text.
        if not self.roots():
            with atomic_write(self.path.with_suffix(".json")) as partial:
                roots = [*map(os.path.realpath, scope.roots)]
                partial.write_text(json.dumps({"version": VERSION, "roots": roots}))

    def roots(self) -> list[str]:
        """Empty for an index of another version."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            note = json.loads(self.path.with_suffix(".json").read_text())
            return note["roots"] if note["version"] == VERSION else []
        return []

    def size(self) -> int:
        return sum(part.stat().st_size for part in self._parts())

    def delete(self) -> None:
        for part in self._parts():
            part.unlink(missing_ok=True)

    def _parts(self) -> list[Path]:
        return sorted(self.path.parent.glob(f"{self.path.stem}.*"))


def index_files() -> Iterator[IndexFile]:
    """All that are of use. Those of another version, or of a path that is gone, are deleted."""
    for index in map(IndexFile, sorted(_folder().glob("*.db"))):
        if (roots := index.roots()) and all(map(os.path.exists, roots)):
            yield index
        else:
            with suppress(OSError):
                index.delete()


def _folder() -> Path:
    return cache_directory().absolute() / "indexes"
