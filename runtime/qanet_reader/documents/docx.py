"""Reads a Word file. It has no fixed pages, so paragraphs and tables' rows are counted."""

import io
import re
import zipfile

import docx
from docx.table import Table

from qanet_reader.documents.document import Builder, Document
from qanet_reader.documents.formats import MAX_BYTES
from qanet_reader.errors import InputError


def read(content: io.BytesIO, name: str) -> Document:
    if sum(entry.file_size for entry in zipfile.ZipFile(content).infolist()) > MAX_BYTES:
        raise InputError(f"{name}: it unpacks to over {MAX_BYTES:,} bytes, which is the limit.")
    built, number, source = Builder(name, "paragraph"), 0, docx.Document(content)
    styles = {style.style_id: style.name or "" for style in source.styles}
    for block in source.iter_inner_content():
        if isinstance(block, Table):
            for row in _rows(block):
                built.add(row, number := number + 1)
                built.part("\n")
        elif text := block.text.strip():
            if style := re.fullmatch(r"Title|Heading (\d)", styles.get(block._p.style, "")):
                built.heading(int(style[1] or 0), text)
            built.add(text, number := number + 1)
        built.part()
    return built.document()


def _rows(table: Table) -> list[str]:
    rows = []
    for row in table.rows:
        cells = {cell._tc: cell for cell in row.cells}.values()  # A merged cell comes repeatedly.
        texts = (" ".join(cell.text.split()) for cell in cells)
        rows.append(f"| {' | '.join(texts)} |")
        rows += [text for cell in cells for inner in cell.tables for text in _rows(inner)]
    return rows
