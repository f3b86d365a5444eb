"""Turns a document's bytes into text."""

import re

import chardet

from qanet_reader.errors import InputError

# With more to choose from, a short English text would be taken for Czech or Baltic.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "cp1252"]
_ENCODINGS += [f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")]


class BinaryFileError(InputError):
    """The file is not text, and of no format that we read."""


def text_of(content: bytes, name: str) -> str:
    """A lone carriage return becomes a line feed, so every offset stays what it was."""
    guess = chardet.detect(content, max_bytes=len(content) or 1, include_encodings=_ENCODINGS)
    if not guess["encoding"]:
        raise BinaryFileError(f"{name}: this is a binary file, not text.")
    return re.sub(r"\r(?!\n)", "\n", content.decode(guess["encoding"], errors="replace"))
