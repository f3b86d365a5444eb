"""Tells the line breaks that part blocks of text from those that only wrap prose."""

import regex

from qanet_reader.text.cleaning import TERMINAL_CODES

_CODES = regex.compile(TERMINAL_CODES)
_LINE_END = regex.compile(r"\r\n?|[\n\v\f\x85\u2028\u2029]")
# Markdown's headings, fences and table rows, and a rule or an underline.
_MARKED = regex.compile(r"#{1,6}\s|```|\|.*\|$|([-=~*_^])\1{2,}$")
_BULLET = regex.compile(r"[*+\u2022\u2023\u25aa\u25cf\u25e6\xb7]\s|--?\w[\w-]*(?:[,=]|\s\s|$)")
_ITEM = regex.compile(r"(?:[-\u2013]|\(?(?:\d{1,2}|[a-z]|[ivx]{1,4})[.)])\s")
_KEY = regex.compile(r"""["'*]*\w[\w./-]*(?: [\w./()-]+){0,2}["'*]*(?::\**(?:\s|$)| ?= ?\S)""")
_AROUND = 3  # Lines on each side that show how wide the text is.


def has_line_end(text: str) -> bool:
    return _LINE_END.search(text) is not None


def block_ends(text: str) -> list[int]:
    """The offsets of the line breaks at a blank line, a heading, a list item or a `key: value`."""
    ends = list(_LINE_END.finditer(text))
    lines = _Lines([_CODES.sub("", line).rstrip() for line in _LINE_END.split(text)])
    offsets, first = [], 0
    for number, end in enumerate(ends):
        if end[0] == "\u2029" or lines.part_after(number, first):
            offsets.append(end.start())
            first = number + 1
    return offsets


class _Lines:
    def __init__(self, lines: list[str]) -> None:
        self._widths = [len(line) for line in lines]
        self._lines = [line.lstrip() for line in lines]

    def part_after(self, number: int, first: int) -> bool:
        """Whether this line ends the block that began with line `first`."""
        line, following = self._lines[number : number + 2]
        if not line or not following or _MARKED.match(line) or _MARKED.match(following):
            return True
        if self._is_heading(number) or self._is_heading(number + 1) or _BULLET.match(following):
            return True
        # A number or a word with a colon may start a line of prose by chance.
        is_wrapped = self._is_full(number) and self._widths[number] >= 25
        is_entry = any(pattern.match(self._lines[first]) for pattern in (_BULLET, _ITEM, _KEY))
        if _ITEM.match(following):
            below = self._lines[number + 2 : number + 2 + _AROUND]
            return not is_wrapped or is_entry or any(map(_ITEM.match, below))
        if _KEY.match(following):
            below = self._lines[number + 2 : number + 3]
            may_be_prose = is_wrapped and (number > first or not following[0].isupper())
            return not may_be_prose or is_entry or any(map(_KEY.match, below))
        # An entry's own text may be wrapped.
        goes_on = following[0].islower() or self._indent(number + 1) > self._indent(number)
        is_long = is_wrapped and (self._widths[number] >= 50 or number > first)
        return is_entry and not goes_on and not is_long

    def _indent(self, number: int) -> int:
        return self._widths[number] - len(self._lines[number])

    def _is_full(self, number: int) -> bool:
        """Whether the next line's first word would hardly have fitted on this one."""
        width = max(self._widths[max(0, number - _AROUND) : number + 1 + _AROUND])
        word = self._lines[number + 1].split(maxsplit=1)[0]
        return self._widths[number] + 1 + len(word) > 0.8 * width

    def _is_heading(self, number: int) -> bool:
        line, following = [*self._lines[number : number + 2], ""][:2]
        if following and set(following) <= set("=-~") and len(following) > 2:
            return True
        words = line.split()
        if not following or len(words) > 8 or not line[0].isupper() or line[-1] in ".,;-\xad":
            return False
        if line.isupper() and self._indent(number + 1) > self._indent(number):
            return True  # As in a manual page.
        is_title = len(words) <= 3 or not any(len(w) > 3 and w[0].islower() for w in words)
        return is_title and not following[0].islower() and not self._is_full(number)
