"""Finds what the HTML in a Markdown file hides, which to the Markdown parser is only text."""

import re
from collections import defaultdict
from collections.abc import Iterator

from markdown_it.token import Token

UNSEEN = "unseen"  # The type of a token that is only passed over.
TAG = re.compile(r"<(/?)(\w+)[^<>]*>?")
_COMMENT_OR_TAG = re.compile(rf"(?s)<!--.*?(?:-->|\Z)|{TAG.pattern}")
_CONTENT = ("inline", "fence", "code_block", "html_block", "heading_open", "list_item_open")


def hides(tag: str) -> bool:
    """Whether what follows this opening tag is unseen until it is closed."""
    if not re.search("(?i)<(del|s|strike)>|hidden|style=", tag):
        return False
    from qanet_reader.documents.formats import html  # Its parser takes long to import.

    return html.hides(tag)


def without_hidden_blocks(tokens: list[Token]) -> list[Token]:
    """A blank line ends a block of HTML, so a hidden element may hold blocks of Markdown."""
    ends, shown = _hidden_elements(tokens), []
    last, offset = -1, 0
    for at, token in enumerate(tokens):
        if at == last and token.type == "html_block":
            hidden, rest = token.content[:offset], token.content[offset:]
            shown.append(token.copy(type=UNSEEN, content=hidden))
            token.map, token.content = None, "\n" * hidden.count("\n") + rest
        elif at == last and token.children:
            for child in token.children[:offset]:
                child.type = UNSEEN
        if at >= last or token.type not in _CONTENT:
            shown.append(token)
        last, offset = max((last, offset), ends.get(at, (-1, 0)))
    return shown


def _hidden_elements(tokens: list[Token]) -> dict[int, tuple[int, int]]:
    """For each block that leaves one open: the token that closes it, and where in that token."""
    opened: dict[str, list[tuple[int, str]]] = defaultdict(list)
    ends = {}
    for at, token in enumerate(tokens):
        for tag, offset in _tags(token):
            waiting = opened[tag[2].lower()]
            if not tag[1]:
                waiting.append((at, tag[0]))
            elif waiting:
                first, opening = waiting.pop()
                if first < at and tokens[first].type == "html_block" and hides(opening):
                    ends[first] = at, offset
    return ends


def _tags(token: Token) -> Iterator[tuple[re.Match, int]]:
    """Each with the place of what follows it: a character of HTML, or a child of a paragraph."""
    if token.type == "html_block":
        yield from ((tag, tag.end()) for tag in _COMMENT_OR_TAG.finditer(token.content) if tag[2])
    for after, child in enumerate(token.children or (), start=1):
        if child.type == "html_inline" and (tag := TAG.match(child.content)):
            yield tag, after
