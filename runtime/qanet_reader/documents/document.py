"""A file's text, with the way back to its lines or pages."""

from bisect import bisect_right
from typing import NamedTuple


class Mark(NamedTuple):
    offset: int  # In the text.
    number: int  # The line, page or paragraph that it is in.
    source: int  # The offset to report: the file's own, where the file is text or Markdown.


class Document(NamedTuple):
    """A whole file, or a passage of one."""

    name: str
    text: str
    unit: str  # "line", "page" or "paragraph"
    marks: list[Mark]  # In order. The first is at 0.
    headings: list[tuple[int, int, str]]  # The offset, the level and the text of each.

    def mark_at(self, offset: int) -> Mark:
        last = self.marks[bisect_right(self.marks, offset, key=lambda mark: mark.offset) - 1]
        lines = self.text.count("\n", last.offset, offset) if self.unit == "line" else 0
        return Mark(offset, last.number + lines, last.source + offset - last.offset)


class Builder:
    """Collects a document piece by piece."""

    def __init__(self, name: str, unit: str) -> None:
        self._name, self._unit = name, unit
        self._pieces: list[str] = []
        self._marks = [Mark(0, 1, 0)]
        self._headings: list[tuple[int, int, str]] = []
        self._length, self._gap = 0, ""

    def add(self, text: str, number: int, source: int | None = None) -> None:
        if self._gap and not text.strip():
            return
        start = self._length + len(self._gap)
        self._marks.append(Mark(start, number, start if source is None else source))
        self._pieces += [self._gap, text]
        self._length, self._gap = start + len(text), ""

    def part(self, gap: str = "\n\n") -> None:
        """What is added next starts a new block, line or cell."""
        if self._length:
            self._gap = max(self._gap, gap, key=lambda space: (space.count("\n"), len(space)))

    def heading(self, level: int, text: str) -> None:
        """Call it before adding the heading's text."""
        self.part()
        self._headings.append((self._length + len(self._gap), level, " ".join(text.split())))

    def document(self) -> Document:
        text = "".join(self._pieces)
        return Document(self._name, text, self._unit, self._marks, self._headings)
