"""Finds the passwords and keys in a document, so that the rest of it can be read."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import pairwise

from qanet_reader.documents.document import Document
from qanet_reader.text.terms import COMMON

MASK = "\u2022"
Span = tuple[int, int]

# Secrets that are known by their form. The group `value` is masked.
_FORMS = [
    re.compile(pattern, re.VERBOSE)
    for pattern in (
        r"""PRIVATE\ KEY(?:\ BLOCK)?-----(?P<value>(?:\s|\\n|[\w-]+:.*\n){1,12}+
            (?:[A-Za-z0-9+/=]{16,}+(?:[\s>]|\\n)*+)++[A-Za-z0-9+/=\s]{0,24}(?=-----|\Z|\n))""",
        r"""\b(?P<value>(?:AKIA|ASIA)[0-9A-Z]{16}|(?:gh[pousr]|github_pat|[sr]k_live|hf|npm)_\w{20,}
            |(?:xox[abpr]|sk|glpat)-[\w-]{20,}|AIza[\w-]{35}|eyJ[\w-]{10,}+\.[\w.-]{20,})""",
        r"""://[^\s/:@]{0,100}+:(?![$<{%\[])(?P<value>[^\s/]{1,200})@""",
        r"""(?:\s-u|--user)[\ =]["']?[^\s:"']{1,100}+:(?![$<{%])(?P<value>[^\s"']+)""",
        r"""\b(?:mysql\w*|mariadb|sshpass)\b[^\n]{0,200}?\s-p(?:(?<=sshpass\ -p)\ )?
            (?P<value>\S+)""",
        r"""\b(?:Bearer|Basic)\ (?P<value>(?=[\w+/.-]{0,60}(?:\d|=|[a-z][A-Z]))[\w+/.=-]{12,})""",
    )
]
_LONG_RUN = re.compile(r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{24,}+")
_PIECE_OF_RUN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+|.")

_PASSWORD = r"pass(?:word|wd|phrase|code)|(?:api|access|secret|private)[-_ ]?key|secret"
# These name other things too, so their value has to look like a secret.
_DOUBTFUL = r"token|credentials?|identified by|(?<![a-z])(?:pass|pwd?|pin|psk)|(?<=[-_])key"
_LABEL = re.compile(rf"(?<!/etc/)(?:(?P<sure>{_PASSWORD})|{_DOUBTFUL})(?![a-z])", re.I)
_VALUE = r"""(?:(?P<quote>["'`\u201c\u2018])(?P<quoted>[^\n"'`\u201d\u2019]{1,200})["'`\u201d\u2019]
    |[*"'(]{0,2}(?P<bare>[^\s"'`]{1,500}))"""
# What may follow a label: `: value`, ` for the router is value`, `_prod=value` and ` value`.
_ASSIGNED, _TOLD, _QUALIFIED, _ADJACENT = (
    re.compile(link + _VALUE, re.VERBOSE)
    for link in (
        r"""["'`*\]]{0,2}(?:[ \t]{0,40}(?:=>|:=|[:=|](?!=))|>(?=[^<\n]{1,200}</))\**[ \t]{0,40}""",
        r"""["'`*]{0,2}(?:,\ the|\ \(|\ (?:for|of|to|on|at|in)\b)?(?:[^\n:=.]|\.\w){0,50}?
        (?:\s(?P<verb>is|was|are|be|to|now)\s(?:now\s|still\s)?|:\s|\s[-\u2013\u2014]\s)\s{0,20}""",
        r"""[\w.-]{1,30}["']?[ \t]{0,40}[:=][ \t]{0,40}""",
        r"""[:*]{0,3}\s{1,20}""",
    )
)
_NOT_A_SECRET = re.compile(
    r"""[$%<{\[/~\\-].* | \.\.\..* | [\w.]+[(\[].* | \w+://.* | \S+@\S+\.[a-z]{2,} | [\W_]+
    | none|null|nil|true|false|yes|no|str|string|(?:your|my|the)?[-_ ]?password""",
    re.IGNORECASE | re.VERBOSE,
)
# What is said of a password, as in "The password is required."
_PREDICATE = re.compile(
    r"""\w+(?:ed|ing|al|ble|ive|ory|ary|less|ly)|(?:in)?(?:valid|correct|secure)|wrong|right|empty
    |blank|weak|strong|long|short|(?:un|re)?set|sent|lost|(?:un)?known|given|shown|hidden|secret
    |forgotten|present|absent|below|above|here|unique|private|safe""",
    re.VERBOSE,
)
_COLUMN = re.compile(
    rf"(?:\w+[-_ ]){{0,2}}(?:{_PASSWORD}|pass|pwd?|pin|(?:api|access|auth)[-_ ]token)s?"
    r"(?:[-_ ](?:hash|value|\(.*\)))?:?",
    re.IGNORECASE,
)
_CELL_BREAK = re.compile(r"[ \t]*[;|\t][ \t]*|,(?! )| {2,}")
_withheld: ContextVar[list[int] | None] = ContextVar("withheld", default=None)


@contextmanager
def withholding_password_tables() -> Iterator[list[int]]:
    """Documents that are read in this block lack them. It gives the number of rows of each."""
    token = _withheld.set(tables := list[int]())
    try:
        yield tables
    finally:
        _withheld.reset(token)


def withholds(rows: Sequence[Sequence[str]]) -> bool:
    """Whether a table of these texts is to be left out."""
    if (tables := _withheld.get()) is None:
        return False
    # A header is wider than the row above it. Elsewhere "password" is a setting's name, or a value.
    filled = [[text.strip() for text in row if text.strip()] for row in ([], *rows[:-1])]
    if any(len(row) > len(above) and _is_header(row) for above, row in pairwise(filled)):
        tables.append(len(rows))
        return True
    return False


def masked(document: Document) -> Document:
    """With a mask over each character of a secret, so that offsets and lines stay."""
    headings = [(at, level, _masked(text)) for at, level, text in document.headings]
    return document._replace(text=_masked(document.text), headings=headings)


def _masked(text: str) -> str:
    parts, done = [], 0
    for start, end in sorted(_secrets(text)):
        start, end = max(start, done), max(end, done)
        parts += [text[done:start], re.sub(r"\S", MASK, text[start:end])]
        done = end
    return "".join([*parts, text[done:]])


def _secrets(text: str) -> Iterator[Span]:
    for form in _FORMS:
        yield from (match.span("value") for match in form.finditer(text))
    yield from (run.span() for run in _LONG_RUN.finditer(text) if _is_random(run[0]))
    table_end = 0
    for label in _LABEL.finditer(text):
        if value := _value_after(label):
            yield value
        if label.start() > table_end and (rows := _rows_under(label)):
            yield rows
            table_end = rows[1]


def _is_random(run: str) -> bool:
    """A name in camel case, or a path, falls into far longer pieces."""
    has_all_kinds = all(re.search(kind, run) for kind in ("[a-z]", "[A-Z]", r"\d"))
    return has_all_kinds and len(run) < 2.4 * len(_PIECE_OF_RUN.findall(run))


def _value_after(label: re.Match[str]) -> Span | None:
    text = label.string
    for link in (_ASSIGNED, _TOLD, _QUALIFIED, _ADJACENT):
        if not (match := link.match(text, label.end())):
            continue
        start = match.start("quoted" if match["quote"] else "bare")
        value = match["quoted"] or match["bare"].split("</")[0].rstrip(".,;:)*")
        if _NOT_A_SECRET.fullmatch(value) and not _is_intricate(value):
            continue
        is_direct = link is _ASSIGNED or (link is _TOLD and _is_of_the_label(match))
        if _is_intricate(value) or (_is_odd(value) and (is_direct or link is _ADJACENT)):
            return start, start + len(value)
        if match["quote"] and label["sure"] and (is_direct or link is _ADJACENT):
            return start, start + len(value)
        if is_direct and label["sure"]:  # Plain words, if they are all that is said.
            said = re.split(r"[.,;](?:\s|$)|[\n(#]|</", text[start : start + 100])[0].rstrip()
            if _stands_alone(said.lower().split(), bool(match.groupdict().get("verb"))):
                return start, start + len(said)
    return None


def _is_of_the_label(told: re.Match[str]) -> bool:
    """As in "the password for the router is", and not in "the password file is"."""
    return bool(re.match(r"\W*(?:(?:the|for|of|to|on|at|in|is|was|has|will)\b|\(|\S+$)", told[0]))


def _stands_alone(words: list[str], after_verb: bool) -> bool:
    """Whether these words are a password, and no statement about one."""
    if len(words) == 1:
        return not (words[0] in COMMON or _PREDICATE.fullmatch(words[0]))
    return not after_verb and 1 < len(words) <= 6 and COMMON.isdisjoint(words)


def _is_odd(value: str) -> bool:
    """It is no word, and no small number."""
    return len(value) >= 4 and bool(re.search(r"\d|[!@#$%^&*+]", value))


def _is_intricate(value: str) -> bool:
    """As few names are, so that any label close by is enough."""
    if not re.fullmatch(r"[^\s(\[{<:]{8,}", value) or _LABEL.search(value):
        return False
    kinds = sum(bool(re.search(kind, value)) for kind in ("[a-z]", "[A-Z]", r"\d", "[!#%^&*]"))
    return kinds >= 3 or bool(re.fullmatch(r"[0-9a-f]{20,}", value))


def _is_header(cells: Sequence[str]) -> bool:
    are_names = all(len(cell.split()) <= 4 for cell in cells)
    return are_names and any(_COLUMN.fullmatch(cell.strip('"')) for cell in cells)


def _rows_under(label: re.Match[str]) -> Span | None:
    """Those of a table in plain text, if the label heads one of its columns."""
    text, at = label.string, label.start()
    first, end = text.rfind("\n", max(0, at - 500), at) + 1, text.find("\n", at, at + 500)
    if end < 0 or at - first > 500:
        return None
    header = _CELL_BREAK.split(text[first:end].strip())
    below = text[end + 1 : end + 2000].lstrip("-=+| \t\r\n").partition("\n")[0]
    is_table = 1 < len(header) <= len(_CELL_BREAK.split(below.strip())) + (len(header) > 2)
    if not (is_table and _is_header(header)):
        return None
    gap = re.compile(r"\n[ \t\r]*\n").search(text, end + 2)
    return end, gap.start() if gap else len(text)
