"""Reads a CSV or TSV file as a table. Offsets and lines stay those of the file."""

import csv
import io
import re

from qanet_reader.documents.builder import Builder
from qanet_reader.documents.document import Document
from qanet_reader.documents.encodings import text_of
from qanet_reader.documents.formats import plain

_LONGEST = 10**6  # Bytes. Spelt out, a larger file of data would swamp the search.


def read(content: bytes, name: str) -> Document:
    if len(content) > _LONGEST:
        return plain.read(content, name)
    source, built = text_of(content, name), Builder(name, "line")
    csv.field_size_limit(max(_LONGEST, csv.field_size_limit()))
    first_lines = source[:5000].split("\n")
    delimiter = max("\t;,|", key=lambda mark: sum(mark in line for line in first_lines))
    stream = io.StringIO(source, newline="")
    rows, line, cursor = csv.reader(stream, delimiter=delimiter), 1, 0
    built.begin_table()
    for row in rows:
        built.begin_row()
        for text in row:
            built.begin_cell()
            for piece in re.findall('[^"]*"|[^"]+', text):  # The file has each quote twice.
                cursor = max(cursor, source.find(piece, cursor, stream.tell()))
                built.add(piece.replace("\n", " "), line, cursor)
                cursor += len(piece)
        line, cursor = rows.line_num + 1, stream.tell()
    built.end_table()
    return built.document()
