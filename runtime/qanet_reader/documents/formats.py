"""Turns a file into a document. A format's library is imported only when it is needed."""

import io
import logging
import re
from collections.abc import Callable
from importlib import import_module

from qanet_reader.documents.document import Document, Mark
from qanet_reader.errors import InputError
from qanet_reader.files.streams import PathOrStr, decode, opened
from qanet_reader.text.requests import MAX_CHARACTERS

MAX_BYTES = 2**28
_SUFFIX = re.compile(r"\.(\w+)(?:\.(?:gz|bz2|xz))?$")
_MODULES = {"md": "markdown", "markdown": "markdown", "pdf": "pdf", "docx": "docx"}
_MODULES |= dict.fromkeys(("html", "htm", "xhtml"), "html")
# A manual page's, and a line that is underlined.
_HEADING = re.compile(r"^(?:([A-Z][A-Z ]{2,40})\r?\n(?= +\S)|(\w.{0,80})\n[-=~^]{3,}\r?$)", re.M)


class BinaryFileError(InputError):
    """The file is not text, and of no format that we read."""


def read_document(location: PathOrStr, name: str) -> Document:
    suffix = _SUFFIX.search(str(location).lower())
    with opened(location, name) as stream:
        head = stream.peek(4096)[:4096]
        kind = "pdf" if head.startswith(b"%PDF-") else _MODULES.get(suffix[1] if suffix else "")
        if not kind and b"\0" in head:
            try:
                decode(head, name)
            except InputError as error:  # It may know the form.
                raise BinaryFileError(str(error)) from None
            raise BinaryFileError(f"{name}: this is a binary file, not text.")
        limit = MAX_BYTES if kind in ("pdf", "docx") else 4 * MAX_CHARACTERS
        content = stream.read(limit + 1)
    if len(content) <= limit:
        document = _converted(content, name, kind) if kind else _plain(decode(content, name), name)
        if len(document.text) <= MAX_CHARACTERS:
            return document
    raise InputError(
        f"{name}: the text passes the limit of {MAX_CHARACTERS:,} characters, or the file that of "
        f"{limit:,} bytes. Split it."
    )


def _plain(text: str, name: str) -> Document:
    headings = [(m.start(), 1, (m[1] or m[2]).strip()) for m in _HEADING.finditer(text)]
    return Document(name, text, "line", [Mark(0, 1, 0)], headings)


def _converted(content: bytes, name: str, kind: str) -> Document:
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    read: Callable[[io.BytesIO, str], Document]
    read = import_module(f"qanet_reader.documents.{kind}").read
    try:
        return read(io.BytesIO(content), name)
    except InputError:
        raise
    except Exception as error:  # A parser that meets a damaged file may raise anything.
        cause = str(error) or type(error).__name__
        raise InputError(f"{name}: this {kind.upper()} file cannot be read: {cause}") from None
