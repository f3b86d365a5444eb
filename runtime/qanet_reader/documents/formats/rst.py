"""Reads reStructuredText without its markup."""

import re
from bisect import bisect_right
from typing import Any

from docutils import nodes
from docutils.core import publish_doctree

from qanet_reader.documents.builder import Builder
from qanet_reader.documents.document import Document
from qanet_reader.documents.encodings import text_of
from qanet_reader.documents.limits import check_nesting

_SETTINGS = {
    "_disable_config": True,
    "file_insertion_enabled": False,  # A document may not have other files read.
    "raw_enabled": False,
    "doctitle_xform": False,
    "syntax_highlight": "none",
    "report_level": 3,
    "halt_level": 5,
    "warning_stream": False,
    "line_length_limit": 10**6,
}
_UNSEEN = (nodes.comment, nodes.substitution_definition, nodes.target, nodes.image, nodes.raw)
_CODE = (nodes.literal, nodes.literal_block, nodes.doctest_block)
_WITHIN_A_LINE = (nodes.Inline, nodes.option_string, nodes.option_argument)
_ROLE = re.compile(r":[\w:-]+:`~?([^`<]*?)(?: ?<[^`]*>)?`")
_DIRECTIVE = re.compile(
    r"""\A\.\.[ ](?:
        (?:toctree|index|include|raw)::(?s:.*)
        | (?:code-block|sourcecode)::.*(?:\n[ ]+:[\w-]+:.*)*  # Its language and options.
        | [\w:-]+::
    )""",
    re.VERBOSE,
)
_REACH = 3000  # Characters of markup that may lie between two pieces of text.


def read(content: bytes, name: str) -> Document:
    source = text_of(content, name)
    reading = _Reading(source, Builder(name, "line"))
    reading.node(publish_doctree(source, settings_overrides=_SETTINGS), 0, 0)
    return reading.built.document()


class _Reading:
    def __init__(self, source: str, built: Builder) -> None:
        self._source, self.built, self._cursor = source, built, 0
        self._starts = [0, *(end.end() for end in re.finditer("\n", source))]

    def node(self, node: Any, depth: int, level: int) -> None:
        built = self.built
        check_nesting(depth, built.name)
        built.has_picture |= isinstance(node, nodes.image)
        if isinstance(node, nodes.Text | nodes.problematic):  # Sphinx's roles are problems.
            self._add(_ROLE.sub(r"\1", node.astext()))
        elif isinstance(
            node, nodes.system_message
        ):  # It quotes a directive that only Sphinx knows.
            for quoted in node.findall(nodes.literal_block):
                with built.code(quoted.astext().startswith((".. code-block", ".. sourcecode"))):
                    self._add(_ROLE.sub(r"\1", _DIRECTIVE.sub("", quoted.astext())))
                built.part()
        elif not isinstance(node, _UNSEEN) and "contents" not in node.get("classes", ()):
            self._begin(node, level)
            with built.code(isinstance(node, _CODE)):
                for number, child in enumerate(node.children, start=node.get("start", 1)):
                    if isinstance(child, nodes.list_item):
                        is_numbered = isinstance(node, nodes.enumerated_list)
                        self._place(f"{number}. " if is_numbered else "\u2022 ", self._cursor)
                    self.node(child, depth + 1, level + isinstance(node, nodes.section))
            if isinstance(node, nodes.tgroup):
                built.end_table()
            elif isinstance(node, nodes.term | nodes.field_name | nodes.option_group):
                built.part("\n")
            elif isinstance(node, nodes.TextElement) and not isinstance(node, _WITHIN_A_LINE):
                built.part()

    def _begin(self, node: Any, level: int) -> None:
        if isinstance(node, nodes.paragraph) and node.line:
            self._cursor = self._starts[min(max(0, node.line - 2), len(self._starts) - 1)]
        if isinstance(node, nodes.title) and isinstance(node.parent, nodes.section):
            self.built.heading(level, node.astext())
        elif isinstance(node, nodes.tgroup):
            self.built.begin_table()
        elif isinstance(node, nodes.row):
            self.built.begin_row()
        elif isinstance(node, nodes.entry):
            rows, columns = (1 + node.get(name, 0) for name in ("morerows", "morecols"))
            self.built.begin_cell(isinstance(node.parent.parent, nodes.thead), rows, columns)
        elif isinstance(node, nodes.option) and node is not node.parent[0]:
            self._place(", ", self._cursor)
        elif isinstance(node, nodes.option_argument):
            self._place(node.get("delimiter", " "), self._cursor)

    def _add(self, text: str) -> None:
        for line in text.splitlines(keepends=True):
            written = line.strip()
            start = self._source.find(written, self._cursor, self._cursor + len(written) + _REACH)
            self._place(line, max(start, self._cursor), len(line) - len(line.lstrip()))
            self._cursor = start + len(written) if start >= 0 else self._cursor

    def _place(self, text: str, start: int, indent: int = 0) -> None:
        self.built.add(text, bisect_right(self._starts, start), start - indent)
