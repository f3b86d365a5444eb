"""Reads Office and OpenDocument files. They have no fixed pages, so paragraphs are counted."""

import itertools
from collections.abc import Iterator
from typing import Any

import anydoc

from qanet_reader.documents.builder import Builder
from qanet_reader.documents.document import Document
from qanet_reader.documents.formats.office_parts import Shown, as_shown


def read(content: bytes, name: str) -> Document:
    shown = as_shown(content, name) if content.startswith(b"PK") else Shown(content)
    parsed = anydoc.to_document(shown.content)
    reading = _Reading(Builder(name, "paragraph"), has_marked_headers=not shown.is_workbook)
    reading.built.has_picture, reading.built.unread = bool(parsed.assets), shown.unread
    reading.blocks([*parsed.blocks, *(block for note in parsed.notes for block in note.blocks)])
    for text in shown.asides:
        reading.paragraph(text)
    return reading.built.document()


class _Reading:
    def __init__(self, built: Builder, *, has_marked_headers: bool) -> None:
        """Of a sheet, anydoc only guesses the header."""
        self.built, self._number, self._in_tables = built, 0, 0
        self._has_marked_headers = has_marked_headers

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
            with self.built.code(block.kind == "code_block"):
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
            is_header = self._has_marked_headers and number < table.header_rows
            for cell in filter(None, (slot.cell for slot in row)):
                self.built.begin_cell(is_header, cell.row_span, cell.col_span)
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
