"""Ends a command with one line, and not a traceback, for an error that the user can correct."""

import io
import os
import sys
from collections.abc import Callable

from qanet_reader.errors import InputError
from qanet_reader.text.cleaning import printable


def report_errors(
    run: Callable[[], object], program: str, other_kinds: tuple[type[Exception], ...] = ()
) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # The terminal may lack a character.
        sys.stdout.reconfigure(errors="backslashreplace")
    kinds: tuple[type[Exception], ...] = (InputError, OSError, *other_kinds)
    try:
        run()
        sys.stdout.flush()
    except kinds as error:
        if os.environ.get(f"{program.upper()}_DEBUG"):
            raise
        try:
            sys.stdout.flush()
        except OSError:  # Or Python would try again as it exits, and report that too.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        # Whoever was reading has had enough. A run of `allennlp` that this cuts short has failed.
        if not (isinstance(error, BrokenPipeError) and program == "qanet"):
            sys.exit(f"{program}: error: {printable(str(error))}")
