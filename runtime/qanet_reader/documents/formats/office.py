"""Reads Office and OpenDocument files. They have no fixed pages, so paragraphs are counted."""

import itertools
from collections.abc import Iterator
from typing import Any

import anydoc

from qanet_reader.documents.builder import Builder
from qanet_reader.documents.document import Document
from qanet_reader.documents.formats.office_parts import as_shown


def read(content: bytes, name: str) -> Document:
    content, margins = as_shown(content, name) if content.startswith(b"PK") else (content, [])
    parsed, reading = anydoc.to_document(content), _Reading(Builder(name, "paragraph"))
    reading.blocks([*parsed.blocks, *(block for note in parsed.notes for block in note.blocks)])
    for text in margins:
        reading.paragraph(text)
    return reading.built.document()


class _Reading:
    def __init__(self, built: Builder) -> None:
        self.built, self._number, self._in_tables = built, 0, 0

    def paragraph(self, text: str) -> None:
        if text.strip():
            self._number += not self._in_tables
            self.built.add(text.strip(), self._number)
            self.built.part()

    def blocks(self, blocks: list[Any], marker: str = "") -> None:
        for block, prefix in zip(
            blocks, itertools.chain([marker], itertools.repeat("")), strict=False
        ):
            text = block.text or "".join(_texts(block.content or ()))
            if block.kind == "heading":
                self.built.heading(block.level, text)
            self.paragraph(text and prefix + text)
            self.blocks(block.blocks or [])
            if block.list:
                for number, item in enumerate(block.list.items, start=block.list.start):
                    self.blocks(
                        item.blocks, f"{item.marker_label or _marker(block.list.marker, number)} "
                    )
            if block.table:
                self._table(block.table)

    def _table(self, table: Any) -> None:
        self.built.begin_table()
        self._in_tables += 1
        for number, row in enumerate(table.grid):
            self._number += self._in_tables == 1
            self.built.begin_row()
            for cell in filter(None, (slot.cell for slot in row)):
                self.built.begin_cell(number < table.header_rows, cell.row_span, cell.col_span)
                self.blocks(cell.blocks)
        self._in_tables -= 1
        self.built.end_table()


def _marker(kind: str, number: int) -> str:
    if kind.endswith("alpha") and 0 < number <= 26:
        return f"{chr(ord('a' if kind == 'lower_alpha' else 'A') + number - 1)}."
    return "\u2022" if kind == "bullet" else f"{number}."


def _texts(inlines: Any) -> Iterator[str]:
    for inline in inlines:
        if inline.kind == "line_break":
            yield "\n"
        elif inline.kind == "checkbox":
            yield "[x] " if inline.checked else "[ ] "
        elif not (inline.style and inline.style.strike):
            yield inline.text or ""
            yield from _texts(inline.content or ())
