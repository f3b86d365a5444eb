"""Makes a workbook's sheets ready for anydoc, which fills every slot up to the farthest cell.

It also reads struck-out cells, lowers raised marks, and drops a formula that has no stored value.
"""

import re
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from functools import cache
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

from qanet_reader.documents.builder import superscript
from qanet_reader.documents.limits import MAX_CELLS, MAX_SLOTS
from qanet_reader.errors import InputError

_LONGEST_GAP = 10  # Empty rows or columns in a row.
_SHEET = re.compile(r"xl/worksheets/[^/]+\.xml")
_STRINGS, _STYLES = "xl/sharedStrings.xml", "xl/styles.xml"
_EMPTY = re.compile(rb'<(?:\w+:)?(?:c|row) r="[^<>]*/>')
_REFERENCE = re.compile(r"\$?([A-Z]+)\$?(\d+)")
_UNSAVED = "not calculated"


def prepared(package: zipfile.ZipFile, name: str) -> tuple[dict[str, bytes], int]:
    """The parts that have changed, and the number of formulas without a value."""
    sheets = {p: _EMPTY.sub(b"", package.read(p)) for p in package.namelist() if _SHEET.match(p)}
    _check_cells(sum(xml.count(b"</c>") + xml.count(b":c>") for xml in sheets.values()), name)
    struck, changed, unsaved, slots = _struck_styles(package), {}, 0, 0
    for part, xml in sheets.items():
        cells = _shown_cells(sheet := fromstring(xml), struck)
        unsaved += sum(map(_mark_unsaved, cells.values()))
        if (slots := slots + _close_gaps(sheet, cells)) > MAX_SLOTS:
            raise InputError(
                f"{name}: its filled rows times its filled columns pass the limit of "
                f"{MAX_SLOTS:,}. Split it."
            )
        changed[part] = tostring(_with_runs_as_shown(sheet))
    strings = package.read(_STRINGS) if _STRINGS in package.NameToInfo else b""
    if re.search(b"strike|superscript", strings):
        changed[_STRINGS] = tostring(_with_runs_as_shown(fromstring(strings)))
    return changed, unsaved


def prepared_opendocument(xml: bytes, name: str) -> bytes:
    """There, a gap is one empty row or cell that is repeated."""
    _check_cells(xml.count(b"</table:table-cell>"), name)
    if not re.search(rb'-repeated="\d\d|line-through-style="[^n]', xml):
        return xml
    tree = fromstring(xml)
    struck = {
        _value(style, "name")
        for style in tree.iterfind(".//{*}style")
        if _value(style.find("{*}text-properties"), "text-line-through-style") not in ("", "none")
    }
    for cell in tree.iterfind(".//{*}table-cell"):
        if _value(cell, "style-name") in struck:
            cell[:], cell.attrib = [], {k: v for k, v in cell.items() if "}number-" in k}
    for element in tree.iter():
        for key in (key for key in element.attrib if key.endswith("-repeated")):
            if not "".join(element.itertext()).strip():
                element.set(key, str(min(int(element.attrib[key]), _LONGEST_GAP)))
    return tostring(tree)


def _value(element: Element | None, name: str) -> str:
    pairs = () if element is None else element.items()
    return next((value for key, value in pairs if key.endswith(f"}}{name}")), "")


def _check_cells(count: int, name: str) -> None:
    if count > MAX_CELLS:
        raise InputError(f"{name}: it passes the limit of {MAX_CELLS:,} filled cells. Split it.")


def _is_on(value: str | None) -> bool:
    return value in ("1", "true")


def _is_struck(font: Element | None) -> bool:
    strike = None if font is None else font.find("{*}strike")
    return strike is not None and _is_on(strike.get("val", "1"))


def _struck_styles(package: zipfile.ZipFile) -> set[str]:
    if _STYLES not in package.NameToInfo:
        return set()
    styles = fromstring(package.read(_STYLES))
    fonts = {str(n) for n, font in enumerate(styles.findall("{*}fonts/*")) if _is_struck(font)}
    formats = enumerate(styles.findall("{*}cellXfs/*"))
    return {str(number) for number, style in formats if style.get("fontId") in fonts}


@cache
def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(letters[::-1]))


