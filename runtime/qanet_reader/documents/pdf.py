"""Reads the text of a PDF, page by page."""

import io

from pypdf import PdfReader

from qanet_reader.documents.document import Builder, Document
from qanet_reader.errors import InputError


def read(content: io.BytesIO, name: str) -> Document:
    built = Builder(name, "page")
    for number, page in enumerate(PdfReader(content).pages, start=1):
        built.add(page.extract_text(), number)
        built.part("\n")  # A sentence may go on.
    if not (document := built.document()).text.strip():
        raise InputError(f"{name}: this PDF holds no text. If it is a scan, run OCR on it first.")
    return document
