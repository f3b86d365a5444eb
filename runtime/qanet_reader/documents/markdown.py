"""Reads Markdown without its markup. Offsets and lines stay those of the file."""

import io
import re

from markdown_it import MarkdownIt
from markdown_it.token import Token

from qanet_reader.documents.document import Builder, Document
from qanet_reader.files.streams import decode

# Without "text_join", an escape or an entity is a token of its own, and the rest can be found.
_PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"]).disable("text_join")


def read(content: io.BytesIO, name: str) -> Document:
    return _Reading(decode(content.getvalue(), name), name).document()


class _Reading:
    def __init__(self, source: str, name: str) -> None:
        self._source, self._built = source, Builder(name, "line")
        self._starts = [0, *(end.end() for end in re.finditer(r"\r\n?|\n", source)), len(source)]
        self._line = self._cursor = 0
        self._stop = len(source)

    def document(self) -> Document:
        built, tokens, lists = self._built, _PARSER.parse(self._source), 0
        for at, token in enumerate(tokens):
            if token.map and token.type != "inline":
                self._line, self._stop = token.map[0], self._starts[token.map[1]]
                self._cursor = self._starts[self._line]
            if token.type == "heading_open":
                built.heading(int(token.tag[1]), _text_of(tokens[at + 1]))
            elif token.type == "inline":
                self._inline(token)
            elif token.type in ("fence", "code_block"):
                self._cursor = self._starts[self._line + (token.type == "fence")]
                for line in token.content.splitlines():
                    self._add(line)
                    built.part("\n" if line.strip() else "\n\n")
                built.part()
            elif token.type == "html_block":
                self._html(token.content)
            elif token.type in ("tr_open", "list_item_open"):
                built.part("\n")
                built.add("| " if token.tag == "tr" else "\u2022 ", self._line + 1, self._cursor)
            elif token.type in ("td_close", "th_close"):
                built.add(" | ", self._line + 1, self._cursor)
            elif token.tag in ("ul", "ol") and (lists := lists + token.nesting):
                continue
            elif token.nesting < 0 and not token.hidden and token.tag not in ("li", "tr", "thead"):
                built.part()
        return built.document()

    def _inline(self, token: Token) -> None:
        is_named_link = False
        for child in token.children or ():
            if child.type in ("text", "code_inline"):
                self._add(child.content)
            elif child.type == "text_special":
                self._add(child.content, written=child.markup)
            elif child.type in ("softbreak", "hardbreak"):
                self._built.add(" ", self._line + 1, self._cursor)
                self._cursor = max(self._cursor, min(self._stop, self._starts[self._line + 1]))
            elif child.type == "html_inline":
                self._pass(child.content)
            elif child.type == "link_open":
                is_named_link = not child.markup
            elif child.type == "image" or (child.type == "link_close" and is_named_link):
                # An address may hold the words that follow it.
                target = re.compile(r"\](\([^)]*\)|\[[^]]*\])?")
                match = target.search(self._source, self._cursor, self._stop)
                self._cursor = match.end() if match else self._cursor

    def _html(self, markup: str) -> None:
        from bs4 import BeautifulSoup

        from qanet_reader.documents import html

        self._built.part()
        page = BeautifulSoup(markup, "html.parser")
        html.add(page, self._built, self._line + 1, self._pass)
        self._built.part()

    def _add(self, text: str, written: str | None = None) -> None:
        if text:
            start = self._pass(written or text)
            self._built.add(text, self._line + 1, start)

    def _pass(self, written: str) -> int:
        """Move on past this, and say where it starts."""
        if (start := self._source.find(written, self._cursor, self._stop)) < 0:
            start, written = self._cursor, ""
        while self._line + 2 < len(self._starts) and self._starts[self._line + 1] <= start:
            self._line += 1
        self._cursor = start + len(written)
        return start


def _text_of(inline: Token) -> str:
    shown = ("text", "text_special", "code_inline")
    return "".join(child.content for child in inline.children or () if child.type in shown)
