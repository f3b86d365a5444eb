"""Reads the questions that `allennlp predict` answers."""

import json
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

from more_itertools import spy

from qanet_plugin.data.formats import tables
from qanet_plugin.data.formats.text import json_values, lines_of, name_of, opened
from qanet_plugin.locations import PathOrStr


def read_requests(location: PathOrStr, load_line: Callable[[str], Any]) -> Iterator[Any]:
    """The rows of a table, the entries of a JSON list, or else each line as soon as it arrives."""
    name = name_of(location)
    with opened(location) as stream:
        if tables.is_parquet(stream):
            yield from (row.fields for row in tables.parquet_rows(stream, name))
            return
        lines, head = lines_of(stream, name), [""]
        while not head[-1].strip() and (line := next(lines, None)) is not None:
            head.append(line)
        first = head[-1].strip()
        if tables.is_table(name, first) and (
            tables.is_table(name, "") or "question" in first.lower()
        ):
            yield from (row.fields for row in tables.table_rows("".join(chain(head, lines)), name))
            return
        if first.startswith("["):
            others, lines = (
                spy(line for line in lines if line.strip()) if _is_json(first) else ([], lines)
            )
            if not others:
                for _, value in json_values("".join(chain(head, lines)), name):
                    yield from value if isinstance(value, list) else [value]
                return
        yield from (load_line(line) for line in chain(head, lines) if line.strip())


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
