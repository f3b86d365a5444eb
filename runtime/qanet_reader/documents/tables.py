"""Spells a table's rows out, as in "For Cedar, the Floor is 5."

From anything terser than a sentence, a reader often takes the neighbouring column's number.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

_LABEL_WORDS = 8  # A longer cell names neither a column nor a row.
_MERGED_COLUMNS = 50  # Merged cells are followed this far across a table.


class Piece(NamedTuple):
    text: str
    number: int
    source: int | None


class Cell(NamedTuple):
    pieces: list[Any]
    is_header: bool
    rows: int = 1  # How many it is merged across.
    columns: int = 1
    goes_on: bool = False  # It is a further column of the cell to its left.

    @property
    def text(self) -> str:
        return "".join(piece.text for piece in self.pieces)

    @property
    def is_label(self) -> bool:
        return 0 < len(self.text.split()) <= _LABEL_WORDS


def spelt_out(rows: list[list[Cell]]) -> Iterator[list[Piece]]:
    """The pieces of each row that holds anything."""
    rows = [row for row in _grid(rows) if _filled(row)]
    width = max((len(_filled(row)) for row in rows), default=0)
    header, header_end = list[Cell](), 0
    for number, row in enumerate(rows):
        filled, is_last = _filled(row), number == len(rows) - 1
        if not header and number < 3 and not is_last and _is_header(row, width):
            header, header_end = row, number + 1
        elif header and number == header_end and not is_last and _subdivides(header, row):
            header, header_end = list(map(_joined, header, row + header[len(row) :])), number + 1
        elif header and len(filled) > 1:
            yield list(_statements(header, row))
        else:
            is_pair = len(filled) == 2 and not filled[0].text.endswith(":")
            joint = ": " if is_pair else " | " if filled[2:] else " "
            yield [
                p for at, c in enumerate(filled) for p in (_glue(joint * (at > 0), c), *c.pieces)
            ]


def _grid(rows: list[list[Cell]]) -> Iterator[list[Cell]]:
    """A cell for each column. A merged label is repeated, since it holds for all that it spans."""
    above: dict[int, Cell] = {}
    for row in rows:
        grid, waiting = list[Cell](), row[::-1]
        while waiting or any(column >= len(grid) for column in above):
            if len(grid) in above:
                grid.append(above[len(grid)])
                continue
            grid.append(cell := waiting.pop() if waiting else Cell([], False))
            further = min(cell.columns - 1, _MERGED_COLUMNS - len(grid))
            grid += [_repeated(cell)._replace(goes_on=True)] * further if further > 0 else []
        yield grid
        above = {
            column: _repeated(cell)._replace(rows=cell.rows - 1)
            for column, cell in enumerate(grid[:_MERGED_COLUMNS])
            if cell.rows > 1
        }


def _repeated(cell: Cell) -> Cell:
    return cell if cell.is_label and len(cell.text) <= 100 else cell._replace(pieces=[])


def _filled(row: list[Cell]) -> list[Cell]:
    return [cell for cell in row if cell.pieces and not cell.goes_on]


def _subdivides(header: list[Cell], row: list[Cell]) -> bool:
    """As "Day" and "Night" do under a merged "Price"."""
    filled = _filled(row)
    is_marked = all(cell.is_header for cell in filled) or row[0].text in ("", header[0].text)
    return is_marked and any(c.goes_on for c in header) and all(c.is_label for c in filled)


def _joined(upper: Cell, lower: Cell) -> Cell:
    if upper.pieces and lower.pieces and upper.text != lower.text:
        return lower._replace(pieces=[*upper.pieces, _glue(" ", lower), *lower.pieces])
    return lower if lower.pieces else upper


def _is_header(row: list[Cell], width: int) -> bool:
    """Two unmarked columns are more often keys and values."""
    named = [cell for cell in row if cell.pieces]
    if len(named) < max(2, width - 1) or not all(cell.is_label for cell in named):
        return False
    if len(_filled(row)) == 1 and row[0].pieces:  # A title across the table.
        return False
    is_worded = any(map(str.isalpha, "".join(cell.text for cell in named)))
    return all(cell.is_header for cell in named) or (width > 2 and is_worded)


def _statements(header: list[Cell], row: list[Cell]) -> Iterator[Piece]:
    subject = next(cell for cell in row if cell.pieces)
    for column, cell in enumerate(row):
        if not cell.pieces or (cell.goes_on and cell.pieces is subject.pieces):
            continue
        if cell is not subject:
            yield _glue(" ", cell)
        if column < len(header) and header[column].pieces:
            if cell is not subject and subject.is_label:
                yield from (_glue("For ", cell), *subject.pieces)
                yield _glue(f", the {header[column].text} is ", cell)
            else:
                yield _glue(f"{header[column].text}: ", cell)
        yield from cell.pieces
        if not cell.text.endswith((".", "!", "?")):
            yield _glue(".", cell)


def _glue(text: str, cell: Cell) -> Piece:
    return cell.pieces[0]._replace(text=text)
