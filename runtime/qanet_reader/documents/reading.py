"""Turns a file into a document. A format's library is imported only when it is needed."""

import os
import re
from importlib import import_module

from qanet_reader.documents.document import Document
from qanet_reader.documents.encodings import BinaryFileError
from qanet_reader.documents.limits import MAX_BYTES, MAX_MARKUP_BYTES, check_length
from qanet_reader.errors import InputError
from qanet_reader.files.streams import PathOrStr, opened
from qanet_reader.text.requests import MAX_CHARACTERS

# Each module of `formats`, with its suffixes and the most bytes that it reads.
_FORMATS = {
    "markdown": ("md markdown", MAX_MARKUP_BYTES),
    "html": ("html htm xhtml", MAX_MARKUP_BYTES),
    "rst": ("rst", MAX_MARKUP_BYTES),
    "delimited": ("csv tsv", 4 * MAX_CHARACTERS),
    "notebook": ("ipynb", MAX_BYTES),
    "mail": ("eml", MAX_BYTES),
    "pdf": ("pdf", MAX_BYTES),
    "epub": ("epub", MAX_BYTES),
    "office": ("docx docm pptx xlsx xlsm odt odp ods rtf", MAX_BYTES),
    "plain": ("txt text log", 4 * MAX_CHARACTERS),
}
_MODULES = {suffix: name for name, (suffixes, _) in _FORMATS.items() for suffix in suffixes.split()}
# A rotated log has a number or a date after its suffix.
_SUFFIX = re.compile(r"\.(\d*[^\W\d]\w*)(?:[.-]\d+)*$")
_PACKED = re.compile(r"\.(?:gz|bz2|xz)$")
_BUILD_SCRIPT = re.compile(r"(?!(?:pro)?file$)[a-z]+file")  # Dockerfile, Makefile and their like.


def suffix_of(location: PathOrStr) -> str:
    name = _PACKED.sub("", os.path.basename(location).lower())
    return match[1] if (match := _SUFFIX.search(name)) else ""


def is_document(name: str) -> bool:
    """Whether a file of this name is written for people to read, as code and settings are not."""
    if suffix := suffix_of(name):
        return suffix in _MODULES or name.startswith("README.")
    return not _BUILD_SCRIPT.fullmatch(name.lower())


def read_document(location: PathOrStr, name: str) -> Document:
    suffix = suffix_of(location)
    with opened(location, name) as stream:
        head = stream.peek(4096)[:4096]
        module = "pdf" if head.startswith(b"%PDF-") else _MODULES.get(suffix, "plain")
        if module == "plain" and b"\0\0\0\0" in head:  # Not even UTF-32, so the rest is not read.
            raise BinaryFileError(f"{name}: this is a binary file, not text.")
        limit = _FORMATS[module][1]
        if len(content := stream.read(limit + 1)) > limit:
            raise InputError(f"{name}: the file passes the limit of {limit:,} bytes. Split it.")
    read = import_module(f"qanet_reader.documents.formats.{module}").read
    try:
        document: Document = read(content, name)
    except InputError:
        raise
    except Exception as error:  # A parser that meets a damaged file may raise anything.
        kind, cause = (
            (suffix if _MODULES.get(suffix) == module else module).upper(),
            str(error) or repr(error),
        )
        raise InputError(f"{name}: this {kind} file cannot be read: {cause}") from None
    check_length(len(document.text), name)
    return document
