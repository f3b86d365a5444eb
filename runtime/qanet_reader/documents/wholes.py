"""Widens a span to what the question asks for: a whole command, sentence or list."""

import re
from collections.abc import Iterator

from qanet_reader.documents.document import Document
from qanet_reader.documents.tables import STATEMENT
from qanet_reader.documents.terms import terms
from qanet_reader.text.sentences import sentence_around, sentences

Span = tuple[int, int]

_HOW_TO = re.compile(
    r"\bhow (?:to|(?:do|can|could|should|would|does) (?:i|you|we|one))\b"
    r"|\b(?:what|which)(?:'s| is)?(?: the)? (?:\w+ )?(?:command|steps)\b",
    re.IGNORECASE,
)
_YES_OR_NO = re.compile(
    r"\W*(?:is|are|was|were|do|does|did|can|could|should|will|would|may|must|has|have|am)"
    r"(?:n?['\u2019]?t)? (?!you (?:tell|know|show|list)\b)(?!.* or (?!not))",
    re.IGNORECASE,
)
_SEVERAL = re.compile(
    r"\W*(?:list|name)\b|(?:what|which|who) (?:are|were)\b|what (?:do|should) \w+ need\b"
    r"|(?:what|which) (?:\w+ )?(?!was |does |has )\w+[^\Wisu]s (?!the |an? |if |when |to )",
    re.IGNORECASE,
)
_ITEM = re.compile(
    r"""^(?P<indent>[ \t]*)(?:[\u2022*+-]|\d{1,2}[.)])[ \t]+\S.*
    (?:\n(?!(?P=indent)(?:[\u2022*+-]|\d{1,2}[.)])[ \t])(?:\n?(?P=indent)[ \t]+)\S.*)*""",
    re.MULTILINE | re.VERBOSE,
)
_PROMPT = re.compile(r"(?:^|(?<=\s))(?:\$|>>>) \S", re.MULTILINE)
_IDENTIFIER = re.compile(r"\S*(?:[_($<]|\w\.\w)\S*|-\S+")  # A heading that is what one types.
# After a number that is hardly the base of a power.
_NOTE_MARK = re.compile(r"(?<=\d[\d.,])(?<!\b10)[\u2070\xb9\xb2\xb3\u2074-\u2079]+\.?$")
_MOST_LINES = 15  # A longer block of code is a listing, and not one command.


def widened(question: str, passage: Document, start: int, end: int) -> Span:
    text = passage.text
    start, end = _cell(question, text, start, end)
    end = mark.start() if (mark := _NOTE_MARK.search(text, start, end)) else end
    if _YES_OR_NO.match(question):
        return _sentence(passage, start, end)
    if _HOW_TO.search(question):
        return _instruction(passage, start, end)
    is_listing = text.count(",", start, end) > 1  # Then it is a list itself.
    if not is_listing and (items := _list_at(text, start, end)):
        is_wanted = _SEVERAL.match(question) or _asks_for_all(question, text, *items)
        return items if is_wanted else (start, end)
    return start, end


def _cell(question: str, text: str, start: int, end: int) -> Span:
    """Of a span that runs over a table's spelt-out cells, the one whose column is asked for."""
    asked, cells = set(terms(question)), []
    for cell in STATEMENT.finditer(text):
        is_row = ": " in text[text.rfind("\n", 0, cell.start()) + 1 : cell.start()]
        if cell.start("value") <= start and end <= cell.end():
            return start, end
        if is_row and cell.start("label") < end and start < cell.end("value"):
            cells.append((len(asked.intersection(terms(cell["label"]))), cell.span("value")))
    matches, value = max(cells, key=lambda pair: pair[0], default=(0, (start, end)))
    return value if matches else (start, end)


def _asks_for_all(question: str, text: str, first: int, last: int) -> bool:
    """A question that names what the list is of, and nothing in it, singles out no item."""
    asked, lead = set(terms(question)), text[:first].rstrip().rpartition("\n")[2]
    is_named = lead.endswith(":") and not asked.isdisjoint(terms(lead))
    is_open = question.lower().lstrip().startswith(("what", "which", "who"))
    return is_open and is_named and asked.isdisjoint(terms(text[first:last]))


def _body_start(passage: Document) -> int:
    """Past the heading that a section's first passage begins with."""
    first, gap, rest = passage.text.partition("\n")
    is_heading = passage.headings and " ".join(first.split()) in passage.headings[-1][2]
    body = re.search(r"[^\s=~^-]|-+\w", rest) if is_heading else None
    return len(first + gap) + body.start() if body else 0


def _sentence(passage: Document, start: int, end: int) -> Span:
    if end <= (body := _body_start(passage)):
        first, last = sentences(passage.text[body:])[0]
        return body + first, body + last
    first, last = sentence_around(passage.text, max(start, body), end)
    # One that begins with code has no capital to be known by.
    cuts = [at for at, _ in passage.code if passage.text[max(0, at - 2) : at] == ". "]
    first = max([first, *(at for at in cuts if at <= start)])
    return first, min([last, *(at - 1 for at in cuts if at > end)])


def _instruction(passage: Document, start: int, end: int) -> Span:
    text = passage.text
    if touched := [(first, last) for first, last in passage.code if first < end and start < last]:
        first, last = touched[0][0], touched[-1][1]
        is_transcript = len(_PROMPT.findall(text, first, last)) > 1
        if is_transcript or text.count("\n", first, last) >= _MOST_LINES:
            first, last = _lines(text, start, end)
        return min(max(start, _body_start(passage)), first), max(end, last)
    blocks = [(a, b) for a, b in passage.code if a >= end and _lines(text, a, b) == (a, b)]
    blocks = [(a, b) for a, b in blocks if text.count("\n", a, b) < _MOST_LINES]
    if end <= _body_start(passage):
        if _IDENTIFIER.fullmatch(text, start, end):
            return start, end
        steps = next((span for span in _lists(text) if text[span[0]].isdigit()), None)
        return min(filter(None, [*blocks[:1], steps]), default=_sentence(passage, start, end))
    stop = sentence_around(text, start, end)[1]
    if blocks and text[:stop].endswith(":") and not text[stop : blocks[0][0]].strip():
        return blocks[0]
    steps = _list_at(text, start, end)
    return steps if steps and text[steps[0]].isdigit() else (start, end)


def _lines(text: str, start: int, end: int) -> Span:
    """Those that hold a span, with any that a backslash joins to them."""
    lines = re.finditer(r"\S(?:.*\\\r?\n)*.*(?<=\S)", text)
    holding = [line.span() for line in lines if line.start() < end and start < line.end()]
    return (holding[0][0], holding[-1][1]) if holding else (start, end)


def _lists(text: str) -> Iterator[Span]:
    items: list[Span] = []
    for item in _ITEM.finditer(text):
        if items and text[items[-1][1] : item.start()].strip():
            yield from [(items[0][0], items[-1][1])] * (len(items) > 1)
            items = []
        items.append((item.end("indent"), item.start() + len(item[0].rstrip())))
    if items[1:]:
        yield items[0][0], items[-1][1]


def _list_at(text: str, start: int, end: int) -> Span | None:
    """The list that the span is in, or that its sentence announces."""
    stop = sentence_around(text, start, end)[1]
    for first, last in _lists(text):
        is_announced = stop <= first and text[:stop].endswith(":") and not text[stop:first].strip()
        if is_announced or (first < end and start < last):
            return first, last
    return None
