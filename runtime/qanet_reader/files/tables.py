"""Reads the rows of CSV, TSV and Parquet files, and knows what people call their columns."""

import ast
import csv
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from qanet_reader.errors import InputError
from qanet_reader.text.records import Record

# Our name for each column, and its other names from the likeliest down.
_COLUMNS = {
    "id": ("question_id", "qid", "qas_id", "q_review_id"),
    "question": ("question_text", "query"),
    "context": ("passage", "paragraph", "context_text", "document", "review", "story", "text"),
    "answers": ("answer_text", "answer", "human_ans_spans", "text"),
    "answer_start": ("start", "answer_starts", "start_char", "start_position", "human_ans_indices"),
    "answer_end": ("end", "end_char", "end_position"),
}
_OPTIONS = ("is_impossible", "top_k", "always_answer", "distinct", "attention")
_TITLE_ROWS = 10  # The most that may stand above the header.


def plain(name: str) -> str:
    return re.sub(r"[\s.-]+", "_", name.strip().lower())


def with_our_names(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields, and those with another usual name under ours too."""
    unused = {plain(name): value for name, value in fields.items()}
    renamed = {name: unused[name] for name in _OPTIONS if name in unused}
    for ours, others in _COLUMNS.items():
        if name := next((name for name in (ours, *others) if name in unused), None):
            renamed[ours] = unused.pop(name)
    return renamed | fields


def is_table(name: str, start: str) -> bool:
    """By its name, or else by not starting as JSON does."""
    suffix = re.search(r"\.(csv|tsv|jsonl?)(\.\w+)?$", name.lower())
    if suffix:
        return suffix[1] in ("csv", "tsv")
    return start.lstrip()[:1] not in ("", "{", "[")


def table_rows(
    text: str, name: str, needed: tuple[str, ...] = ("question", "context")
) -> Iterator[Record]:
    """Each row under the first one that names the `needed` columns, whatever parts its cells."""
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    for delimiter in ",\t;|":
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
        for header in islice(rows, _TITLE_ROWS + 1):
            known = {*with_our_names(dict.fromkeys(header)), *map(plain, header)}
            if known.issuperset(needed):
                rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
                return _records(rows, header, name)
    raise InputError(
        f"{name}: this is neither JSON, nor a table whose header names the columns "
        f"{' and '.join(needed)}."
    )


def _records(rows: Any, header: list[str], name: str) -> Iterator[Record]:
    names = [plain(cell) for cell in header]
    if twice := next((cell for cell in names if cell and names.count(cell) > 1), None):
        raise InputError(f'{name}: two columns are named "{twice}". Rename one.')
    line, has_begun = 1, False
    try:
        for row in rows:
            place, line = f"{name}, line {line}", rows.line_num + 1
            if row == header or not has_begun or not any(map(str.strip, row)):
                has_begun = has_begun or row == header
                continue
            if any(map(str.strip, row[len(header) :])):
                raise InputError(
                    f"{place}: the row has {len(row)} cells, and the header {len(header)}. Put "
                    "quotes around a cell that holds the separator."
                )
            # A spreadsheet may leave out a row's last cells if they are empty.
            cells = with_our_names(dict(zip(names, row + [""] * len(header), strict=False)))
            if "question" in cells and not (cells["question"] + cells["context"]).strip():
                raise InputError(f"{place}: the row has no question and no context. Remove it.")
            yield Record(_typed(cells), place)
    except csv.Error as error:
        raise InputError(f"{name}, line {line}: the row's quotes are broken: {error}.") from None


def _typed(cells: dict[str, Any]) -> dict[str, Any]:
    for name in ("id", "answer_start", "answer_end", *_OPTIONS):
        if name in cells:
            cells[name] = cells[name].strip() or None
    for name in _OPTIONS:
        with suppress(ValueError, RecursionError):
            if cells.get(name):
                value = json.loads(cells[name].lower())
                cells[name] = bool(value) if name != "top_k" and value in (0, 1) else value
    if pair := re.fullmatch(r"[(\[](-?\d+), *(-?\d+)[)\]]", cells.get("human_ans_indices", "")):
        cells["answer_start"], cells["answer_end"] = pair.groups()
    for name in ("answers", "answer_start"):
        if re.match(
            r"""\[(?:\]$|\{|["'])|\{["']""" if name == "answers" else r"\[", cells.get(name) or ""
        ):
            cells[name] = _literal(cells[name])
    return cells


# NumPy parts values by white space alone, where Python would join strings or refuse numbers.
_VALUE = re.compile(
    r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|\d[\d.]*+|\})(\s+(?=['"{\d-]))?""", re.DOTALL
)


def _literal(cell: str) -> Any:
    """A list or an object as JSON, Python or NumPy write it into a cell, or else the cell."""

    class WithoutArrays(ast.NodeTransformer):
        def visit_Call(self, node: ast.Call) -> ast.AST:
            return node.args[0]

    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    with suppress(ValueError, SyntaxError, TypeError, IndexError, RecursionError, MemoryError):
        source = _VALUE.sub(lambda value: value[1] + "," * bool(value[2]), cell)
        return ast.literal_eval(WithoutArrays().visit(ast.parse(source, mode="eval")))
    return cell


def is_parquet(stream: io.BufferedReader) -> bool:
    return stream.peek(4).startswith(b"PAR1")


def parquet_rows(stream: io.BufferedReader, name: str) -> Iterator[Record]:
    try:
        from pyarrow import ArrowException, BufferReader, parquet
    except ImportError:
        raise InputError(
            f"{name}: this is a Parquet file. Install pyarrow, which is the `parquet` extra."
        ) from None
    try:
        rows = parquet.ParquetFile(BufferReader(stream.read())).read().to_pylist()
    except (ArrowException, OSError) as error:
        raise InputError(f"{name}: this Parquet file is cut off or damaged: {error}") from None
    return (Record(with_our_names(row), f"{name}, row {n}") for n, row in enumerate(rows, start=1))
