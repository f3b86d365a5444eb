"""Reads an email: who wrote to whom, and the body that a mail program would show."""

import email
import email.policy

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
    body = message.get_body(("html", "plain"))
    text = body.get_content() if body else ""
    if body and body.get_content_subtype() == "html":
        html.add(text, page := Builder(name, "line"))
        text = page.document().text
    paragraphs = filter(str.strip, text.replace("\r\n", "\n").split("\n\n"))
    for number, paragraph in enumerate(paragraphs, start=2):
        built.part()
        built.add(paragraph.strip(), number)
    return built.document()
