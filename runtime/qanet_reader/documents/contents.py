"""Finds the lines of a table of contents, which hold a document's words and no answers."""

import re
from collections.abc import Sequence

_LEADER = re.compile(r"(?<!\.)(?<!\. )(?:\. ?){5,}+ *(?:\d{1,4}|[ivxlc]{1,6})\s*$")


def contents_lines(lines: Sequence[str]) -> set[int]:
    """Those that end in dots and a number, if their titles recur. A price list's do not."""
    titles = {
        number: _letters(line[: leader.start()])
        for number, line in enumerate(lines)
        if ("....." in line or ". . ." in line) and (leader := _LEADER.search(line))
    }
    others = (
        {_letters(line) for n, line in enumerate(lines) if n not in titles and len(line) < 200}
        if titles
        else set()
    )
    recurring = sum(bool(title) and title in others for title in titles.values())
    return set(titles) if 3 * recurring >= len(titles) else set()


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, text)).lower()
