"""Undoes what PDFs, terminals and typing do to a text, and keeps the way back to its offsets."""

from bisect import bisect_right
from collections.abc import Callable

import regex

# Colours and other control sequences, links and titles, and a manual page's overstriking.
TERMINAL_CODES = (
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b\][^\a\x1b\n]*(?:\a|\x1b\\)|\x1b\([0-B]|.\x08"
)
_LINE_END = r"[ \t]*(?:\r\n?|\n)[ \t]*"
_LIGATURES = dict(
    zip(
        "\ufb00\ufb01\ufb02\ufb03\ufb04\ufb05\ufb06",
        ["ff", "fi", "fl", "ffi", "ffl", "st", "st"],
        strict=True,
    )
)
_HAS_MARKS = regex.compile(r"[\x08\x1b\x9b\xad\u2060\ufb00-\ufb06]")
_MARKS = regex.compile(rf"{TERMINAL_CODES}|\xad(?:{_LINE_END}(?=\p{{L}}))?|[\u2060\ufb00-\ufb06]")
_JOINING = r"(?:and|or|to|nor|vs|versus)\b"  # As in "pre- and post-war".
_SPLIT_WORD = regex.compile(
    rf"[-\u2010](?<=(?P<left>\p{{L}}{{1,40}}).)"
    rf"(?:{_LINE_END}|(?P<space> )(?!{_JOINING}))(?=(?P<right>\p{{L}}{{1,40}}))"
)
_NO_SPACE = regex.compile(
    r"""[.!?](?=\S)(?<=\S.)(?:
        ["'\u201d\u2019)\]]*?(?=[(\u201c]?(?:\p{Lu}\p{Ll}|[AI]\s))
        | (?<=(?:\p{Ll}{3}|[\d%)\]"\u201d]).)(?=\p{Lu})
        | (?<=\p{Ll}{3}.)(?=\d)
    )(?<!(?:[/\\@_]|www[.])\S{0,200})(?!\S{0,60}@)  # Not in an address, a path or a name in code.
    """,
    regex.VERBOSE,
)
_NEARBY = 2000  # Characters on each side in which another spelling of a split word counts.

IsWord = Callable[[str], bool]


def printable(text: str, keep_lines: bool = False) -> str:
    """The text without the control characters that a terminal would act on, on one line."""
    controls = r"[\p{Cc}\p{Cs}\p{Bidi_Control}\u2028\u2029]"
    pattern = rf"(?![\n\t]){controls}" if keep_lines else rf"(?:\s|{controls})+"
    return regex.sub(pattern, " ", regex.sub(TERMINAL_CODES, "", text))


class _Edit:
    """One round of replacements."""

    def __init__(self, text: str, changes: list[tuple[int, int, str]]) -> None:
        self._changes = changes
        self._starts: list[int] = []  # Of each replacement, in the new text.
        pieces, done, length = [], 0, 0
        for start, end, new in changes:
            self._starts.append(length := length + start - done)
            pieces += [text[done:start], new]
            done, length = end, length + len(new)
        self.text = "".join([*pieces, text[done:]])

    def source(self, index: int) -> tuple[int, int]:
        """The range of the old text that a character of the new one stands for."""
        if (number := bisect_right(self._starts, index) - 1) < 0:
            return index, index + 1
        start, end, new = self._changes[number]
        past = index - self._starts[number] - len(new)
        return (start, end) if past < 0 else (end + past, end + past + 1)


class Cleaned:
    """`text` is what a model should read. `is_word` knows English words in lower case."""

    def __init__(self, text: str, is_word: IsWord) -> None:
        self.text = text
        self._edits: list[_Edit] = []
        if _HAS_MARKS.search(text):
            self._apply(
                [(m.start(), m.end(), _LIGATURES.get(m[0], "")) for m in _MARKS.finditer(text)]
            )
        splits = ((m, _rejoined(m, is_word)) for m in _SPLIT_WORD.finditer(self.text))
        # Within a line it may be a dash, so it goes only where the word is known to be split.
        self._apply([change for m, change in splits if not m["space"] or _is_split(m, is_word)])
        self._apply([(m.end(), m.end(), " ") for m in _NO_SPACE.finditer(self.text)])

    @property
    def is_changed(self) -> bool:
        return bool(self._edits)

    def source(self, start: int, end: int) -> tuple[int, int]:
        """The range of the caller's text that a range of `text` stands for."""
        for edit in reversed(self._edits):
            last = edit.source(end - 1)[1] if end else 0
            start, end = (edit.source(start)[0] if start < end else last), last
        return start, end

    def _apply(self, changes: list[tuple[int, int, str]]) -> None:
        if changes:
            self._edits.append(_Edit(self.text, changes))
            self.text = self._edits[-1].text


def _is_split(match: regex.Match, is_word: IsWord) -> bool:
    whole = match["left"] + match["right"]
    return match["right"].islower() and is_word(whole.lower())


def _rejoined(match: regex.Match, is_word: IsWord) -> tuple[int, int, str]:
    """The hyphen of "tele-scope" goes with the line's end, and that of "well-known" stays."""
    left, right = match["left"], match["right"]
    nearby = match.string[max(0, match.start() - _NEARBY) : match.end() + _NEARBY].lower()
    whole = (left + right).lower()
    if (right[0].isupper() and not (left + right).isupper()) or f"{left}-{right}".lower() in nearby:
        is_compound = True
    elif whole in nearby or is_word(whole):
        is_compound = False
    else:
        is_compound = all(len(part) > 1 and is_word(part.lower()) for part in (left, right))
    return match.start() + is_compound, match.end(), ""
