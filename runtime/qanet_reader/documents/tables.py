"""Spells a table's rows out, as in "Seats of Cedar: 22.", which a reader can answer from."""

from collections.abc import Iterator
from typing import Any, NamedTuple

_LABEL_WORDS = 8  # A longer cell names neither a column nor a row.


class Piece(NamedTuple):
    text: str
    number: int
    source: int | None


class Cell(NamedTuple):
    pieces: list[Any]
    is_header: bool

    @property
    def text(self) -> str:
        return "".join(piece.text for piece in self.pieces)

    @property
    def is_label(self) -> bool:
        return 0 < len(self.text.split()) <= _LABEL_WORDS


def spelt_out(rows: list[list[Cell]]) -> Iterator[list[Piece]]:
    """The pieces of each row that holds anything."""
    rows = [row for row in rows if any(cell.pieces for cell in row)]
    width = max((sum(bool(cell.pieces) for cell in row) for row in rows), default=0)
    header: list[Cell] = []
    for number, row in enumerate(rows):
        filled = [cell for cell in row if cell.pieces]
        if not header and number < min(3, len(rows) - 1) and _is_header(row, width):
            header = row
        elif header and len(filled) > 1:
            yield list(_statements(header, row))
        else:
            joint = (
                ": "
                if len(filled) == 2 and not filled[0].text.endswith(":")
                else " | "
                if filled[2:]
                else " "
            )
            yield [
                p for at, c in enumerate(filled) for p in (_glue(joint * (at > 0), c), *c.pieces)
            ]


def _is_header(row: list[Cell], width: int) -> bool:
    """Two unmarked columns are more often keys and values."""
    filled = [cell for cell in row if cell.pieces]
    if len(filled) < max(2, width - 1) or not all(cell.is_label for cell in filled):
        return False
    is_worded = any(map(str.isalpha, "".join(cell.text for cell in filled)))
    return all(cell.is_header for cell in filled) or (width > 2 and is_worded)


def _statements(header: list[Cell], row: list[Cell]) -> Iterator[Piece]:
    subject = next(cell for cell in row if cell.pieces)
    for column, cell in enumerate(row):
        if not cell.pieces:
            continue
        if cell is not subject:
            yield _glue(" ", cell)
        if column < len(header) and header[column].pieces:
            yield _glue(header[column].text, cell)
            if cell is not subject and subject.is_label:
                yield from (_glue(" of ", cell), *subject.pieces)
            yield _glue(": ", cell)
        yield from cell.pieces
        if not cell.text.endswith((".", "!", "?")):
            yield _glue(".", cell)


def _glue(text: str, cell: Cell) -> Piece:
    return cell.pieces[0]._replace(text=text)
