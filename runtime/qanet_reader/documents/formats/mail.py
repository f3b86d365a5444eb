"""Reads an email: who wrote to whom, and the body that a mail program would show."""

import email
import email.policy
import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from qanet_reader.documents.builder import Builder
from qanet_reader.documents.document import Document
from qanet_reader.documents.formats import html

_QUOTED = re.compile(r"((?:> ?)*)(.*)")


def read(content: bytes, name: str) -> Document:
    message = email.message_from_bytes(content, policy=email.policy.default)
    built = Builder(name, "paragraph")
    built.heading(1, str(message["Subject"] or ""))
    for number, paragraph in enumerate(_paragraphs(message, name), start=1):
        built.add(paragraph, number)
        built.part()
    return built.document()


def _paragraphs(message: Any, name: str) -> Iterator[str]:
    headers = filter(message.get, ("From", "To", "Cc", "Date"))
    lines = [str(message["Subject"] or ""), *(f"{key}: {message[key]}" for key in headers)]
    yield "\n".join(filter(None, lines))
    # A picture in the text cuts it into several parts.
    others = list(message.iter_attachments())
    shown = (message, *(part for part in others if not part.get_filename()))
    for part in dict.fromkeys(part.get_body(("html", "plain")) for part in shown):
        yield from () if part is None else _unquoted(_text(part, name))
    for part in others:
        if part.get_content_type() == "message/rfc822":  # One that is forwarded.
            yield from _paragraphs(part.get_content(), name)


def _text(part: Any, name: str) -> str:
    if part.get_content_subtype() != "html":
        return part.get_content()
    html.add(part.get_content(), page := Builder(name, "line"))
    return page.document().text


def _unquoted(text: str) -> Iterator[str]:
    """Paragraphs without their marks of quotation. One also ends where their depth changes."""
    lines = (_QUOTED.findall(line)[0] for line in text.splitlines())
    for depth, group in groupby(lines, lambda line: line[0].count(">") if line[1].strip() else -1):
        if depth >= 0:
            yield "\n".join(line for _, line in group).strip()
