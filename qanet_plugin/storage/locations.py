"""Finds the files that configs and command lines name."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from qanet_plugin.errors import InputError
from qanet_plugin.storage.downloads import GLOVE, downloaded
from qanet_reader.files.writing import is_stream

PathOrStr = str | os.PathLike

# Jsonnet cannot give an environment variable a default, so configs name these and we expand them.
DEFAULT_LOCATIONS = {
    "SQUAD_DIR": "https://rajpurkar.github.io/SQuAD-explorer/dataset",
    "WORD_VECTORS": GLOVE,
    "READER_ARCHIVE": "qanet-distilled",
}
_VARIABLE = re.compile(r"^\$(?:([A-Z_]+)|\{([A-Z_]+):-([^}]+)\})")


def expand(location: PathOrStr) -> str:
    """Replace a leading `$VARIABLE` or `${VARIABLE:-default}` by its value, or its default."""

    def value(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        if setting := os.environ.get(name) or match[3] or DEFAULT_LOCATIONS.get(name):
            return setting
        raise InputError(f"{location}: the environment variable {name} is not set.")

    return os.path.expanduser(_VARIABLE.sub(value, os.fspath(location)))


def local_path(location: PathOrStr) -> Path:
    """Where a path or URL lies on this machine. Downloads are cached; `x.gz` stands in for `x`."""
    name = expand(location)
    variable = _VARIABLE.match(os.fspath(location))
    advice = f" Set {variable[1] or variable[2]} to a local copy." if variable else ""
    if "://" in name:
        try:
            return downloaded(name)
        except Exception as error:  # Each protocol's client has exceptions of its own.
            raise InputError(f"{name}: the download failed ({error}).{advice}") from None
    for candidate in (Path(name), Path(f"{name}.gz")):
        if candidate.exists():
            return candidate
    raise InputError(f"{name}: no such file.{advice}")


def existing(locations: Iterable[PathOrStr | None]) -> list[Path]:
    """The local files that these name. Standard input counts if it is a file."""
    names = [expand(name) for name in locations if name]
    names = ["/dev/stdin" if name == "-" else name for name in names]
    return [
        path for name in names for end in ("", ".gz") if os.path.exists(path := Path(name + end))
    ]


def refuse_to_overwrite(
    outputs: Iterable[PathOrStr | None], inputs: Iterable[PathOrStr | None]
) -> None:
    """No output may be an input or another output, by any name or link."""
    read, written = existing(inputs), set()
    for output in filter(None, outputs):
        if os.path.isfile(output) and any(path.samefile(output) for path in read):
            raise InputError(f"{output}: this is one of the inputs. Name another output file.")
        if (real := os.path.realpath(output)) in written and not is_stream(output):
            raise InputError(f"{output}: two outputs have this name. Give each its own.")
        written.add(real)
