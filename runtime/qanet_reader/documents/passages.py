"""Cuts a document into the passages that a search ranks."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from itertools import pairwise

from qanet_reader.documents.document import Document, Mark
from qanet_reader.text.sentences import sentences

# In words. Blocks are joined up to `_JOINED`, or with what they announce up to `SHOWN_WORDS`.
_JOINED, SHOWN_WORDS = 160, 200
# In characters. A block that is longer is cut into stretches that overlap.
_LONG, _STRETCH, _OVERLAP = 2000, 1000, 200
_BLANK_LINE = re.compile(r"\n[ \t\r\f]*\n(?:[ \t\r\f]*\n)*")
_CUTS = (re.compile(r"\n\s*"), re.compile(r"\s+"))
# A heading's number is no answer, so its passage starts after it.
_HEADING_NUMBER = re.compile(
    r"""\s*(?:(?:Chapter|Section)\s+)?\d{1,2}(?:\.\d{1,3})*(?:\.\s+(?=\S)|\s+(?=[A-Z]))
    (?<![\r\n])(?!(?:Jan|Febr)uary|March|April|May|Ju(?:ne|ly)|August|October|\w+ember)""",
    re.VERBOSE,
)


def passages(document: Document) -> Iterator[Document]:
    """Each has as its headings those that it stands under."""
    text, above = document.text, list[tuple[int, int, str]]()
    edges = [0, *(offset for offset, _, _ in document.headings), len(text)]
    last, offsets = document.marks[0], [mark.offset for mark in document.marks]
    starts, ends = ([span[side] for span in document.code] for side in (0, 1))

    def is_in_code(offset: int) -> bool:
        return bisect_left(starts, offset) > bisect_right(ends, offset)

    headings = pairwise([None, *document.headings, None])
    for (heading, following), (first, stop) in zip(headings, pairwise(edges), strict=True):
        if heading:
            above = [
                *(other for other in above if other[1] < heading[1] and other[2] != heading[2]),
                (0, *heading[1:]),
            ]
            words = text[first:stop].split()
            # A short heading with others under it is found through their passages.
            is_bare = len(words) <= 4 and " ".join(words).rstrip(" -=~^") == heading[2]
            if is_bare and following and following[1] > heading[1]:
                continue
            first = number.end() if (number := _HEADING_NUMBER.match(text, first, stop)) else first
        for start, end in _stretches(text, first, stop, is_in_code):
            # Lines are counted on from the last passage, and not from the top each time.
            mark = document.marks[bisect_right(offsets, start) - 1]
            last = document._replace(marks=[max(mark, last)]).mark_at(start)
            inside = document.marks[bisect_right(offsets, start) : bisect_left(offsets, end)]
            marks = [Mark(at - start, number, source) for at, number, source in (last, *inside)]
            if stretch := text[start:end].rstrip():
                near = document.code[bisect_right(ends, start) : bisect_left(starts, end)]
                code = [(max(0, a - start), min(len(stretch), b - start)) for a, b in near]
                yield Document(document.name, stretch, document.unit, marks, above, code)


def heading_of(titles: list[str]) -> str:
    """What a verifier is shown above a passage: the starts of the first and the last two."""
    titles = list(dict.fromkeys(" ".join(title.split()[:6]) for title in titles))
    return " > ".join(titles[:1] + titles[1:][-2:])


def _stretches(
    text: str, start: int, stop: int, is_in_code: Callable[[int], bool]
) -> Iterator[tuple[int, int]]:
    gaps = (gap for gap in _BLANK_LINE.finditer(text, start, stop) if not is_in_code(gap.start()))
    edges = [start, *(gap.end() for gap in gaps), stop]
    # The blocks from `lead` on announce what follows: a term, a label, or a line with a colon.
    count, lead, lead_count, is_announced = 0, start, 0, False
    for first, end in pairwise(edges):
        block = text[first:end].rstrip()
        words = len(block.split())
        most = SHOWN_WORDS if is_announced else _JOINED
        if count - lead_count >= 20 and (count + words > most or end - start > _LONG):
            yield start, lead
            start, count = lead, lead_count
        is_label = words < 10 and not is_announced and not block.endswith((".", "!", "?"))
        is_announced, count = block.endswith(":"), count + words
        lead, lead_count = (lead, lead_count + words) if is_label or is_announced else (end, 0)
        if lead_count > _JOINED:  # A list of short lines.
            lead, lead_count = end, 0
        while end - start > _LONG:
            cut = _cut(text, start + _STRETCH // 2, start + _STRETCH)
            yield start, cut
            start = _cut(text, cut - 2 * _OVERLAP, cut - _OVERLAP // 4)
            count, lead, lead_count = len(text[start : min(end, start + _LONG)].split()), end, 0
    yield start, stop


def _cut(text: str, first: int, last: int) -> int:
    """The last start of a sentence in this range, or else of a line, or else of a word."""
    if len(parts := sentences(text[first:last])) > 1:
        return first + parts[-1][0]
    for pattern in _CUTS:
        if matches := list(pattern.finditer(text, first, last)):
            return matches[-1].end()
    return last
