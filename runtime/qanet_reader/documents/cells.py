"""A table's cells, and the grid that they make."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

_LABEL_WORDS = 8  # A longer cell does not name a row.
_MERGED_COLUMNS = 50  # Merged cells are followed this far across a table.
# An amount with its unit, a date, a time or a code such as "E-104", but not "Q1" or "Room 4".
_NUMBER = re.compile(r"[\W\d]*\d[\W\d]*(?:[^\W\d]{1,3}\W?)?|[A-Z]{1,4}\W?\d{3,}[\W\d]*")


class Piece(NamedTuple):
    text: str
    number: int
    source: int | None


@dataclass
class Cell:
    pieces: list[Any] = field(default_factory=list)
    is_header: bool = False  # By the file's own markup.
    rows: int = 1  # How many it is merged across.
    columns: int = 1
    goes_on: bool = False  # It is a further column of the cell to its left.

    @cached_property
    def text(self) -> str:
        return "".join(piece.text for piece in self.pieces)

    @cached_property
    def is_number(self) -> bool:
        return len(self.text) < 40 and bool(_NUMBER.fullmatch(self.text))

    @property
    def is_label(self) -> bool:
        return 0 < len(self.text.split()) <= _LABEL_WORDS

    def glue(self, text: str) -> Piece:
        """Words of our own, at this cell's place."""
        return Piece(text, *self.pieces[0][1:])


Row = list[Cell]
EMPTY = Cell()


def filled(row: Row) -> Row:
    return [cell for cell in row if cell.pieces and not cell.goes_on]


def cell_at(row: Row, column: int) -> Cell:
    return row[column] if column < len(row) else EMPTY


def grid_of(rows: list[Row]) -> Iterator[Row]:
    """A cell for each column. A merged label is repeated, since it holds for all that it spans."""
    above: dict[int, Cell] = {}
    for row in rows:
        grid, waiting = list[Cell](), row[::-1]
        while waiting or any(column >= len(grid) for column in above):
            if len(grid) in above:
                grid.append(above[len(grid)])
                continue
            grid.append(cell := waiting.pop() if waiting else EMPTY)
            further = min(cell.columns - 1, _MERGED_COLUMNS - len(grid))
            grid += [_repeated(cell, goes_on=True)] * further if further > 0 else []
        yield grid
        above = {
            column: _repeated(cell, rows=cell.rows - 1)
            for column, cell in enumerate(grid[:_MERGED_COLUMNS])
            if cell.rows > 1
        }


def _repeated(cell: Cell, **changes: Any) -> Cell:
    is_short = cell.is_label and len(cell.text) <= 100
    return replace(cell, pieces=cell.pieces if is_short else [], **changes)
