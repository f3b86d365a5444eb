"""How large a file may be. docs/formats.md lists these."""

from qanet_reader.errors import InputError
from qanet_reader.text.requests import MAX_CHARACTERS

MAX_BYTES = 2**28  # A PDF or an Office file, and what it unpacks to.
MAX_MARKUP_BYTES = 2**25  # A file whose markup is parsed in Python.
MAX_NESTING = 256
MAX_CELLS = 500_000  # Filled ones, in a workbook.
MAX_SLOTS = 2_000_000  # Its filled rows times its filled columns.


def check_length(characters: int, name: str) -> None:
    if characters > MAX_CHARACTERS:
        raise InputError(
            f"{name}: the text passes the limit of {MAX_CHARACTERS:,} characters. Split it."
        )


def check_nesting(depth: int, name: str) -> None:
    if depth > MAX_NESTING:
        raise InputError(
            f"{name}: its parts are nested over {MAX_NESTING} deep, which is the limit."
        )
