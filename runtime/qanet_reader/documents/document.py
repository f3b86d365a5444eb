"""A file's text, with the way back to its lines or pages."""

from bisect import bisect_right
from collections.abc import Sequence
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
    code: Sequence[Sequence[int]] = ()  # The start and the end of each command or block, in order.
    unread: str = ""  # Why a part of the file, or all of it, gave no text.

    def mark_at(self, offset: int) -> Mark:
        last = self.marks[bisect_right(self.marks, offset, key=lambda mark: mark.offset) - 1]
        lines = self.text.count("\n", last.offset, offset) if self.unit == "line" else 0
        return Mark(offset, last.number + lines, last.source + offset - last.offset)

    def place(self, offset: int) -> dict[str, int | None]:
        """One of `line`, `page` and `paragraph`, and None for the others."""
        return dict.fromkeys(("line", "page", "paragraph")) | {
            self.unit: self.mark_at(offset).number
        }
