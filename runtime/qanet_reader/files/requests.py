"""Reads the questions that `predict` answers."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

from qanet_reader.errors import InputError
from qanet_reader.files import tables
from qanet_reader.files.streams import PathOrStr, json_values, lines_of, opened


def read_requests(location: PathOrStr, name: str, load_line: Callable[[str], Any]) -> Iterator[Any]:
    """The rows of a table, the entries of a JSON list, or else each line as soon as it arrives."""
    with opened(location, name) as stream:
        if tables.is_parquet(stream):
            yield from (row.fields for row in tables.parquet_rows(stream, name))
            return
        lines, head = lines_of(stream, name), [""]
        while not head[-1].strip() and (line := next(lines, None)) is not None:
            head.append(line)
        first = head[-1].strip()
        is_header = "question" in first.lower() and ":" not in first
        if tables.is_table(name, first if is_header else ""):
            yield from (row.fields for row in tables.table_rows("".join(chain(head, lines)), name))
            return
        if first.startswith("["):
            head += lines
            if (listed := _as_list("".join(head), name)) is not None:
                yield from listed
                return
        yield from (load_line(line) for line in chain(head, lines) if line.strip())


def _as_list(text: str, name: str) -> list[Any] | None:
    """None if it is JSON Lines whose first line is a bad one."""
    try:
        (_, first), *others = json_values(text, name)
    except InputError:
        if ".jsonl" not in name:
            raise
        return None
    return None if others else first
