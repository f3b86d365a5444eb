"""Collects a document piece by piece, and spells its tables out."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from qanet_reader.documents.cells import Cell, Piece
from qanet_reader.documents.credentials import withholds
from qanet_reader.documents.document import Document, Mark
from qanet_reader.documents.limits import check_length
from qanet_reader.documents.tables import spelt_out


class _Break(NamedTuple):
    gap: str


class _Heading(NamedTuple):
    level: int
    text: str


class _Code(NamedTuple):
    change: int  # 1 where it begins, and -1 where it ends.


Event = Piece | _Break | _Heading | _Code
ONLY_PICTURES = "it holds pictures and no text. If they show text, run OCR on it first."
_RAISED = str.maketrans("0123456789", "\u2070\xb9\xb2\xb3\u2074\u2075\u2076\u2077\u2078\u2079")


def superscript(text: str) -> str:
    """With raised digits, so that a power or a note's number does not lengthen a number."""
    return text.translate(_RAISED)


def only_pictures(unit: str, numbers: list[int]) -> str:
    """A document's `unread`, if it has such pages or slides."""
    listed = ", ".join(map(str, sorted(numbers)[:20])) + " and more" * bool(numbers[20:])
    subject = f"{unit}s {listed} hold" if numbers[1:] else f"{unit} {listed} holds"
    return f"{subject} only a picture. If that shows text, run OCR on it first." * bool(numbers)


class Builder:
    def __init__(self, name: str, unit: str) -> None:
        self.name, self._unit = name, unit
        self._events: list[Event] = []
        self._tables: list[list[list[Cell]]] = []  # The open ones, with their rows so far.
        self._length = 0
        self.has_picture, self.unread = False, ""

    def add(self, text: str, number: int, source: int | None = None) -> None:
        """`number` is the line, page or paragraph, and `source` the offset in the file."""
        self._emit(Piece(text, number, source))

    def part(self, gap: str = "\n\n") -> None:
        """What is added next starts a new block or line."""
        self._emit(_Break(gap))

    def heading(self, level: int, text: str) -> None:
        """Call it before adding the heading's text."""
        self.part()
        if text.strip():
            self._emit(_Heading(level, " ".join(text.split())))

    @contextmanager
    def code(self, is_code: bool = True) -> Iterator[None]:
        """What is added in this block is one command, or one block of code."""
        if is_code:
            self._emit(_Code(1))
        yield
        if is_code:
            self._emit(_Code(-1))

    def include(self, document: Document, number: int) -> None:
        """A document that is one cell, chapter or part of this one."""
        events: list[tuple[int, Event]] = [(end, _Code(-1)) for _, end in document.code]
        events += [(at, _Heading(level, text)) for at, level, text in document.headings]
        events += [(start, _Code(1)) for start, _ in document.code]
        done = 0
        for offset, event in sorted(events, key=lambda pair: pair[0]):
            self.add(document.text[done:offset], number)
            self._emit(event)
            done = offset
        self.add(document.text[done:].rstrip(), number)
        self.part()

    def begin_table(self) -> None:
        self._tables.append([])

    def begin_row(self) -> None:
        self._tables[-1].append([])

    def begin_cell(self, is_header: bool = False, rows: int = 1, columns: int = 1) -> None:
        """A merged cell is begun once, in its first row and column."""
        self._tables[-1][-1].append(Cell([], is_header, rows, columns))

    def end_table(self) -> None:
        rows = self._tables.pop()
        events = [event for row in rows for cell in row for event in cell.pieces]
        self.part()
        lines = [[_on_one_line(cell) for cell in row] for row in rows]
        if withholds([[cell.text for cell in row] for row in lines]):
            return
        if any(isinstance(event, _Heading) for event in events) or all(len(r) < 2 for r in rows):
            for cell in (cell for row in rows for cell in row):  # It only lays a page out.
                for event in (*cell.pieces, _Break("\n\n")):
                    self._emit(event)
            return
        for row in spelt_out(lines):
            for piece in row:
                self._emit(piece)
            self.part()

    def document(self) -> Document:
        texts, marks, headings = list[str](), [Mark(0, 1, 0)], []
        length, gap, heading = 0, "", None
        code, depth, is_new = list[list[int]](), 0, False
        for event in self._events:
            if isinstance(event, _Break):
                gap = max(gap, event.gap, key=lambda space: space.count("\n")) if length else ""
            elif isinstance(event, _Heading):
                heading = event
            elif isinstance(event, _Code):
                is_new, depth = is_new or not depth, depth + event.change
            elif event.text.strip() or (length and not gap):
                start = length + len(gap)
                marks.append(
                    Mark(start, event.number, start if event.source is None else event.source)
                )
                headings += [(start, *heading)] if heading else []
                texts += [gap, event.text]
                length, gap, heading = start + len(event.text), "", None
                if depth and event.text.strip():
                    code += [[start, start]] * is_new
                    code[-1][1], is_new = start + len(event.text.rstrip()), False
        text, unread = "".join(texts), self.unread
        may_be_bare = self.has_picture and len(headings) < 3
        if may_be_bare and text.split() == " ".join(title for *_, title in headings).split():
            unread = ONLY_PICTURES
        return Document(self.name, text, self._unit, marks, headings, code, unread)

    def _emit(self, event: Event) -> None:
        for rows in reversed(self._tables):
            if rows and rows[-1]:
                rows[-1][-1].pieces.append(event)
                return
        self._events.append(event)
        if isinstance(event, Piece):
            self._length += len(event.text)
            check_length(self._length, self.name)


def _on_one_line(cell: Cell) -> Cell:
    pieces: list[Piece] = []
    for event in cell.pieces:
        if isinstance(event, Piece) and (pieces or event.text.strip()):
            pieces.append(event)
        elif pieces and not isinstance(event, _Code) and not pieces[-1].text.endswith(" "):
            pieces.append(Piece(" ", pieces[-1].number, None))
    while pieces and not pieces[-1].text.strip():
        pieces.pop()
    if pieces:
        text, number, source = pieces[0]
        indent = len(text) - len(text.lstrip())
        pieces[0] = Piece(text[indent:], number, None if source is None else source + indent)
        pieces[-1] = pieces[-1]._replace(text=pieces[-1].text.rstrip())
    return replace(cell, pieces=pieces)
