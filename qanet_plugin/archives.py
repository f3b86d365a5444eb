"""The one place that knows what is inside a `model.tar.gz`. docs/archives.md has the format."""

import atexit
import glob
import hashlib
import json
import logging
import pickle
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Optional

import torch
from allennlp.common import Params
from allennlp.common.checks import ConfigurationError, check_for_gpu
from allennlp.common.meta import META_NAME, Meta
from allennlp.data import Vocabulary
from allennlp.data.vocabulary import NAMESPACE_PADDING_FILE
from allennlp.models import Model, archival
from allennlp.models.archival import CONFIG_NAME, Archive
from torch import Tensor
from transformers import AutoConfig, AutoTokenizer

from qanet_bootstrap.archives import ArchiveError, size_limit
from qanet_plugin import hub
from qanet_plugin.errors import InputError
from qanet_plugin.locations import SHIPPED_MODEL, PathOrStr, expand, local_path
from qanet_plugin.storage import save_tensors
from qanet_reader.files.writing import atomic_write

logger = logging.getLogger(__name__)

FORMAT = 2
SHIPPED = {
    "qanet-distilled": SHIPPED_MODEL,
    "qanet-small": SHIPPED_MODEL.with_name("qanet-small.tar.gz"),
}

_ARCHIVE, _MANIFEST, _VOCABULARY = "model.tar.gz", "qanet.json", "vocabulary"
_WEIGHTS, _BEST_WEIGHTS = "weights.th", "best.th"
_MEMBERS, _BASE, _TRANSFORMERS = "members", "base_model.json", "transformers"
_STAND_IN = "qanet-pretrained-reader-"
_TRANSFORMER_TYPES = (
    "pretrained_transformer",
    "pretrained_transformer_mismatched",
    "pretrained_reader",
)
_OTHER_FILES = (CONFIG_NAME, META_NAME, _VOCABULARY, _MANIFEST, _MEMBERS, _BASE, _TRANSFORMERS)


class _UnsafeWeights(ArchiveError, pickle.UnpicklingError):
    """PyTorch's own error advises switching its protection off."""


def locate(location: PathOrStr) -> Path:
    """The archive that a path, a URL or a model's name stands for.

    A run's folder stands for its archive, or for itself if it has trained on since, or has none.
    """
    named = expand(location) if isinstance(location, str) else location
    signs = (Path(named, name) for name in ("", CONFIG_NAME, _ARCHIVE))
    if named in SHIPPED and not any(map(Path.is_file, signs)):
        return SHIPPED[str(named)]
    if name := hub.reader_named(location):
        return Path(_stand_in(name).name)
    found = local_path(location)
    if not found.is_dir():
        return found
    archive, weights = found / _ARCHIVE, Path(archival.get_weights_path(found))
    if not weights.exists():
        return local_path(archive)
    is_current = archive.exists() and archive.stat().st_mtime >= weights.stat().st_mtime
    return archive if is_current else found


@cache
def _stand_in(name: str) -> tempfile.TemporaryDirectory:
    """An archive's folder for a Hugging Face reader, which brings its own weights."""
    config = hub.config_for(name)
    folder = tempfile.TemporaryDirectory(prefix=_STAND_IN)
    atexit.register(folder.cleanup)
    contents = Contents(Path(folder.name))
    contents.set_config(config)
    contents.set_vocabulary(Vocabulary(tokens_to_add={"tokens": []}))
    contents.set_weights({"tuned_threshold": torch.tensor(0.5, dtype=torch.float64)})
    return folder


def load(
    location: PathOrStr, cuda_device: int = -1, overrides: Optional[dict[str, Any]] = None
) -> Archive:
    check_for_gpu(cuda_device)
    with blaming(location):
        return archival.load_archive(locate(location), cuda_device, overrides or "")


@contextmanager
def blaming(location: PathOrStr) -> Iterator[None]:
    """If the block fails and one of the archive's files is broken, that is the error."""
    try:
        yield
    except (ArchiveError, BrokenPipeError, InputError):
        raise
    except pickle.UnpicklingError:
        raise _UnsafeWeights(
            f"{location}: {_WEIGHTS} is broken, or holds more than tensors. It is not loaded."
        ) from None
    except Exception as error:
        if "state_dict" in str(error) or "Error loading state dict" in str(error):
            detail = " ".join(str(error).split())[:300]
            raise _broken(
                location, f"{_WEIGHTS} does not fit its config and vocabulary", detail
            ) from None
        with opened(location):  # It checks each file.
            pass
        raise


