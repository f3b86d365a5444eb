"""Turns a document's bytes into text."""

import codecs
import re
from typing import Any

import chardet

from qanet_reader.errors import InputError

_UNICODE = ["utf-8", "utf-8-sig"]
_UNICODE += [f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")]
_TERMINAL = bytes.maketrans(b"\x1b\x08", b"  ")  # To chardet, these are signs of a binary file.


def _as_windows(error: Any) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("qanet_windows", _as_windows)


class BinaryFileError(InputError):
    """The file is not text, and of no format that we read."""


def text_of(content: bytes, name: str) -> str:
    """A byte that is not Unicode is Windows-1252's. A lone carriage return becomes a line feed."""
    settings: dict[str, Any] = {"include_encodings": _UNICODE, "no_match_encoding": "utf-8"}
    if not (encoding := chardet.detect(content.translate(_TERMINAL), **settings)["encoding"]):
        raise BinaryFileError(f"{name}: this is a binary file, not text.")
    return re.sub(r"\r(?!\n)", "\n", content.decode(encoding, "qanet_windows"))
