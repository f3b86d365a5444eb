"""Reads a PDF's text as paragraphs, headings and tables."""

import re
import threading
from collections import Counter
from contextlib import closing
from dataclasses import replace
from itertools import groupby, pairwise, zip_longest

import pypdfium2

from qanet_reader.documents.builder import Builder, only_pictures
from qanet_reader.documents.contents import contents_lines
from qanet_reader.documents.document import Document
from qanet_reader.documents.formats import pdf_layout
from qanet_reader.documents.formats.pdf_text import Run, runs_of
from qanet_reader.documents.limits import check_length
from qanet_reader.errors import InputError

_PDFIUM = threading.Lock()  # It is for one thread at a time.
_MARGIN_RUNS = 8  # A page with more has text besides its header and its footer.
_ITEM = re.compile(r"[\u2022\u25aa\u25cf\u25e6\u2013*-] |\(?\d{1,2}[.)] ")
_NUMBERED = re.compile(r"(\d+(?:\.\d+)*)\.? +\S")


def read(content: bytes, name: str) -> Document:
    pages, length, pictured = list[list[pdf_layout.Row]](), 0, []
    with _PDFIUM, closing(_opened(content, name)) as pdf:
        for number, page in enumerate(pdf, start=1):
            with closing(page):
                runs = [replace(run, page=number) for run in runs_of(page)]
                pictures = page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE])
                pictured += [number] if len(runs) < _MARGIN_RUNS and any(pictures) else []
            pages.append(pdf_layout.rows_of(runs))
            check_length(length := length + sum(len(run.text) for run in runs), name)
    if not length:
        raise InputError(f"{name}: this PDF holds no text. If it is a scan, run OCR on it first.")
    margins = pdf_layout.take_margins(pages)
    writer = _Writer(Builder(name, "page"), [run for rows in pages for row in rows for run in row])
    every_row = [row for rows in pages for row in rows]
    contents = contents_lines([pdf_layout.joined(row).text for row in every_row])
    rows = [row for at, row in enumerate(every_row) if at not in contents]
    for item in pdf_layout.in_reading_order(rows):
        writer.line(item) if isinstance(item, Run) else writer.table(item)
    worded = {row[0].page for row in every_row if any(map(str.isalpha, row[0].text))}
    writer.built.unread = only_pictures("page", [n for n in pictured if n not in worded])
    writer.end_block()
    for text, number in margins.items():  # Once, and where they cut no sentence.
        writer.built.add(text, number)
        writer.built.part()
    return writer.built.document()


def _opened(content: bytes, name: str) -> pypdfium2.PdfDocument:
    try:
        return pypdfium2.PdfDocument(content)
    except pypdfium2.PdfiumError as error:
        if error.err_code != pypdfium2.raw.FPDF_ERR_PASSWORD:
            raise
        raise InputError(f"{name}: this PDF needs a password. Save a copy without one.") from None


class _Writer:
    def __init__(self, built: Builder, runs: list[Run]) -> None:
        self.built, self._block = built, list[Run]()
        sizes = Counter[float]()
        for run in runs:
            sizes[run.size] += len(run.text)
        self._body_size = max(sizes, key=sizes.__getitem__, default=1.0)
        steps = Counter(
            round(b.y - a.y) for a, b in pairwise(runs) if a.size == self._body_size < b.y - a.y
        )
        self._leading = max(steps, key=steps.__getitem__, default=0) / self._body_size
        self._words = set(re.findall(r"\w+(?:-\w+)?", " ".join(run.text for run in runs).lower()))

    def line(self, line: Run) -> None:
        if self._block and self._starts_block(line, self._block[-1]):
            self.end_block()
        self._block.append(line)

    def table(self, table: pdf_layout.Table) -> None:
        self.end_block()
        self.built.begin_table()
        for row in table:
            self.built.begin_row()
            for cell in row:
                self.built.begin_cell()
                if cell:
                    self.built.add(cell.text, cell.page)
        self.built.end_table()

    def end_block(self) -> None:
        block, self._block = self._block, []
        if not block:
            return
        title = " ".join(line.text for line in block)
        if (
            len(title.split()) <= 25
            and self._stands_out(block[0])
            and re.search(r"[^\W\d]{2}", title)
        ):
            number = _NUMBERED.match(title)
            by_size = max(1, round(5 - 4 * (block[0].size / self._body_size - 1)))
            self.built.heading(1 + number[1].count(".") if number else by_size, title)
        pairs = zip_longest(block, block[1:])
        for is_code, lines in groupby(pairs, lambda pair: pair[0].is_code):
            with self.built.code(is_code):
                for line, following in lines:
                    text = self._ending(line, following) if following else line.text
                    self.built.add(text, line.page)
        self.built.part()

    def _stands_out(self, line: Run) -> bool:
        return line.size > 1.12 * self._body_size or (line.is_bold and line.size >= self._body_size)

    def _starts_block(self, line: Run, last: Run) -> bool:
        if self._stands_out(line) != self._stands_out(last) or _ITEM.match(line.text):
            return True
        if abs(line.size - last.size) > 0.15 * last.size:
            return True
        has_ended, drop = last.text.endswith((".", "!", "?", ":")), line.y - last.y
        if drop < 0:  # A new column or page.
            return has_ended or self._stands_out(last)
        if len(last.text) < 45 and line.text[0].isupper() and drop > 2 * last.size:
            return True  # As in a form.
        is_indented = has_ended and 0.7 * line.size < line.left - last.left and not line.is_code
        return is_indented or drop > max(1.45, 1.15 * self._leading) * last.size

    def _ending(self, line: Run, following: Run) -> str:
        """A line with what joins it to the next. A hyphen stays if the document spells it so."""
        is_short = line.right - line.left < 0.6 * (following.right - following.left)
        if line.is_code or following.is_code or (is_short and not following.text[0].islower()):
            return f"{line.text}\n"
        left, right = re.search(r"(\w{1,40})-$", line.text), re.match(r"\w+", following.text)
        if not (left and right):
            return f"{line.text} "
        parts = [left[1].lower(), right[0].lower()]
        is_compound = "-".join(parts) in self._words or not right[0][0].islower()
        return line.text if is_compound and "".join(parts) not in self._words else line.text[:-1]
