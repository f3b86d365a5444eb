"""Finds the model that a path, a URL or a name stands for."""

import atexit
import tempfile
from functools import cache
from pathlib import Path

import torch
from allennlp.data import Vocabulary
from allennlp.models import archival
from allennlp.models.archival import CONFIG_NAME

from qanet_plugin.archives import hub
from qanet_plugin.archives.contents import (
    ARCHIVE,
    BEST_WEIGHTS,
    OTHER_FILES,
    VOCABULARY,
    WEIGHTS,
    Contents,
    read_entry,
)
from qanet_plugin.errors import InputError
from qanet_plugin.storage.locations import PathOrStr, expand, local_path

DEFAULT_MODEL = "qanet-verified"
SHIPPED = {
    name: Path(__file__).parent.parent / "pretrained" / f"{name}.tar.gz"
    for name in ("qanet-verified", "qanet-distilled", "qanet-small")
}
STAND_IN = "qanet-pretrained-reader-"


def locate(location: PathOrStr) -> Path:
    """The archive that a path, a URL or a model's name stands for.

    A run's folder stands for its archive, or for itself if it has trained on since, or has none.
    """
    named = expand(location) if isinstance(location, str) else location
    signs = (Path(named, name) for name in ("", CONFIG_NAME, ARCHIVE))
    if named in SHIPPED and not any(map(Path.is_file, signs)):
        return SHIPPED[str(named)]
    if name := hub.reader_named(location):
        return Path(_stand_in(name).name)
    path = local_path(location)
    if path.suffix == ".onnx":
        raise InputError(
            f"{location}: this is an exported model, and not an archive. To score it, run `qanet "
            f"predict DATA --model {location} --output-file answers.jsonl`, and then `allennlp "
            "squad-score DATA answers.jsonl`."
        )
    if not path.is_dir():
        return path
    archive, weights = path / ARCHIVE, Path(archival.get_weights_path(path))
    if not weights.exists():
        return local_path(archive)
    is_current = archive.exists() and archive.stat().st_mtime >= weights.stat().st_mtime
    return archive if is_current else path


@cache
def _stand_in(name: str) -> tempfile.TemporaryDirectory:
    """An archive's folder for a Hugging Face reader, which brings its own weights."""
    config = hub.config_for(name)
    folder = tempfile.TemporaryDirectory(prefix=STAND_IN)
    atexit.register(folder.cleanup)
    contents = Contents(Path(folder.name))
    contents.set_config(config)
    contents.set_vocabulary(Vocabulary(tokens_to_add={"tokens": []}))
    contents.set_weights({"tuned_threshold": torch.tensor(0.5, dtype=torch.float64)})
    return folder


def files_of(location: PathOrStr) -> list[Path]:
    """The files that a model is read from."""
    if name := hub.reader_named(location):
        return list(Path(name).glob("*"))
    if not (path := locate(location)).is_dir() and path.name != ARCHIVE:
        return [path]
    folder = path if path.is_dir() else path.parent
    parts = [folder / name for name in (ARCHIVE, WEIGHTS, BEST_WEIGHTS, *OTHER_FILES)]
    return [*parts, *(file for part in parts for file in part.rglob("*"))]


@cache
def english_words() -> frozenset[str]:
    """The vocabulary of `qanet-small`, which never changes: 122,000 words, most in lower case."""
    return frozenset(
        read_entry(SHIPPED["qanet-small"], f"{VOCABULARY}/tokens.txt").decode().split()
    )
