"""Finds the lines, columns, tables and running headers among a PDF's runs of text."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from statistics import mean

from qanet_reader.documents.formats.pdf_text import Run

Row = list[Run]  # The runs of one baseline, from left to right.
Table = list[list[Run | None]]
_MARKER = re.compile(r"(?![^\W\d]{2}).{1,2}")  # Of a list's item, which "ID" is not.
_PROSE_WORDS = 4.5  # In a line of a column, on average. A table's cells have fewer.


def rows_of(runs: list[Run]) -> list[Row]:
    rows: list[Row] = []
    for run in runs:
        last = rows[-1][-1] if rows else None
        if last and abs(run.y - last.y) < 0.5 * last.size and run.left > last.left:
            rows[-1].append(run)
        else:
            rows.append([run])
    return rows


def joined(row: Row) -> Run:
    longest = max(row, key=lambda run: len(run.text))
    return replace(
        longest, text=" ".join(run.text for run in row), left=row[0].left, right=row[-1].right
    )


def take_margins(pages: list[list[Row]]) -> dict[str, int]:
    """Take off the top and bottom lines that recur, and give the first page of each."""
    places: dict[tuple[str, int], list[tuple[int, Row]]] = defaultdict(list)
    for number, rows in enumerate(pages):
        by_height = sorted(rows, key=lambda row: row[0].y)
        headers = {  # Of tables. Each page may repeat one.
            id(row)
            for row, below in pairwise(by_height)
            if len(row) == len(below) and _lines_up(below, row, row)
        }
        for edge in (by_height, by_height[::-1]):
            for row in (row for row in edge[:2] if id(row) not in headers):
                text = re.sub(r"\d+|^[ivxlc]+$", "#", joined(row).text)
                places[text, round(row[0].y / 6)].append((number, row))
    margins: dict[str, int] = {}
    for (text, _), seen in places.items():
        numbers = {number for number, _ in seen}
        # Lines that differ in more than a page's number are content, such as a table's rows.
        values = [(n, list(map(int, re.findall(r"\d{1,9}", joined(row).text)))) for n, row in seen]
        columns = zip(*(v for _, v in values), strict=False)
        is_fixed = all(
            len(set(c)) == 1 or len({v - n for v, (n, _) in zip(c, values, strict=True)}) == 1
            for c in columns
        )
        if len(numbers) >= 2 and is_fixed and (len(numbers) >= min(3, len(pages)) or "#" in text):
            for number, row in seen:
                pages[number] = [other for other in pages[number] if other is not row]
            if len(re.sub(r"(?i)\b(page|of)\b|\W", "", text)) > 2:
                margins.setdefault(joined(seen[0][1]).text, seen[0][0] + 1)
    return margins


def in_reading_order(rows: list[Row]) -> Iterator[Run | Table]:
    """Lines, and tables. Columns that were drawn line by line, across the page, are parted."""
    at = 0
    while at < len(rows):
        first, stop = rows[at], _end_of_columns(rows, at, at + 1)
        grid = [_by_column(row, first) for row in rows[at:stop]]
        columns = [[cell for cell in column if cell] for column in zip(*grid, strict=True)]
        is_short = sum(len(row) > 1 for row in rows[at:stop]) < 2
        if (is_short and not _runs_on(rows, at, stop)) or _MARKER.fullmatch(first[0].text):
            yield joined(first)
            stop = at + 1
        elif all(
            mean(len(run.text.split()) for run in column) >= _PROSE_WORDS for column in columns
        ):
            yield from (line for column in columns for line in column)
        else:
            while _runs_on(rows, at, stop):
                stop = _end_of_columns(rows, at, stop + 1)
            yield _table([_by_column(row, first) for row in rows[at:stop]])
        at = stop


def _end_of_columns(rows: list[Row], first: int, stop: int) -> int:
    while stop < len(rows) and _lines_up(rows[stop], rows[first], rows[stop - 1]):
        stop += 1
    return stop


def _runs_on(rows: list[Row], first: int, stop: int) -> bool:
    """Whether the table that ends its page at `stop` goes on at the top of the next."""
    if stop == len(rows) or rows[stop][0].page != rows[stop - 1][0].page + 1:
        return False
    return len(rows[stop]) > 1 and _fits(rows[stop], rows[first])


def _column_of(run: Run, first: Row) -> int | None:
    """The one whose first run it overlaps, if it overlaps no other."""
    touched = [n for n, top in enumerate(first) if run.left < top.right and top.left < run.right]
    return touched[0] if len(touched) == 1 else None


def _lines_up(row: Row, first: Row, previous: Row) -> bool:
    is_below = 0 < row[0].y - previous[0].y < 3 * previous[0].size
    return is_below and row[0].page == previous[0].page and _fits(row, first)


def _fits(row: Row, first: Row) -> bool:
    return len(first) > 1 and all(_column_of(run, first) is not None for run in row)


def _by_column(row: Row, first: Row) -> list[Run | None]:
    cells = [
        [run for run in row if run is top or _column_of(run, first) == n]
        for n, top in enumerate(first)
    ]
    return [joined(cell) if cell else None for cell in cells]


def _table(grid: Table) -> Table:
    table: Table = []
    for row in grid:
        if row[0] or not table:
            table.append(row)
        else:  # Cells that are wrapped.
            pairs = zip(table[-1], row, strict=True)
            table[-1] = [joined([old, new]) if old and new else old or new for old, new in pairs]
    return table