@cache
def _letters(column: int) -> str:
    return _letters((column - 1) // 26) + chr(65 + (column - 1) % 26) if column else ""


def _hidden_columns(sheet: Element) -> set[int]:
    ranges = (c for c in sheet.findall("{*}cols/*") if _is_on(c.get("hidden")))
    return {n for c in ranges for n in range(int(c.attrib["min"]), int(c.attrib["max"]) + 1)}


def _shown_cells(sheet: Element, struck: set[str]) -> dict[tuple[int, int], Element]:
    """By row and column. One that is struck out is left empty."""
    hidden = _hidden_columns(sheet)
    cells, number = {}, 0
    for row in sheet.findall("{*}sheetData/*"):
        number, column = int(row.get("r", number + 1)), 0
        for cell in () if _is_on(row.get("hidden")) else row:
            letters = cell.get("r", "").rstrip("0123456789")
            column = _column_number(letters) or column + 1
            if len(cell) and column not in hidden:
                if cell.get("s") in struck:
                    cell[:] = []
                cells[number, column] = cell
    return cells


def _mark_unsaved(cell: Element) -> bool:
    """Left empty, its question would get the neighbouring column's number."""
    tags = {child.tag.rpartition("}")[2]: child.text for child in cell}
    if "f" not in tags or tags.get("v") or "is" in tags or ("v" in tags and cell.get("t") == "str"):
        return False
    cell[:], cell.attrib["t"] = [], "str"
    SubElement(cell, cell.tag[:-1] + "v").text = _UNSAVED
    return True


def _renumbered(numbers: Iterable[int], dropped: set[int]) -> dict[int, int]:
    """A row or a column that is not shown leaves no gap, which would part a table."""
    new, last, count = {}, 0, 0
    for number in sorted(set(numbers) | dropped):
        count += min(number - last - 1, _LONGEST_GAP) + (number not in dropped)
        new[number], last = count, number
    return {number: count for number, count in new.items() if number not in dropped}


def _close_gaps(sheet: Element, cells: dict[tuple[int, int], Element]) -> int:
    """Leave the sheet with these cells alone, close together, and count the slots of its grid."""
    if (data := sheet.find("{*}sheetData")) is None:
        return 0
    shown = {place: cell for place, cell in cells.items() if len(cell)}
    unseen = {row for row, _ in cells} - {row for row, _ in shown}
    unseen |= {int(row.get("r", 0)) for row in data if _is_on(row.get("hidden"))}
    rows = _renumbered((row for row, _ in shown), unseen)
    columns = _renumbered((column for _, column in shown), _hidden_columns(sheet))
    data[:] = []
    elements = {n: SubElement(data, data.tag[:-9] + "row", r=str(new)) for n, new in rows.items()}
    for (row, column), cell in shown.items():
        cell.set("r", f"{_letters(columns[column])}{rows[row]}")
        elements[row].append(cell)
    merges, old_rows, old_columns = sheet.findall("{*}mergeCells/*"), list(rows), list(columns)
    for merge in merges:
        corners = _REFERENCE.findall(merge.attrib["ref"])
        down = _inside(rows, old_rows, *(int(corners[at][1]) for at in (0, -1)))
        across = _inside(columns, old_columns, *(_column_number(corners[at][0]) for at in (0, -1)))
        ends = (f"{_letters(column)}{row}" for column, row in zip(across, down, strict=False))
        merge.set("ref", ":".join(ends) or "A1:A1")
    sheet[:] = [data, *sheet.findall("{*}mergeCells")]
    return max(rows.values(), default=0) * max(columns.values(), default=0)


def _inside(new: dict[int, int], old: list[int], first: int, last: int) -> tuple[int, ...]:
    """The new ends of a range, if anything is left of it."""
    start, stop = bisect_left(old, first), bisect_right(old, last)
    return (new[old[start]], new[old[stop - 1]]) if start < stop else ()


def _with_runs_as_shown(tree: Element) -> Element:
    for run in tree.iterfind(".//{*}r"):
        font, text = run.find("{*}rPr"), run.find("{*}t")
        if font is not None and text is not None:
            if _is_struck(font):
                text.text = ""
            elif font.find("{*}vertAlign[@val='superscript']") is not None:
                text.text = superscript(text.text or "")
    return tree
