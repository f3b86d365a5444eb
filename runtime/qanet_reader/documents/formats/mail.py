"""Reads an email: who wrote to whom, and the body that a mail program would show."""

import email
import email.policy
from typing import Any

from qanet_reader.documents.builder import Builder
from qanet_reader.documents.document import Document
from qanet_reader.documents.formats import html


def read(content: bytes, name: str) -> Document:
    message = email.message_from_bytes(content, policy=email.policy.default)
    built = Builder(name, "paragraph")
    built.heading(1, subject := str(message["Subject"] or ""))
    built.add(subject, 1)
    for header in filter(message.get, ("From", "To", "Cc", "Date")):
        built.part("\n")
        built.add(f"{header}: {message[header]}", 1)
    # A picture in the text cuts it into several parts.
    others = (part for part in message.iter_attachments() if not part.get_filename())
    parts = (part.get_body(("html", "plain")) for part in (message, *others))
    text = "\n\n".join(_text(part, name) for part in dict.fromkeys(parts) if part is not None)
    paragraphs = filter(str.strip, text.replace("\r\n", "\n").split("\n\n"))
    for number, paragraph in enumerate(paragraphs, start=2):
        built.part()
        built.add(paragraph.strip(), number)
    return built.document()


def _text(part: Any, name: str) -> str:
    if part.get_content_subtype() != "html":
        return part.get_content()
    html.add(part.get_content(), page := Builder(name, "line"))
    return page.document().text
