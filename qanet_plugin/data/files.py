"""Finds input files and reads text and JSON from them."""

import gzip
import json
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from allennlp.common.file_utils import cached_path

from qanet_plugin.errors import InputError

PathOrStr = str | os.PathLike

SHIPPED_MODEL = Path(__file__).parent.parent / "pretrained" / "qanet-small.tar.gz"

# Jsonnet cannot give an environment variable a default, so configs name these and we expand them.
DEFAULT_LOCATIONS = {
    "SQUAD_DIR": "https://rajpurkar.github.io/SQuAD-explorer/dataset",
    "WORD_VECTORS": "https://nlp.stanford.edu/data/glove.840B.300d.zip",
    "READER_ARCHIVE": str(SHIPPED_MODEL),
}
_VARIABLE = re.compile(r"^\$([A-Z_]+)")
_WHITE_SPACE = re.compile(r"[\s\ufeff]*")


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


def archive_file(location: PathOrStr) -> Path:
    """The archive itself, or the one in a run's folder."""
    found = local_path(location)
    return local_path(found / "model.tar.gz") if found.is_dir() else found


def refuse_to_overwrite(output: PathOrStr | None, inputs: Iterable[PathOrStr | None]) -> None:
    names = [expand(name) for name in inputs if name]
    if output and os.path.isfile(output):
        candidates = [Path(name + suffix) for name in names for suffix in ("", ".gz")]
        if any(path.exists() and path.samefile(output) for path in candidates):
            raise InputError(f"{output}: this is one of the inputs. Name another output file.")


def read_text(location: PathOrStr) -> str:
    """The text of a UTF-8 file, gzipped or not."""
    path = local_path(location)
    try:
        content = path.read_bytes()
        if expand(location).endswith(".gz") or path.suffix == ".gz":
            content = gzip.decompress(content)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: the file cannot be read: {error}.") from None
    return decode(content, path)


def decode(content: bytes, path: PathOrStr) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: the file is not UTF-8 (byte 0x{error.object[error.start]:02x}). "
            "Save it as UTF-8."
        ) from None


def read_json_values(location: PathOrStr) -> Iterator[tuple[int, Any]]:
    """Each top-level value of a JSON or JSON Lines file, with the line on which it starts."""
    text, decoder = read_text(location), json.JSONDecoder()
    line, counted, position = 1, 0, 0
    while (gap := _WHITE_SPACE.match(text, position)) and gap.end() < len(text):
        line += text.count("\n", counted, gap.end())
        counted = gap.end()
        try:
            value, position = decoder.raw_decode(text, counted)
        except json.JSONDecodeError as error:
            begun = f" in the value that starts on line {line}" if line != error.lineno else ""
            raise InputError(
                f"{expand(location)}, line {error.lineno}, column {error.colno}: "
                f"broken JSON{begun}: {error.msg}."
            ) from None
        yield line, value
