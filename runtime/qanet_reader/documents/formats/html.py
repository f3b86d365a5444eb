"""Reads the text that a browser would show of a page."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from justhtml import JustHTML
from justhtml.parser.encoding import decode_html

from qanet_reader.documents.builder import Builder, superscript
from qanet_reader.documents.document import Document
from qanet_reader.documents.encodings import text_of
from qanet_reader.documents.limits import check_nesting

_UNSEEN = {"script", "style", "template", "noscript", "nav", "svg", "iframe", "#comment"}
_UNSEEN |= {"del", "s", "strike"}  # Struck out.
_FIELDS = ("text", "number", "date", "time", "email", "tel", "url")
_BLOCKS = """address article aside blockquote body caption details div dl figcaption figure
    footer form h1 h2 h3 h4 h5 h6 header hr li main ol p pre section summary title ul"""
_IS_BLOCK = frozenset(_BLOCKS.split())
_NAVIGATION = {"toc", "navheader", "navfooter", "headerlink", "breadcrumb", "breadcrumbs"}
_HIDING = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
_SHOWING = re.compile(r"display\s*:\s*(?!none|\s)|visibility\s*:\s*visible", re.IGNORECASE)
_STRIKING = re.compile(r"text-decoration(?:-line)?\s*:[^;]*line-through", re.IGNORECASE)
_LINE = re.compile(r"[^\n]*\n?")


def read(content: bytes, name: str) -> Document:
    declared = re.search(rb"(?i)<meta[^>]+charset", content[:1024])
    markup = decode_html(content)[0] if declared else text_of(content, name)
    add(markup, built := Builder(name, "line"))
    return built.document()


def add(
    markup: str,
    built: Builder,
    first_line: int = 1,
    find: Callable[[str], int] | None = None,
) -> None:
    """`find` gives the offset in the file of each next piece of text."""
    # While it tracks lines, the parser takes `<?xml ?>` and Word's `<![if]>` for text.
    markup = re.sub(r"<(?:\?|!\[)([^<>]*)>", r"<!--\1-->", markup)
    page = JustHTML(markup, sanitize=False, track_node_locations=True)
    _Reading(built, first_line - 1, find, _hidden_by_rules(page)).node(page.root, 0, False)


def hides(tag: str) -> bool:
    """Whether what follows this opening tag is unseen until it is closed."""
    elements = JustHTML(f"<body>{tag}", sanitize=False).query("body > *")
    return any(map(_hides_itself, elements))


def _hidden_by_rules(page: Any) -> set[int]:
    """The ids of the elements that one rule hides, and that no other rule shows."""
    rules = list(_rules(page))

    def matching(pattern: re.Pattern) -> Iterator[int]:
        for selectors in (selectors for selectors, body in rules if pattern.search(body)):
            for selector in selectors.split(","):
                with suppress(ValueError):  # Such as `::before`, which is about no text.
                    yield from map(id, page.query(selector))

    hidden = set(matching(_HIDING))
    return (hidden and hidden.difference(matching(_SHOWING))) | set(matching(_STRIKING))


def _rules(page: Any) -> Iterator[tuple[str, str]]:
    """Those of the page's own style sheets, without the ones for print or one size of screen."""
    sheets = (s for s in page.query("style") if s.attrs.get("media") in (None, "all", "screen"))
    for sheet in sheets:
        depth, selectors = 0, ""
        css = re.sub(r"(?s)/\*.*?(?:\*/|\Z)", "", "".join(text.data for text in sheet.children))
        for text, brace in re.findall(r"([^{}]*)([{}]|\Z)", css):
            if brace == "{" and (depth := depth + 1) == 1:
                selectors = text.rpartition(";")[2].strip()
            elif brace == "}" and (depth := depth - 1) == 0 and re.search(r"[.#\[]", selectors):
                yield selectors, text


