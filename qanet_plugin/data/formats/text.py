"""Reads text and JSON from files."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from typing import Any

from qanet_plugin.errors import InputError
from qanet_plugin.locations import PathOrStr, expand, local_path

_WHITE_SPACE = re.compile(r"[\s\ufeff]*")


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
