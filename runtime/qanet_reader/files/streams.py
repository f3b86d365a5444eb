"""Reads text and JSON from files."""

import bz2
import gzip
import io
import json
import lzma
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, cast

from qanet_reader.errors import InputError

PathOrStr = str | os.PathLike

STANDARD_INPUT = "-"
MAX_LINE_BYTES = 2**28
_WHITE_SPACE = re.compile(r"[\s\ufeff]*")
_PACKED: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"\xfd7zXZ": lzma}
_PACKED |= {b"BZh%d1AY" % level: bz2 for level in range(1, 10)}
# Forms that people mistake for ours, by their first bytes.
_OTHER_FORMS = {
    b"PAR1": "a Parquet file. Only files of questions may be that",
    b"%PDF-": "a PDF file. Extract its text first, with pdftotext for one",
    b"PK\x03\x04": "a zip file, or a Word or Excel file. Unpack it, or save it as text or CSV",
    b"\xd0\xcf\x11\xe0": "an old Word or Excel file. Save it as text or CSV",
    b"ARROW1": "an Arrow file. Save it as Parquet or JSON Lines",
    b"\xff\xff\xff\xff": "an Arrow stream. Save it as Parquet or JSON Lines",
    b"SQLite format": "an SQLite database. Export it as CSV",
    b"{\\rtf": "an RTF file. Save it as text",
    b"\x28\xb5\x2f\xfd": "a Zstandard file. Unpack it first",
    b"\x80\x04\x95": "a pickle. Save its content as JSON",
    b"\x89PNG": "a PNG picture, not text",
    b"\xff\xd8\xff": "a JPEG picture, not text",
}


def name_of(location: PathOrStr) -> str:
    return "standard input" if location == STANDARD_INPUT else os.fspath(location)


def existing_path(location: PathOrStr) -> PathOrStr:
    """The file of this name. `x.gz` stands in for `x`."""
    if location == STANDARD_INPUT:
        return location
    for name in (os.fspath(location), f"{os.fspath(location)}.gz"):
        if os.path.exists(name := os.path.expanduser(name)):
            return Path(name)
    raise InputError(f"{location}: no such file.")


@contextmanager
def opened(location: PathOrStr, name: str) -> Iterator[io.BufferedReader]:
    """A file's or standard input's bytes, unpacked if they are packed."""
    stream: Any
    with ExitStack() as stack:
        try:
            if location == STANDARD_INPUT:
                stream = io.BufferedReader(_Unpacked(sys.stdin.buffer, name, sys.maxsize))
            else:
                stream = stack.enter_context(open(location, "rb"))
            head = stream.peek(8)
            if module := next((m for start, m in _PACKED.items() if head.startswith(start)), None):
                size = os.fstat(stream.fileno()).st_size if stream.seekable() else 0
                limit = max(10**8, 100 * size)
                if size:  # Counting first keeps what is too large out of memory.
                    counted = _Unpacked(module.open(stream), name, limit)
                    while counted.read(1 << 20):
                        pass
                    stream.seek(0)
                stream = io.BufferedReader(_Unpacked(module.open(stream), name, limit))
        except OSError as error:
            raise InputError(f"{name}: the file cannot be read: {error.strerror}.") from None
        yield stream


class _Unpacked(io.RawIOBase):
    def __init__(self, source: Any, name: str, limit: int) -> None:
        self._source, self._name, self._limit, self._count = source, name, limit, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            size = self._source.readinto1(buffer)
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise InputError(f"{self._name}: the file cannot be read: {error}.") from None
        self._count += size
        if self._count > self._limit:
            raise InputError(
                f"{self._name}: it unpacks to over {self._limit:,} bytes, the limit for a packed "
                "file of its size. If that is right, unpack it first."
            )
        return cast(int, size)


def read_text(location: PathOrStr, name: str) -> str:
    with opened(location, name) as stream:
        return decode(stream.read(), name)


def lines_of(stream: io.BufferedReader, name: str) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_BYTES), b""), start=1):
        if len(line) == MAX_LINE_BYTES:
            raise InputError(f"{name}, line {number}: it passes the limit of {len(line):,} bytes.")
        yield decode(line, name, number)


def refuse_other_forms(content: bytes, name: str) -> None:
    for start, form in _OTHER_FORMS.items():
        if content.startswith(start):
            raise InputError(f"{name}: this is {form}.")


def decode(content: bytes, name: str, first_line: int = 1) -> str:
    if first_line == 1:
        refuse_other_forms(content, name)
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + first_line
        raise InputError(
            f"{name}, line {line}: the file is not UTF-8 (byte 0x{error.object[error.start]:02x}). "
            "Save it as UTF-8."
        ) from None


def json_values(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value of JSON or JSON Lines, with the line on which it starts."""
    decoder, line, counted, position = json.JSONDecoder(), 1, 0, 0
    while (gap := _WHITE_SPACE.match(text, position)) and gap.end() < len(text):
        line += text.count("\n", counted, gap.end())
        counted = gap.end()
        try:
            value, position = decoder.raw_decode(text, counted)
        except json.JSONDecodeError as error:
            begun = f" in the value that starts on line {line}" if line != error.lineno else ""
            raise InputError(
                f"{name}, line {error.lineno}, column {error.colno}: "
                f"broken JSON{begun}: {error.msg}."
            ) from None
        except RecursionError:
            raise InputError(f"{name}, line {line}: the JSON is nested too deep.") from None
        except ValueError:
            raise InputError(f"{name}, line {line}: a number has too many digits.") from None
        yield line, value
