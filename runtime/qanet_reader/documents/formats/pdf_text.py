"""The runs of text on a PDF's page, with their places."""

import ctypes
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pypdfium2 import raw

from qanet_reader.documents.builder import superscript

_SPACE, _GAP = 0.1, 0.95  # In font sizes: what parts two words, and two runs.
_SOFT_HYPHENS = "\x02\ufffe"
_BOLD, _FIXED = ("bold", "bx", "black", "medi"), ("mono", "courier", "tt", "code")


@dataclass
class Run:
    """Text on one baseline, without a wide gap. `y` grows down the page."""

    text: str
    left: float
    right: float
    y: float
    size: float
    is_bold: bool = False
    is_code: bool = False
    page: int = 0


def runs_of(page: Any) -> list[Run]:
    """In the order in which they are drawn, which is mostly the order of reading."""
    text, runs, box = page.get_textpage(), list[Run](), raw.FS_RECTF()
    count, (x_min, y_min, x_max, y_max) = text.count_chars(), page.get_bbox()
    angles = [raw.FPDFText_GetCharAngle(text.raw, at) for at in range(0, count, 1 + count // 15)]
    turns = [round(angle / (math.pi / 2)) % 4 for angle in angles]
    upright = 1j ** max(turns, key=turns.count, default=0)  # Turns a place until the text is level.
    x, y, is_spaced = ctypes.c_double(), ctypes.c_double(), False
    for at in range(count):
        character = chr(min(raw.FPDFText_GetUnicode(text.raw, at), 0x10FFFF))
        if character.isspace() or character == "\0":
            is_spaced = True
            continue
        raw.FPDFText_GetCharOrigin(text.raw, at, x, y)
        if not (x_min - 2 <= x.value <= x_max and y_min <= y.value <= y_max):
            continue
        raw.FPDFText_GetLooseCharBox(text.raw, at, box)
        origin = complex(x.value, y.value) * upright
        right = max(
            (complex(box.left, box.top) * upright).real,
            (complex(box.right, box.bottom) * upright).real,
        )
        character = "-" if character in _SOFT_HYPHENS else character
        last = runs[-1] if runs else None
        gap = (origin.real - last.right) / last.size if last else 0
        if (
            last
            and abs(origin.imag + last.y) < 0.55 * last.size
            and -1.5 < gap < _GAP + last.is_code
        ):
            is_raised = origin.imag + last.y > 0.2 * last.size and _font(text, at)[0] < last.size
            last.text += " " * (is_spaced or gap > _SPACE)
            last.text += superscript(character) if is_raised else character
            last.right = max(last.right, right)
            if is_spaced and (last.is_bold or last.is_code):  # Either holds only for a whole run.
                _, is_bold, is_code = _font(text, at)
                last.is_bold, last.is_code = last.is_bold and is_bold, last.is_code and is_code
        else:
            runs.append(Run(character, origin.real, right, -origin.imag, *_font(text, at)))
        is_spaced = False
    for field in _fields(page):  # Each after the text that stands to its left.
        before = [
            n
            for n, run in enumerate(runs)
            if abs(run.y - field.y) < field.size and run.left < field.left
        ]
        if before:
            runs[max(before, key=lambda n: runs[n].left)].text += f" {field.text}"
        else:
            above = [n for n, run in enumerate(runs) if run.y < field.y]
            runs.insert(max(above, key=lambda n: runs[n].y, default=-1) + 1, field)
    return runs


def _font(text: Any, at: int) -> tuple[float, bool, bool]:
    matrix, buffer = raw.FS_MATRIX(), ctypes.create_string_buffer(128)
    raw.FPDFText_GetMatrix(text.raw, at, matrix)
    raw.FPDFText_GetFontInfo(text.raw, at, buffer, len(buffer), None)
    size = raw.FPDFText_GetFontSize(text.raw, at) * math.hypot(matrix.c, matrix.d)
    name = buffer.value.decode("latin-1").rpartition("+")[2].lower()
    return max(1.0, round(size, 1)), *(any(s in name for s in signs) for signs in (_BOLD, _FIXED))  # type: ignore[return-value]


def _fields(page: Any) -> Iterator[Run]:
    """What was filled into a form, and what was typed onto the page."""
    for index in range(raw.FPDFPage_GetAnnotCount(page.raw)):
        annotation, box = raw.FPDFPage_GetAnnot(page.raw, index), raw.FS_RECTF()
        kind, flags = raw.FPDFAnnot_GetSubtype(annotation), raw.FPDFAnnot_GetFlags(annotation)
        key = {raw.FPDF_ANNOT_WIDGET: b"V", raw.FPDF_ANNOT_FREETEXT: b"Contents"}.get(kind)
        if key and not flags & (raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW):
            size = raw.FPDFAnnot_GetStringValue(annotation, key, None, 0)
            buffer = (ctypes.c_ushort * (size // 2 + 1))()
            raw.FPDFAnnot_GetStringValue(annotation, key, buffer, size)
            raw.FPDFAnnot_GetRect(annotation, box)
            value = " ".join(bytes(buffer).decode("utf-16-le", "replace").strip("\0").split())
            if value not in ("", "Off"):
                yield Run(value, box.left, box.right, 3 - (box.top + box.bottom) / 2, 10.0)
        raw.FPDFPage_CloseAnnot(annotation)
