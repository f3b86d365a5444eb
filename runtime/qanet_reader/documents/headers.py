"""Finds the tables in a grid, and the header of each.

Few files mark a header. The evidence for one is words above columns of numbers, or else that it
opens the grid. A wrong header would be stated as a fact, so in doubt there is none.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, pairwise, zip_longest
from typing import NamedTuple

from qanet_reader.documents.cells import EMPTY, Row, cell_at, filled

_HEADER_ROWS, _HEADER_WORDS = 3, 30
_SAMPLE = 50  # Rows that say what a column holds, and columns among which a table may start.
_YEAR = re.compile(r"(?:[A-Z]{2}\W?)?(?:19|20)\d\d(?:[-/\u2013]\d+)*")


class Table(NamedTuple):
    header: Row  # Empty if there is none.
    rows: list[Row]


def tables_of(grid: list[Row]) -> Iterator[Table]:
    for part in _side_by_side(grid):
        above: Table | None = None
        for section in _sections(part):
            if len(filled(section[0])) == 1:  # Titles, or the names of groups of rows.
                yield Table([], section)
                continue
            for table in _headed(section, above):
                yield table
                above = table if table.header or above else None


def _side_by_side(grid: list[Row]) -> Iterator[list[Row]]:
    """An empty column parts two tables, if each has two columns and the second names its rows."""
    used = sorted({at for row in grid for at, cell in enumerate(row) if cell.pieces})
    used = used[:_SAMPLE]
    start = 0
    for (far, left), (right, beyond) in zip(pairwise(used), pairwise(used[2:]), strict=False):
        if far >= start and right > left + 1 and beyond == right + 1:
            cells = [cell for row in grid if (cell := cell_at(row, right)).pieces]
            if 2 * sum(cell.is_number for cell in cells) < len(cells) - 1:
                yield [row[start:right] for row in grid]
                start = right
    yield [row[start:] for row in grid] if start else grid


def _sections(grid: list[Row]) -> Iterator[list[Row]]:
    """Empty rows part them, and so do rows of one cell."""
    for count, rows in groupby(grid, lambda row: min(2, len(filled(row)))):
        if count:
            yield list(rows)


def _headed(rows: list[Row], above: Table | None) -> Iterator[Table]:
    """`above` is the last table, which these rows may continue."""
    width = max(sum(bool(cell.pieces) for cell in row) for row in rows)
    first = next(at for at, row in enumerate(rows) if _spans(row, width))
    count = _header_rows(rows[first:], width, is_first=above is None)
    if count:
        yield Table([], rows[:first])
        header, rows = _joined(rows[first : first + count]), rows[first + count :]
    else:
        header = above.header if above and _continues(rows, above) else []
    # A header may be repeated, as on each page. Other words above its numbers may be a new one.
    names = _texts(header)
    rows = [row for row in rows if _texts(row) != names]
    numeric = _numeric_columns(rows)
    ends = (
        at
        for at, row in enumerate(rows[:-1])
        if at and len(numeric) > 1 and _may_name(row) and _are_words(row, numeric)
    )
    end = next(ends, len(rows)) if header else len(rows)
    yield Table(header, rows[:end])
    if rows[end:]:
        yield Table([], rows[end:])


def _spans(row: Row, width: int) -> bool:
    """Whether it is as wide as its table, as a line above it is not. A corner may be empty."""
    count = sum(bool(cell.pieces) for cell in row)
    return count >= width or not row[0].pieces or (count == width - 1 and count > 2)


def _header_rows(rows: list[Row], width: int, *, is_first: bool) -> int:
    """How many of the first rows are a header."""
    most = min(_HEADER_ROWS, len(rows))
    marked = next((n for n in range(most) if not all(c.is_header for c in filled(rows[n]))), most)
    if marked:
        return marked
    top, *rest = rows
    if not (_may_name(top) or _has_years(top, rest)):
        return 0
    if not rest:  # Above the name of its first group of rows, or an empty row.
        return int(is_first and width > 2)
    is_merged = any(cell.goes_on or not cell.pieces for cell in top[1:]) or not top[0].pieces
    numeric = _numeric_columns(rest[1:])
    if rest[1:] and not any(cell.is_number for cell in rest[0]):  # Parts of columns, or units.
        has_gap = rest[0][0].text in ("", top[0].text)
        is_worded = bool(numeric) and _are_words(rest[0], numeric)
        if is_merged + has_gap + is_worded >= 2:
            return 2
    if any(
        c.text and c.text == cell_at(row, at).text
        for at, c in enumerate(top)
        for row in rest[:_SAMPLE]
    ):
        return int(_texts(top) in map(_texts, rest))  # A name does not recur among its values.
    numeric = _numeric_columns(rest)
    if width == 2:  # More often keys and values.
        return int(len(rest) > 2 and all(filled(row)[1].is_number for row in rest))
    return int(is_first or any(cell_at(top, column).pieces for column in numeric))


def _may_name(row: Row) -> bool:
    cells = filled(row)
    are_words = not any(c.is_number or "@" in c.text or "://" in c.text for c in cells)
    is_short = all(len(cell.text.split()) <= _HEADER_WORDS for cell in cells)
    return are_words and is_short and 2 * len({cell.text for cell in cells}) > len(cells) + 1


def _has_years(row: Row, rest: list[Row]) -> bool:
    """Whether its numbers are years or dates that name columns. One alone may be an amount."""
    years = {at for at, cell in enumerate(row) if _YEAR.fullmatch(cell.text)}
    numbers = {at for at, cell in enumerate(row) if cell.is_number}
    below = [bool(_YEAR.fullmatch(cell_at(r, at).text)) for r in rest[:_SAMPLE] for at in years]
    is_backed = len(years) > 1 or bool(_numeric_columns(rest) - years)
    return is_backed and numbers <= years and 2 * sum(below) < len(below)


def _numeric_columns(rows: list[Row]) -> set[int]:
    votes = Counter[int]()
    for row in rows[:_SAMPLE]:
        votes.update({at: 1 if c.is_number else -1 for at, c in enumerate(row) if c.pieces})
    return {column for column, vote in votes.items() if vote > 0}


def _are_words(row: Row, columns: set[int]) -> bool:
    return all(any(map(str.isalpha, cell_at(row, column).text)) for column in columns)


def _continues(rows: list[Row], above: Table) -> bool:
    """They have its columns, with numbers in the same ones or with values that it has too."""
    columns = {at for row in rows for at, cell in enumerate(row) if cell.pieces}
    named = {at for at, cell in enumerate(above.header) if cell.pieces}
    if len(columns - named) > (0 not in named) or 2 * len(columns) <= len(named):
        return False
    numeric = _numeric_columns(rows)
    if not above.rows or any(cell.is_header for cell in above.header):
        return bool(numeric) or any(cell.is_header for cell in above.header)
    if numeric != _numeric_columns(above.rows) & columns:
        return False
    known = {(at, cell.text) for row in above.rows for at, cell in enumerate(row) if cell.pieces}
    return bool(numeric) or any((at, cell.text) in known for at, cell in enumerate(rows[0]))


def _joined(rows: list[Row]) -> Row:
    """Each column's names from the top down, as in "Price Night"."""
    header = rows[0]
    for row in rows[1:]:
        groups, header = header, []
        for upper, lower in zip_longest(groups, row, fillvalue=EMPTY):
            if upper.pieces and lower.pieces and upper.text != lower.text:
                lower = replace(lower, pieces=[*upper.pieces, lower.glue(" "), *lower.pieces])
            header.append(lower if lower.pieces else upper)
    return header


def _texts(row: Row) -> list[str]:
    return [cell.text for cell in filled(row)]
