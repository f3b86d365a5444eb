"""Keeps a span within one block of text, and its brackets, quotes, URLs and flags whole."""

from bisect import bisect_left
from functools import cached_property

import regex

from qanet_reader.text.cleaning import TERMINAL_CODES
from qanet_reader.text.layout import block_ends, has_line_end

_CLOSERS = dict(
    zip("([{<\u201c\u2018\xab\uff08\u300c\"'`", ")]}>\u201d\u2019\xbb\uff09\u300d\"'`", strict=True)
)
_MARK = regex.compile(f"[{regex.escape(''.join([*_CLOSERS, *_CLOSERS.values()]))}]")
_MARK_OR_GAP = regex.compile(rf"{TERMINAL_CODES}|(?P<gap>\n\s*\n)|(?P<mark>{_MARK.pattern})")
_UNIT = regex.compile(
    r"""(?:\b[a-z][a-z0-9+]{1,15}://|\bwww\.)
        (?:[^\s\x1b<>"`()\[\]\u201d]|\([^\s()]*\))+(?<![.,;:!?'*\u2019])
    | (?<=^|[\s(\[{|`"'\u201c\u2018*]|\x1b\[[\d;]*m)--?\p{L}\w*(?:-\w+)*""",
    regex.VERBOSE,
)
_MARGIN = 2000  # Characters beyond a window that are looked at.


class Edges:
    """For spans of `text[start:end]`. Nothing is worked out until a span needs it."""

    def __init__(self, text: str, start: int, end: int) -> None:
        self._shift = max(0, start - _MARGIN)
        self._text = text[self._shift : end + _MARGIN]

    def mended(self, start: int, end: int) -> tuple[int, int] | None:
        """The span, grown over what it cuts. None if it crosses blocks, or a partner is far off."""
        start, end = start - self._shift, end - self._shift
        for first, last in self._units:
            start, end = (
                (first if first < start < last else start),
                (last if first < end < last else end),
            )
        if _MARK.search(self._text, start, end):
            for first, last in self._pairs:  # Inner pairs come first.
                if (start <= first < end) != (start <= last < end):
                    if first < start - 1 or last > end:
                        return None
                    start, end = min(start, first), max(end, last + 1)
        if has_line_end(self._text[start:end]):
            ends = self._block_ends
            if bisect_left(ends, start) != bisect_left(ends, end):
                return None
        return start + self._shift, end + self._shift

    @cached_property
    def _block_ends(self) -> list[int]:
        return block_ends(self._text)

    @cached_property
    def _units(self) -> list[tuple[int, int]]:
        if not any(sign in self._text for sign in ("://", "www.", "--", " -", "\n-")):
            return []
        return [match.span() for match in _UNIT.finditer(self._text)]

    @cached_property
    def _pairs(self) -> list[tuple[int, int]]:
        """Where each pair opens and closes. A mark without a partner, as in "1)", is in none."""
        text, pairs = f" {self._text} ", []
        waiting: dict[str, list[int]] = {closer: [] for closer in _CLOSERS.values()}
        for match in _MARK_OR_GAP.finditer(self._text):
            if match["gap"]:
                waiting = {closer: [] for closer in waiting}
            elif mark := match["mark"]:
                at = match.start()
                before, after = text[at], text[at + 2]
                is_quote = mark in "\"'`\u2018\u2019<>"  # Or an apostrophe, inches or less-than.
                may_close = not is_quote or not (before.isspace() or after.isalnum())
                may_open = not is_quote or not (before.isalnum() or after.isspace())
                if may_close and waiting.get(mark):
                    pairs.append((waiting[mark].pop(), at))
                elif may_open and mark in _CLOSERS:
                    waiting[_CLOSERS[mark]].append(at)
        return pairs
