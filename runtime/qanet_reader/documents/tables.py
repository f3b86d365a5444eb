"""Spells a table's rows out, as in "For Cedar, the Floor is 5."

From anything terser than a sentence, a reader often takes the neighbouring column's number.
"""

import re
from collections.abc import Iterator

from qanet_reader.documents.cells import Cell, Piece, Row, cell_at, filled, grid_of
from qanet_reader.documents.headers import tables_of

STATEMENT = re.compile(
    r"""(?<=[.!?][ ])For[ ].{1,200}?,[ ](?P<label>(?:the[ ]|").{1,200}?)[ ]is[ ]
    (?P<value>.+?)\.?(?=(?<=[.!?])[ ]For[ ]|$)""",
    re.MULTILINE | re.VERBOSE,
)
_AMOUNT = re.compile(r"\W?\d[\d, ]*(?:\.\d+)? ?\D{0,3}")
_KEY = re.compile(r"(?i:(?<![a-z])(?:id|no|nr|number|code|key|ref|year|rank|port))\b|I[Dd]$|#")
_NAMING_COLUMNS = 30  # A row's name is among so many.
_DISTINCT = 0.8  # The share of a column's cells that differ, if it names its rows.


def spelt_out(rows: list[Row]) -> Iterator[list[Piece]]:
    """The pieces of each row that holds anything."""
    for header, body in tables_of(list(grid_of(rows))):
        if not header or not body:
            yield from map(_as_it_stands, filter(None, [header, *body]))
        else:
            naming = _naming_column(body)
            if naming and _opens_with_amounts(header, body):
                header, *body = (_moved_first(row, naming) for row in (header, *body))
                naming = 0
            yield from (list(_statements(header, row, naming)) for row in body)


def _as_it_stands(row: Row) -> list[Piece]:
    cells = filled(row)
    is_pair = len(cells) == 2 and not cells[0].text.endswith(":")
    joint = ": " if is_pair else " | " if cells[2:] else " "
    return [p for at, cell in enumerate(cells) for p in (cell.glue(joint * (at > 0)), *cell.pieces)]


def _naming_column(rows: list[Row]) -> int | None:
    """The first with short words that tell the rows apart, as an ID's or a date's do not."""
    for column in range(min(_NAMING_COLUMNS, max(map(len, rows)))):
        cells = [cell_at(row, column) for row in rows]
        names = {c.text for c in cells if c.is_label and not c.is_number and not c.goes_on}
        if len(names) >= _DISTINCT * len(rows):
            return column
    return None


def _opens_with_amounts(header: Row, rows: list[Row]) -> bool:
    """Beside a name, an amount would be taken for the answer. A key or a date is not."""
    column = next(at for at, cell in enumerate(rows[0]) if cell.pieces)
    amounts = sum(bool(_AMOUNT.fullmatch(cell_at(row, column).text)) for row in rows)
    return 2 * amounts > len(rows) and not _KEY.search(cell_at(header, column).text)


def _moved_first(row: Row, column: int) -> Row:
    return [cell_at(row, column), *row[:column], *row[column + 1 :]]


def _statements(header: Row, row: Row, naming: int | None) -> Iterator[Piece]:
    """A name that is not in the first column comes with the first: "For Ann Reed (104)"."""
    first = next(cell for cell in row if cell.pieces)
    name = first if naming is None or not cell_at(row, naming).is_label else row[naming]
    for column, cell in enumerate(row):
        if not cell.pieces or (cell.goes_on and cell.pieces is first.pieces):
            continue
        if cell is not first:
            yield cell.glue(" ")
        if label := cell_at(header, column).text:
            if cell is not first and (subject := _subject(first, name, cell)):
                is_name = header[column].is_label and not label.endswith("?")
                joint = f", the {label} is " if is_name else f', "{label.rstrip("?.:")}" is '
                yield from (cell.glue("For "), *subject, cell.glue(joint))
            else:
                yield cell.glue(f"{label}: ")
        yield from cell.pieces
        if not cell.text.endswith((".", "!", "?")):
            yield cell.glue(".")


def _subject(first: Cell, name: Cell, cell: Cell) -> list[Piece]:
    if name is first or name is cell:
        return first.pieces if first.is_label else []
    if not first.is_label:
        return name.pieces
    return [*name.pieces, first.glue(" ("), *first.pieces, first.glue(")")]
