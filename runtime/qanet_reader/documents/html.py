"""Reads the text that a browser would show of a page."""

import io
import re
import warnings
from collections.abc import Callable

from bs4 import BeautifulSoup, NavigableString, Tag, XMLParsedAsHTMLWarning
from bs4.element import PageElement, PreformattedString

from qanet_reader.documents.document import Builder, Document

_UNSEEN = {"script", "style", "template", "noscript", "nav", "svg", "select"}
_BLOCKS = """address article aside blockquote body caption details div dl dt figcaption figure
    footer form h1 h2 h3 h4 h5 h6 header hr li main ol p pre section summary table title ul"""
_GAPS = dict.fromkeys(_BLOCKS.split(), "\n\n") | dict.fromkeys(("br", "dd", "tr"), "\n")
_LINE = re.compile(r"[^\n]*\n?")

warnings.filterwarnings("ignore", category=XMLParsedAsHTMLWarning)


def read(content: io.BytesIO, name: str) -> Document:
    add(BeautifulSoup(content, "html.parser"), built := Builder(name, "line"))
    return built.document()


def add(
    page: Tag, built: Builder, first_line: int = 1, find: Callable[[str], int] | None = None
) -> None:
    """`find` gives the offset in the file of each next piece of text."""
    line = first_line
    # Each element, or else a tag's name where it ends, with whether it is shown as it is typed.
    waiting: list[tuple[PageElement | str, bool]] = [(page, False)]
    while waiting:
        node, is_typed = waiting.pop()
        if isinstance(node, Tag):
            line = node.sourceline + first_line - 1 if node.sourceline else line
            if node.name in _UNSEEN or node.has_attr("hidden") or node.get("role") == "navigation":
                line += str(node).count("\n")
                continue
            if re.fullmatch("h[1-6]|title", node.name):
                built.heading(int(node.name[1].replace("i", "0")), node.get_text())
            if node.name in _GAPS:
                built.part(_GAPS[node.name])
            if node.name == "tr":
                built.add("| ", line, find and find(""))
            inside: list[PageElement | str] = [*node.contents, node.name]
            waiting += [(child, is_typed or node.name == "pre") for child in reversed(inside)]
        elif isinstance(node, PreformattedString):  # A comment or a declaration.
            line += node.count("\n")
        elif isinstance(node, NavigableString):
            for text in filter(None, _LINE.findall(node)):
                shown = text if is_typed else re.sub(r"\s+", " ", text)
                indent = len(shown) - len(shown.lstrip())
                built.add(shown, line, find and find(text.strip()) - indent)
                line += text.endswith("\n")
        elif node in ("td", "th"):
            built.add(" | ", line, find and find(""))
        elif node in _GAPS:
            built.part(_GAPS[str(node)])
