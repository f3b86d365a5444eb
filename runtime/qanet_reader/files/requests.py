"""Reads the questions that `predict` answers."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

from qanet_reader.errors import InputError
from qanet_reader.files import tables
from qanet_reader.files.streams import PathOrStr, json_values, lines_of, opened


def read_requests(location: PathOrStr, name: str, load_line: Callable[[str], Any]) -> Iterator[Any]:
    """The rows of a table, the questions of a JSON document, or each line as soon as it arrives."""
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
        values = None
        if first.startswith("[") or first == "{":
            head += lines
            values = _of_document("".join(head), name)
        if values is None:
            values = (load_line(line) for line in chain(head, lines) if line.strip())
        for value in values:
            yield from _flattened(value)


def _of_document(text: str, name: str) -> Iterable[Any] | None:
    """None if it is JSON Lines whose first line is a bad one."""
    try:
        (_, first), *others = json_values(text, name)
    except InputError:
        if ".jsonl" not in name:
            raise
        return None
    if isinstance(first, dict):
        return [first, *(value for _, value in others)]
    return None if others else first


def _flattened(value: Any) -> Iterator[Any]:
    """The questions of a SQuAD file, article or paragraph. Anything else is one request."""
    for article in _children(value, "data"):
        for paragraph in _children(article, "paragraphs"):
            for question in _children(paragraph, "qas"):
                is_nested = question is not paragraph and isinstance(question, dict)
                yield {"context": paragraph.get("context")} | question if is_nested else question


def _children(value: Any, key: str) -> list[Any]:
    holds = isinstance(value, dict) and "question" not in value and isinstance(value.get(key), list)
    return value[key] if holds else [value]