def _broken(location: PathOrStr, fault: str, detail: object) -> ArchiveError:
    return ArchiveError(f"{location}: {fault} ({detail}). Copy or download the model again.")


def files_of(location: PathOrStr) -> list[Path]:
    """The files that a model is read from."""
    if name := hub.reader_named(location):
        return list(Path(name).glob("*"))
    if not (found := locate(location)).is_dir() and found.name != _ARCHIVE:
        return [found]
    folder = found if found.is_dir() else found.parent
    parts = [folder / name for name in (_ARCHIVE, _WEIGHTS, _BEST_WEIGHTS, *_OTHER_FILES)]
    return [*parts, *(file for part in parts for file in part.rglob("*"))]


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
        return torch.load(self.folder / _WEIGHTS, map_location="cpu", weights_only=True)

    def set_weights(self, weights: dict[str, Tensor]) -> None:
        save_tensors(weights, self.folder / _WEIGHTS)

    def vocabulary(self) -> Vocabulary:
        return Vocabulary.from_files(self.folder / _VOCABULARY)

    def set_vocabulary(self, vocab: Vocabulary) -> None:
        vocab.save_to_files(str(self.folder / _VOCABULARY))

    def set_words(self, namespace: str, words: list[str]) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            Vocabulary(tokens_to_add={namespace: words}).save_to_files(scratch)
            shutil.copy(Path(scratch, f"{namespace}.txt"), self.folder / _VOCABULARY)

    def member(self, name: str) -> "Contents":
        """A reader inside this one. Its weights are among this one's."""
        return Contents(self.folder / _MEMBERS / name)

    def add_member(self, name: str, other: "Contents") -> None:
        member = self.member(name)
        without_weights = shutil.ignore_patterns("*.th")
        shutil.copytree(other.folder, member.folder, ignore=without_weights, dirs_exist_ok=True)
        member._stamp()

    def base_settings(self) -> Optional[dict[str, Any]]:
        """The settings of the `span_reader` that a `finetuned` model started from."""
        path = self.folder / _BASE
        return json.loads(path.read_text()) if path.exists() else None

    def set_base(self, settings: dict[str, Any], other: "Contents") -> None:
        with atomic_write(self.folder / _BASE) as partial:
            partial.write_text(json.dumps(settings))
        self.add_transformers(other)

    def check(self, location: PathOrStr) -> None:
        """Raise an error that names the first file that cannot be read."""
        weights, meta = Path(archival.get_weights_path(self.folder)), self.folder / META_NAME
        words = self.folder / _VOCABULARY
        checks: dict[str, Callable[[], object]] = {
            CONFIG_NAME: lambda: self.config()["model"],
            _MANIFEST: lambda: int(self.format()),
            META_NAME: lambda: meta.exists() and Meta.from_path(meta),
            _BASE: self.base_settings,
            _VOCABULARY: lambda: [
                path.read_text("utf-8")
                for path in (words / NAMESPACE_PADDING_FILE, *words.glob("*.txt"))
            ],
            _WEIGHTS: lambda: zipfile.ZipFile(weights).close(),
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
                raise _broken(location, f"{name} is missing or broken", cause) from None

    def load(self, cuda_device: int = -1) -> Archive:
        return load(self.folder, cuda_device)

    def save(self, output: PathOrStr, compression: int = 1) -> None:
        self._stamp()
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

    def _stamp(self) -> None:
        (self.folder / _MANIFEST).write_text(json.dumps({"format": FORMAT}))

    def _transformer(self, name: str) -> Path:
        return self.folder / _TRANSFORMERS / hashlib.sha256(name.encode()).hexdigest()[:16]

    def _gather(self, run: Path, weights: PathOrStr, more: Iterable[str] = ()) -> None:
        """Copy from a run's folder, and add what its transformers need besides their weights."""
        shutil.copy(run / weights, self.folder / _WEIGHTS)
        for name in {
            n for pattern in (*_OTHER_FILES, *more) for n in glob.glob(pattern, root_dir=run)
        }:
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            if (run / name).is_dir():
                shutil.copytree(run / name, self.folder / name, dirs_exist_ok=True)
            else:
                shutil.copy(run / name, self.folder / name)
        for _, part in _transformer_parts(self.config()):
            name, options = part["model_name"], _hub_options(part)
            if not (target := self._transformer(name)).exists():
                AutoTokenizer.from_pretrained(name, **options).save_pretrained(target)
                AutoConfig.from_pretrained(name, **options).save_pretrained(target)


@contextmanager
def empty() -> Iterator[Contents]:
    with tempfile.TemporaryDirectory() as folder:
        yield Contents(Path(folder))


@contextmanager
def opened(location: PathOrStr) -> Iterator[Contents]:
    """A temporary copy of an archive's files, which may be changed and saved."""
    found = locate(location)
    if found.is_dir():
        Contents(found).check(location)
        with empty() as contents:
            more = Contents(found).config().get("include_in_archive") or ()
            contents._gather(found, Path(archival.get_weights_path(found)).name, more)
            if found.name.startswith(_STAND_IN):
                contents.set_weights(load(found).model.state_dict())
            yield contents
    else:
        with archival.extracted_archive(found) as folder:
            Contents(Path(folder)).check(location)
            yield Contents(Path(folder))


def archive_run(
    serialization_dir: PathOrStr,
    weights: str = _BEST_WEIGHTS,
    archive_path: Optional[PathOrStr] = None,
    include_in_archive: Optional[list[str]] = None,
) -> Optional[str]:
    """AllenNLP's `archive_model` for our models. None for any other, or without weights."""
    run = Path(serialization_dir)
    if not ((run / weights).exists() and is_ours(stored_config(run))):
        return None
    output = Path(archive_path or run)
    output = output / _ARCHIVE if output.is_dir() else output
    logger.info("Writing %s", output)
    with empty() as contents:
        contents._gather(run, weights, include_in_archive or ())
        contents.save(output)
    return str(output)


def stored_config(path: Path) -> Optional[dict[str, Any]]:
    """The config in an archive or a folder, without unpacking the rest. None if it is not there."""
    try:
        config = (
            Contents(path).config() if path.is_dir() else json.loads(_read_entry(path, CONFIG_NAME))
        )
        return config if isinstance(config, dict) else None
    except (OSError, EOFError, ValueError, RecursionError, tarfile.TarError, zlib.error):
        return None


@cache
def english_words() -> frozenset[str]:
    """The vocabulary of `qanet-small`, which never changes: 122,000 words, most in lower case."""
    return frozenset(
        _read_entry(SHIPPED["qanet-small"], f"{_VOCABULARY}/tokens.txt").decode().split()
    )


def _read_entry(archive: Path, name: str) -> bytes:
    with tarfile.open(archive, "r|gz") as tar:
        for entry in tar:
            if entry.size > size_limit(archive):
                break
            if Path(entry.name) == Path(name) and (file := tar.extractfile(entry)):
                return file.read()
    raise FileNotFoundError(name)


def is_ours(config: Optional[dict[str, Any]]) -> bool:
    """Whether the config's model is one of this plugin's, or a subclass of one."""
    model = (config or {}).get("model")
    try:
        kind, _ = Model.resolve_class_name(model["type"] if isinstance(model, dict) else str(model))
    except (ConfigurationError, KeyError):
        return False
    return any(parent.__module__.startswith("qanet_plugin.") for parent in kind.__mro__)


def use_own_files(params: Params, serialization_dir: Optional[PathOrStr]) -> None:
    """Before a part is built from an archive: check the format, and keep it off the network."""
    if serialization_dir is None:
        return
    contents = Contents(Path(serialization_dir))
    if contents.format() > FORMAT:
        raise InputError(
            f"This archive has format {contents.format()}, and this qanet-plugin reads up to "
            f"{FORMAT}. Upgrade qanet-plugin."
        )
    for is_embedder, part in _transformer_parts(params.params):
        if (folder := contents._transformer(part["model_name"])).exists():
            part["model_name"] = str(folder)
            for key in ("tokenizer_kwargs", "transformer_kwargs"):
                (part.get(key) or {}).pop("subfolder", None)
            if is_embedder:  # The archive's weights follow.
                part["load_weights"] = False
                for key in ("override_weights_file", "reinit_modules"):
                    part.pop(key, None)


def _transformer_parts(node: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[bool, dict]]:
    """Each stock transformer part's settings, after whether that part is an embedder."""
    if isinstance(node, dict):
        if node.get("type") in _TRANSFORMER_TYPES:
            yield {"token_indexers", "tokenizer"}.isdisjoint(path), node
        for key, child in node.items():
            yield from _transformer_parts(child, (*path, key))


def _hub_options(part: dict[str, Any]) -> dict[str, Any]:
    given = {**(part.get("transformer_kwargs") or {}), **(part.get("tokenizer_kwargs") or {})}
    where = ("revision", "subfolder", "cache_dir", "token", "local_files_only")
    return {key: given[key] for key in where if key in given}