class _Reading:
    def __init__(
        self, built: Builder, lines_before: int, find: Callable[[str], int] | None, hidden: set[int]
    ) -> None:
        self._built, self._lines_before, self._find, self._hidden = (
            built,
            lines_before,
            find,
            hidden,
        )
        self._has_space = False
        self._goes_on = False  # After a list's marker or a term, a paragraph starts no new block.

    def node(self, node: Any, depth: int, is_typed: bool) -> None:
        built, name = self._built, node.name
        if name == "#text":
            text = superscript(node.data) if node.parent.name == "sup" else node.data
            self._text(text, self._line(node), is_typed)
            return
        built.has_picture |= name in ("img", "svg")
        if self._is_unseen(node):
            return
        check_nesting(depth, built.name)
        if re.fullmatch("h[1-6]|title", name):
            built.heading(int(name[1].replace("i", "0")), "".join(self._texts(node)))
        elif name == "table":
            built.begin_table()
        elif name == "tr":
            built.begin_row()
        elif name in ("td", "th"):
            is_header = name == "th" or node.parent.parent.name == "thead"
            built.begin_cell(is_header, _number(node, "rowspan", 1), _number(node, "colspan", 1))
        elif name in ("br", "dd"):
            built.part("\n")
        elif (name in _IS_BLOCK or name == "dt") and not self._goes_on:
            built.part()
        elif name == "input" and node.attrs.get("type", "text") in _FIELDS:
            self._text(f" {node.attrs.get('value') or ''} ", self._line(node), False)
        elif name in ("button", "option", "textarea"):
            self._text(" ", self._line(node), False)

        with built.code(name in ("pre", "code", "kbd", "tt")):
            self._children(node, depth, is_typed)

        if name == "table":
            built.end_table()
        elif name == "dt":
            built.part("\n")
            self._goes_on = True
        elif name in _IS_BLOCK or name == "dd":
            built.part()
            self._goes_on = False

    def _children(self, node: Any, depth: int, is_typed: bool) -> None:
        built, name = self._built, node.name
        number = _number(node, "start", 1) if name == "ol" else 1
        for child in node.children or ():
            if name in ("ol", "ul") and child.name == "li" and self._has_text(child):
                number = _number(child, "value", number)
                built.part()
                marker = f"{number}. " if name == "ol" else "\u2022 "
                built.add(marker, self._line(child), self._find and self._find(""))
                number, self._goes_on = number + 1, True
            self.node(child, depth + 1, is_typed or name == "pre")

    def _text(self, data: str, line: int, is_typed: bool) -> None:
        for number, text in enumerate(filter(None, _LINE.findall(data)), start=line):
            shown = text if is_typed else re.sub(r"\s+", " ", text)
            shown = shown.lstrip() if self._has_space and not is_typed else shown
            if not shown or (self._goes_on and not shown.strip()):
                continue
            self._has_space = shown[-1].isspace()
            indent, self._goes_on = len(shown) - len(shown.lstrip()), False
            self._built.add(shown, number, self._find and self._find(text.strip()) - indent)

    def _line(self, node: Any) -> int:
        return self._lines_before + (node.origin_line or 1)

    def _has_text(self, node: Any) -> bool:
        return any(map(str.strip, self._texts(node)))

    def _texts(self, node: Any) -> Iterator[str]:
        if node.name == "#text":
            yield node.data
        elif not self._is_unseen(node):
            for child in node.children or ():
                yield from self._texts(child)

    def _is_unseen(self, node: Any) -> bool:
        names = f"{_attribute(node, 'class')} {_attribute(node, 'id')}".split()
        return bool(
            _hides_itself(node)
            or (id(node) in self._hidden and not _SHOWING.search(_attribute(node, "style")))
            or _attribute(node, "role") == "navigation"
            or (node.name != "body" and _NAVIGATION.intersection(names))
            or (node.name == "a" and _is_sign_of_anchor(node))
            or (node.name == "li" and _is_entry_of_contents(node))
        )


def _hides_itself(node: Any) -> bool:
    attributes, style = node.attrs or (), _attribute(node, "style")
    return bool(
        node.name in _UNSEEN
        or "hidden" in attributes
        or (node.name == "dialog" and "open" not in attributes)
        or (node.name == "option" and "selected" not in attributes)
        or _HIDING.search(style)
        or _STRIKING.search(style)
    )


def _number(node: Any, name: str, default: int) -> int:
    return int(text) if re.fullmatch(r"\d{1,9}", text := _attribute(node, name)) else default


def _attribute(node: Any, name: str) -> str:
    return (node.attrs or {}).get(name) or ""


def _is_sign_of_anchor(link: Any) -> bool:
    return _attribute(link, "href").startswith("#") and link.to_text().strip() in ("#", "\xb6")


def _is_entry_of_contents(item: Any) -> bool:
    """It holds a link to a place on this page, and besides at most a list."""
    parts = [
        c
        for c in item.children
        if c.name not in ("ul", "ol") and (c.name != "#text" or c.data.strip())
    ]
    return len(parts) == 1 and parts[0].name == "a" and _attribute(parts[0], "href").startswith("#")
