"""Finds the files that configs and command lines name."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from allennlp.common.file_utils import cached_path

from qanet_plugin.errors import InputError

PathOrStr = str | os.PathLike

SHIPPED_MODEL = Path(__file__).parent / "pretrained" / "qanet-small.tar.gz"

# Jsonnet cannot give an environment variable a default, so configs name these and we expand them.
DEFAULT_LOCATIONS = {
    "SQUAD_DIR": "https://rajpurkar.github.io/SQuAD-explorer/dataset",
    "WORD_VECTORS": "https://nlp.stanford.edu/data/glove.840B.300d.zip",
    "READER_ARCHIVE": str(SHIPPED_MODEL),
}
_VARIABLE = re.compile(r"^\$([A-Z_]+)")


def expand(location: PathOrStr) -> str:
    """Replace a leading `$VARIABLE` by its value, or by its default if it is unset."""

    def value(match: re.Match[str]) -> str:
        if found := os.environ.get(match[1]) or DEFAULT_LOCATIONS.get(match[1]):
            return found
        raise InputError(f"{location}: the environment variable {match[1]} is not set.")

    return os.path.expanduser(_VARIABLE.sub(value, os.fspath(location)))


def local_path(location: PathOrStr) -> Path:
    """Where a path or URL lies on this machine. Downloads are cached; `x.gz` stands in for `x`."""
    name = expand(location)
    variable = _VARIABLE.match(os.fspath(location))
    advice = f" Set {variable[1]} to a local copy." if variable else ""
    if "://" in name:
        try:
            return Path(cached_path(name))
        except Exception as error:  # Each protocol's client has exceptions of its own.
            raise InputError(f"{name}: the download failed ({error}).{advice}") from None
    for candidate in (Path(name), Path(f"{name}.gz")):
        if candidate.exists():
            return candidate
    raise InputError(f"{name}: no such file.{advice}")


def refuse_to_overwrite(output: PathOrStr | None, inputs: Iterable[PathOrStr | None]) -> None:
    names = [expand(name) for name in inputs if name]
    if output and os.path.isfile(output):
        candidates = [Path(name + suffix) for name in names for suffix in ("", ".gz")]
        if any(path.exists() and path.samefile(output) for path in candidates):
            raise InputError(f"{output}: this is one of the inputs. Name another output file.")
