"""Cuts a document into the passages that a search ranks."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise

from qanet_reader.documents.document import Document, Mark
from qanet_reader.text.sentences import sentences

# In characters. Short blocks are joined, and a long one is cut into stretches that overlap.
_SHORT, _LONG, _STRETCH, _OVERLAP = 350, 2000, 1100, 200
_BLANK_LINE = re.compile(r"\n[ \t\r\f]*\n\s*")
_CUTS = (re.compile(r"\n\s*"), re.compile(r"\s+"))


def passages(document: Document) -> Iterator[Document]:
    """Each has as its headings those that it stands under."""
    text, above = document.text, list[tuple[int, int, str]]()
    edges = [0, *(offset for offset, _, _ in document.headings), len(text)]
    last, offsets = document.marks[0], [mark.offset for mark in document.marks]
    for heading, section in zip([None, *document.headings], pairwise(edges), strict=True):
        if heading:
            above = [*(other for other in above if other[1] < heading[1]), (0, *heading[1:])]
        for start, end in _stretches(text, *section):
            # Lines are counted on from the last passage, and not from the top each time.
            mark = document.marks[bisect_right(offsets, start) - 1]
            last = document._replace(marks=[max(mark, last)]).mark_at(start)
            inside = document.marks[bisect_right(offsets, start) : bisect_left(offsets, end)]
            marks = [Mark(at - start, number, source) for at, number, source in (last, *inside)]
            if (stretch := text[start:end].rstrip()) and not (
                heading and stretch.strip() == heading[2]
            ):
                yield Document(document.name, stretch, document.unit, marks, above)


def _stretches(text: str, start: int, stop: int) -> Iterator[tuple[int, int]]:
    ends = [gap.end() for gap in _BLANK_LINE.finditer(text, start, stop)]
    for end in (*ends, stop):
        if end < stop and (end - start < _SHORT or stop - end < _SHORT // 4):
            continue
        while end - start > _LONG:
            cut = _cut(text, start + _STRETCH // 2, start + _STRETCH)
            yield start, cut
            start = _cut(text, cut - 2 * _OVERLAP, cut - _OVERLAP // 4)
        yield start, end
        start = end


def _cut(text: str, first: int, last: int) -> int:
    """The last start of a sentence in this range, or else of a line, or else of a word."""
    if len(parts := sentences(text[first:last])) > 1:
        return first + parts[-1][0]
    for pattern in _CUTS:
        if matches := list(pattern.finditer(text, first, last)):
            return matches[-1].end()
    return last
