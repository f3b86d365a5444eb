"""Reads plain text, and finds the headings in it."""

import re

from qanet_reader.documents.contents import contents_lines
from qanet_reader.documents.document import Document, Mark
from qanet_reader.documents.encodings import text_of

_HEADINGS = re.compile(
    r"""^(?:
        (?P<section>[A-Z][A-Z ]{2,40})\r?\n(?=[ \t]+\S)  # A manual page's,
        | (?<=\n\n)[ ]{3}(?P<subsection>[A-Z][^\n.]{2,60})\r?\n(?=[ ]{7}\S|\t)  # and their parts.
        | (?P<underlined>\w.{0,80})\n(?P<rule>[-=~^])(?P=rule){2,}\r?$
        | (?:(?<=\n\n)|(?<=\n\r\n)|\A)(?P<numbered>\d+(?:\.\d+)+\.?[ ]+[A-Z][^\n.]{2,70})\n(?=\r?\n)
    )""",
    re.MULTILINE | re.VERBOSE,
)
_CODE = re.compile(
    r"""^[ \t]*(?P<prompted>\$[ ](?:.*\\\r?\n)*.*\S)
    # Lines that a colon announces, and that are indented further.
    | ^(?P<indent>[ \t]*+).*:\r?\n(?:\r?\n)?(?P=indent)[ \t]+
      (?P<set_off>(?![-*\u2022][ ]|\d+[.)][ ])\S.*(?:\n(?P=indent)[ \t]+\S.*)*)
    | `(?P<quoted>[^`'\n]{2,200})`""",
    re.MULTILINE | re.VERBOSE,
)


def read(content: bytes, name: str) -> Document:
    lines = text_of(content, name).split("\n")
    for number in contents_lines(lines):  # Blanked, so that the offsets stay the file's.
        lines[number] = " " * len(lines[number])
    text, headings = "\n".join(lines), []
    for match in _HEADINGS.finditer(text):
        title = match["section"] or match["subsection"] or match["underlined"] or match["numbered"]
        is_top = match["section"] or match["rule"] == "="
        headings.append((match.start(), 1 if is_top else 2, title.strip()))
    code = [match.span(match.lastgroup or 0) for match in _CODE.finditer(text)]
    return Document(name, text, "line", [Mark(0, 1, 0)], headings, code)
