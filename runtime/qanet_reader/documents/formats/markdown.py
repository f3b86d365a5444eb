"""Reads Markdown without its markup. Offsets and lines stay those of the file."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from qanet_reader.documents.builder import Builder, superscript
from qanet_reader.documents.document import Document
from qanet_reader.documents.encodings import text_of
from qanet_reader.documents.formats.markdown_tags import TAG, UNSEEN, hides, without_hidden_blocks
from qanet_reader.documents.limits import MAX_NESTING, check_nesting

# Without "text_join", an escape or an entity is a token of its own, and the rest can be found.
_PARSER = MarkdownIt("commonmark", {"maxNesting": MAX_NESTING + 3})
_PARSER.enable(["table", "strikethrough"]).disable("text_join")
_ENTRY_OF_CONTENTS = re.compile(r"\[[^]]*\]\(#[^)]*\)")
_WIKILINK = re.compile(
    r"""(?<![\w\])])!?\[\[(?=[^\s:])(?:[^][|\n]{0,200}/)?\#?(?P<page>[^][|\n/]{1,200}?)
    (?:\\?\|(?P<label>[^][\n]+))?\]\](?![(\[])""",
    re.VERBOSE,
)
_FRONT_MATTER = re.compile(r"---\r?\n[\w-]+:.*\n(?:.*\n){0,200}?(?=---\s*$)", re.MULTILINE)


def _wikilink(state: StateInline, is_silent: bool) -> bool:
    """`[[folder/page#part|label]]` reads as its label, or else as the page and the part."""
    if not (link := _WIKILINK.match(state.src, state.pos, state.posMax)):
        return False
    if not is_silent:
        token = state.push("wikilink", "", 0)
        token.content = link["label"] or link["page"]
        token.markup = state.src[state.pos : link.start("label" if link["label"] else "page")]
    state.pos = link.end()
    return True


_PARSER.inline.ruler.before("link", "wikilink", _wikilink)


def read(content: bytes, name: str) -> Document:
    return _Reading(text_of(content, name), name).document()


class _Reading:
    def __init__(self, source: str, name: str) -> None:
        self._source, self._built = source, Builder(name, "line")
        self._starts = [0, *(end.end() for end in re.finditer(r"\r\n?|\n", source)), len(source)]
        self._line = self._cursor = 0
        self._stop = len(source)

    def document(self) -> Document:
        built, lists = self._built, 0
        tokens = without_hidden_blocks(_PARSER.parse(self._front_matter()))
        for at, token in enumerate(tokens):
            check_nesting(token.level, built.name)
            if token.map and token.type not in ("inline", "th_open", "td_open"):
                self._line, self._stop = token.map[0], self._starts[token.map[1]]
                self._cursor = self._starts[self._line]
            if token.type == "heading_open":
                built.heading(int(token.tag[1]), _text_of(tokens[at + 1]))
            elif token.type == "inline":
                if not (lists and _ENTRY_OF_CONTENTS.fullmatch(token.content)):
                    self._inline(token)
            elif token.type in ("fence", "code_block"):
                self._cursor = self._starts[self._line + (token.type == "fence")]
                with built.code():
                    for line in token.content.splitlines():
                        self._add(line)
                        built.part("\n" if line.strip() else "\n\n")
                built.part()
            elif token.type == "html_block":
                self._html(token.content)
            elif token.type == UNSEEN:
                self._pass(token.content)
            elif token.type == "list_item_open":
                built.part("\n")
                if not _ENTRY_OF_CONTENTS.fullmatch(tokens[min(at + 2, len(tokens) - 1)].content):
                    built.add(
                        f"{token.info}. " if token.info else "\u2022 ", self._line + 1, self._cursor
                    )
            elif token.type in ("th_open", "td_open"):
                built.begin_cell(token.tag == "th")
            elif token.type in ("table_open", "tr_open", "table_close"):
                {
                    "table_open": built.begin_table,
                    "tr_open": built.begin_row,
                    "table_close": built.end_table,
                }[token.type]()
            elif token.tag in ("ul", "ol") and (lists := lists + token.nesting):
                continue
            elif token.nesting < 0 and not token.hidden and token.tag != "li":
                built.part()
        return built.document()

    def _front_matter(self) -> str:
        """Read it line by line, and give the source without it. It would parse as a heading."""
        if not (match := _FRONT_MATTER.match(self._source)):
            return self._source
        for line in match[0].splitlines()[1:]:
            if line.startswith("title:"):
                self._built.heading(0, line.removeprefix("title:").strip(" \"'"))
            self._add(line)
            self._built.part("\n")
        self._built.part()
        return "\n" * match[0].count("\n") + self._source[match.end() :]

    def _inline(self, token: Token) -> None:
        is_named_link, is_raised, unseen_until = False, False, ""
        for child in token.children or ():
            tag = TAG.match(child.content) if child.type == "html_inline" else None
            name = tag[2].lower() if tag else child.tag
            if unseen_until or child.type == UNSEEN:
                self._pass(child.content)
                closes = tag[1] if tag else child.nesting < 0
                unseen_until = "" if closes and name == unseen_until else unseen_until
            elif child.type == "s_open":
                unseen_until = name
            elif child.type == "html_inline":
                if name == "br":
                    self._built.add(" ", self._line + 1, self._cursor)
                self._pass(child.content)
                is_raised = name == "sup" and bool(tag and not tag[1])
                # A tag that is never closed is more likely a placeholder: "wait <s> seconds".
                is_hidden = hides(child.content) and f"</{name}" in token.content
                unseen_until = name if is_hidden else ""
            elif child.type in ("text", "code_inline"):
                with self._built.code(child.type == "code_inline"):
                    shown = superscript(child.content) if is_raised else child.content
                    self._add(shown, child.content)
            elif child.type == "wikilink":
                self._pass(child.markup)
                self._add(child.content)
            elif child.type == "text_special":
                self._add(child.content, written=child.markup)
            elif child.type in ("softbreak", "hardbreak"):
                self._built.add(" ", self._line + 1, self._cursor)
                self._cursor = max(self._cursor, min(self._stop, self._starts[self._line + 1]))
            elif child.type == "link_open":
                is_named_link = not child.markup
            elif child.type == "image" or (child.type == "link_close" and is_named_link):
                self._built.has_picture |= child.type == "image"
                # An address may hold the words that follow it.
                target = re.compile(r"\](\([^)]*\)|\[[^]]*\])?")
                match = target.search(self._source, self._cursor, self._stop)
                self._cursor = match.end() if match else self._cursor

    def _html(self, markup: str) -> None:
        from qanet_reader.documents.formats import html  # Its parser takes long to import.

        self._built.part()
        html.add(markup, self._built, self._line + 1, self._pass)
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
    shown = ("text", "text_special", "code_inline", "wikilink")
    return "".join(child.content for child in inline.children or () if child.type in shown)
