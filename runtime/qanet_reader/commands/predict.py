"""`predict`: a result for each request of a file."""

import argparse
import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import islice
from typing import Any, BinaryIO

from qanet_reader.api import BaseReader
from qanet_reader.errors import InputError
from qanet_reader.files.requests import read_requests
from qanet_reader.files.streams import STANDARD_INPUT, existing_path, name_of
from qanet_reader.files.writing import atomic_write, is_stream, open_stream
from qanet_reader.lines import load_line, results_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        nargs="?",
        default=STANDARD_INPUT,
        help="JSON Lines, a JSON list, a SQuAD file or a table; standard input if none",
    )
    parser.add_argument("--output-file", help="in place of standard output")
    parser.add_argument(
        "--batch-size", type=int, help="256 for a file, and 1 for a pipe, which is answered at once"
    )


def run(args: argparse.Namespace, reader: BaseReader) -> None:
    source, name = existing_path(args.file), name_of(args.file)
    file = "/dev/stdin" if source == STANDARD_INPUT else source
    output = args.output_file
    for read in filter(os.path.isfile, (file, args.model)):
        if output and os.path.isfile(output) and os.path.samefile(read, output):
            raise InputError(f"{output}: this is one of the inputs. Name another output file.")
    size = (256 if os.path.isfile(file) else 1) if args.batch_size is None else args.batch_size
    if size < 1:
        raise InputError("--batch-size must be at least 1.")

    def lines() -> Iterator[tuple[dict[str, Any], str]]:
        requests, seen = read_requests(source, name, load_line), 0
        while batch := list(islice(requests, size)):
            for result in results_of(batch, reader.pipeline.answer, seen):
                yield result, (line := json.dumps(result) + "\n")
                if not output:
                    sys.stdout.write(line)
            sys.stdout.flush()
            seen += len(batch)

    write_results(lines(), name, output)


def write_results(lines: Iterable[tuple[dict[str, Any], str]], name: str, path: str | None) -> None:
    """If no result is an answer, that is an error, and an earlier output is kept."""
    had_output = path is not None and os.path.isfile(path)
    with ExitStack() as stack:
        output, count = _open(path, stack), 0
        errors: list[str] = []  # Those before the first line that could be used.
        for count, (result, line) in enumerate(lines, start=1):
            if output:
                output.write(line.encode())
                output.flush()
            if "error" in result and len(errors) == count - 1:
                errors.append(result["error"])
        cause = f"no line could be used. The first: {errors[0]}" if errors else "it is empty."
        failure = InputError(f"{name}: {cause}") if len(errors) == count else None
        if failure and had_output:
            raise failure
    if failure:
        raise failure


def _open(name: str | None, stack: ExitStack) -> BinaryIO | None:
    if not name:
        return None
    if is_stream(name):
        return stack.enter_context(open_stream(name))
    return stack.enter_context(stack.enter_context(atomic_write(name)).open("wb"))
