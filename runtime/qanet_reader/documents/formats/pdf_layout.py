"""Finds the lines, columns, tables and running headers among a PDF's runs of text."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from statistics import mean

from qanet_reader.documents.formats.pdf_text import Run

Row = list[Run]  # The runs of one baseline, from left to right.
Table = list[list[str]]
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
        for edge in (by_height, by_height[::-1]):
            for row in edge[:2]:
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
        first, stop = rows[at], at + 1
        while len(first) > 1 and stop < len(rows) and _lines_up(rows[stop], first, rows[stop - 1]):
            stop += 1
        grid = [_by_column(row, first) for row in rows[at:stop]]
        columns = [[cell for cell in column if cell] for column in zip(*grid, strict=True)]
        if sum(len(row) > 1 for row in rows[at:stop]) < 2 or len(columns[0][0].text) < 3:
            yield joined(first)
            stop = at + 1
        elif all(
            mean(len(run.text.split()) for run in column) >= _PROSE_WORDS for column in columns
        ):
            yield from (line for column in columns for line in column)
        else:
            yield _table(grid)
        at = stop


def _column_of(run: Run, first: Row) -> int | None:
    """The one whose first run it overlaps, if it overlaps no other."""
    touched = [n for n, top in enumerate(first) if run.left < top.right and top.left < run.right]
    return touched[0] if len(touched) == 1 else None


def _lines_up(row: Row, first: Row, previous: Row) -> bool:
    is_below = 0 < row[0].y - previous[0].y < 3 * previous[0].size
    return is_below and all(_column_of(run, first) is not None for run in row)


def _by_column(row: Row, first: Row) -> list[Run | None]:
    cells = [
        [run for run in row if run is top or _column_of(run, first) == n]
        for n, top in enumerate(first)
    ]
    return [joined(cell) if cell else None for cell in cells]


def _table(grid: list[list[Run | None]]) -> Table:
    table: Table = []
    for row in grid:
        texts = [cell.text if cell else "" for cell in row]
        if texts[0] or not table:
            table.append(texts)
        else:  # Cells that are wrapped.
            table[-1] = [f"{old} {new}".strip() for old, new in zip(table[-1], texts, strict=True)]
    return table
