"""The files inside a `model.tar.gz`."""

import hashlib
import json
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Optional

import torch
from allennlp.common import Params
from allennlp.common.meta import META_NAME, Meta
from allennlp.data import Vocabulary
from allennlp.data.vocabulary import NAMESPACE_PADDING_FILE
from allennlp.models import archival
from allennlp.models.archival import CONFIG_NAME
from torch import Tensor

from qanet_bootstrap.archives import ArchiveError, size_limit
from qanet_plugin.storage.locations import PathOrStr
from qanet_plugin.storage.weights import save_tensors
from qanet_reader.files.writing import atomic_write

FORMAT = 3

ARCHIVE, WEIGHTS, BEST_WEIGHTS, VOCABULARY = "model.tar.gz", "weights.th", "best.th", "vocabulary"
_MANIFEST, _MEMBERS, _BASE, _TRANSFORMERS = (
    "qanet.json",
    "members",
    "base_model.json",
    "transformers",
)
OTHER_FILES = (CONFIG_NAME, META_NAME, VOCABULARY, _MANIFEST, _MEMBERS, _BASE, _TRANSFORMERS)


@dataclass(frozen=True)
class Contents:
    """An archive's files in a folder. A run's folder holds the same, and more."""

    folder: Path

    def format(self) -> int:
        manifest = self.folder / _MANIFEST
        return json.loads(manifest.read_text())["format"] if manifest.exists() else 1

    def config(self) -> dict[str, Any]:
        return json.loads((self.folder / CONFIG_NAME).read_text())

    def set_config(self, config: dict[str, Any]) -> None:
        with atomic_write(self.folder / CONFIG_NAME) as partial:
            Params(config).to_file(str(partial))

    def weights(self) -> dict[str, Tensor]:
        """As they are stored, so packed word vectors stay packed."""
        return torch.load(self.folder / WEIGHTS, map_location="cpu", weights_only=True)

    def set_weights(self, weights: dict[str, Tensor]) -> None:
        save_tensors(weights, self.folder / WEIGHTS)

    def vocabulary(self) -> Vocabulary:
        return Vocabulary.from_files(self.folder / VOCABULARY)

    def set_vocabulary(self, vocab: Vocabulary) -> None:
        vocab.save_to_files(str(self.folder / VOCABULARY))

    def set_words(self, namespace: str, words: list[str]) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            Vocabulary(tokens_to_add={namespace: words}).save_to_files(scratch)
            shutil.copy(Path(scratch, f"{namespace}.txt"), self.folder / VOCABULARY)

    def member(self, name: str) -> "Contents":
        """A reader inside this one. Its weights are among this one's."""
        return Contents(self.folder / _MEMBERS / name)

    def add_member(self, name: str, other: "Contents") -> None:
        member = self.member(name)
        without_weights = shutil.ignore_patterns("*.th")
        shutil.copytree(other.folder, member.folder, ignore=without_weights, dirs_exist_ok=True)
        member.stamp()

    def remove_member(self, name: str) -> None:
        shutil.rmtree(self.member(name).folder, ignore_errors=True)

    def base_settings(self) -> Optional[dict[str, Any]]:
        """The settings of the `span_reader` that a `finetuned` model started from."""
        path = self.folder / _BASE
        return json.loads(path.read_text()) if path.exists() else None

    def set_base(self, settings: dict[str, Any], other: "Contents") -> None:
        with atomic_write(self.folder / _BASE) as partial:
            partial.write_text(json.dumps(settings))
        self.add_transformers(other)
        if (members := other.folder / _MEMBERS).exists():
            shutil.copytree(members, self.folder / _MEMBERS, dirs_exist_ok=True)

    def check(self, location: PathOrStr) -> None:
        """Raise an error that names the first file that cannot be read."""
        weights, meta = Path(archival.get_weights_path(self.folder)), self.folder / META_NAME
        words = self.folder / VOCABULARY
        checks: dict[str, Callable[[], object]] = {
            CONFIG_NAME: lambda: self.config()["model"],
            _MANIFEST: lambda: int(self.format()),
            META_NAME: lambda: meta.exists() and Meta.from_path(meta),
            _BASE: self.base_settings,
            VOCABULARY: lambda: [
                path.read_text("utf-8")
                for path in (words / NAMESPACE_PADDING_FILE, *words.glob("*.txt"))
            ],
            WEIGHTS: lambda: zipfile.ZipFile(weights).close(),
        }
        for name, check in checks.items():
            try:
                check()
            except (
                OSError,
                ValueError,
                KeyError,
                TypeError,
                RecursionError,
                zipfile.BadZipFile,
            ) as error:
                cause = getattr(error, "strerror", None) or error
                raise broken(location, f"{name} is missing or broken", cause) from None

    def save(self, output: PathOrStr, compression: int = 1) -> None:
        self.stamp()
        entries = sorted(self.folder.iterdir(), key=lambda e: (e.name != CONFIG_NAME, e.name))
        with (
            atomic_write(output) as partial,
            tarfile.open(partial, "w:gz", compresslevel=compression) as tar,
        ):
            for entry in entries:
                tar.add(entry, arcname=entry.name)

    def add_transformers(self, other: "Contents") -> None:
        if (source := other.folder / _TRANSFORMERS).exists():
            shutil.copytree(source, self.folder / _TRANSFORMERS, dirs_exist_ok=True)

    def stamp(self) -> None:
        (self.folder / _MANIFEST).write_text(json.dumps({"format": FORMAT}))

    def transformer(self, name: str) -> Path:
        return self.folder / _TRANSFORMERS / hashlib.sha256(name.encode()).hexdigest()[:16]


@contextmanager
def empty_archive() -> Iterator[Contents]:
    with tempfile.TemporaryDirectory() as folder:
        yield Contents(Path(folder))


def broken(location: PathOrStr, fault: str, detail: object) -> ArchiveError:
    return ArchiveError(f"{location}: {fault} ({detail}). Copy or download the model again.")


def stored_config(path: Path) -> Optional[dict[str, Any]]:
    """The config in an archive or a folder, without unpacking the rest. None if it is not there."""
    try:
        config = (
            Contents(path).config() if path.is_dir() else json.loads(read_entry(path, CONFIG_NAME))
        )
        return config if isinstance(config, dict) else None
    except (OSError, EOFError, ValueError, RecursionError, tarfile.TarError, zlib.error):
        return None


def read_entry(archive: Path, name: str) -> bytes:
    with tarfile.open(archive, "r|gz") as tar:
        for entry in tar:
            if entry.size > size_limit(archive):
                break
            if Path(entry.name) == Path(name) and (file := tar.extractfile(entry)):
                return file.read()
    raise FileNotFoundError(name)
