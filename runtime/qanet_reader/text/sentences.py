"""Splits text into sentences. A heading, a list item or a table's row counts as one."""

from itertools import pairwise

import regex

from qanet_reader.text.layout import block_ends, has_line_end

_GAP = regex.compile(
    r"""[.!?]["'\u201d\u2019)\]]?\K(?:
        # Not after an initial or a title.
        (?<!\b(?:\p{Lu}|\p{Lu}\p{Ll}|Mrs|vs|[ei]\.[ge])\.)\s+(?=["'\u201c(\[`]?[\p{Lu}\d])
        # In text without capitals, only after what cannot be an abbreviation.
        | (?<=(?:\p{Ll}{4}|[\d)%])\.)\s+
    ) | \u3002\K\s*""",
    regex.VERBOSE,
)
_REACH = 300  # Characters on each side of a span, for text that has no full stops.
_TRIMMED = regex.compile(r"\S(?:.*\S)?", regex.DOTALL)


def sentences(text: str) -> list[tuple[int, int]]:
    """The start and the end of each, without the white space around it."""
    cuts = {0, len(text), *(gap.start() for gap in _GAP.finditer(text))}
    edges = sorted(cuts.union(block_ends(text)) if has_line_end(text) else cuts)
    matches = (_TRIMMED.search(text, start, end) for start, end in pairwise(edges))
    return [match.span() for match in matches if match]


def sentence_around(text: str, start: int, end: int) -> tuple[int, int]:
    """The offsets of the sentences that hold `text[start:end]`."""
    shift = max(0, start - _REACH)
    nearby = [
        (shift + first, shift + last) for first, last in sentences(text[shift : end + _REACH])
    ]
    holding = [(first, last) for first, last in nearby if first < end and start < last]
    edges = [start, end, *(edge for sentence in holding for edge in sentence)]
    return min(edges), max(edges)
