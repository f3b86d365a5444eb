"""Mends what anydoc does: it reads hidden text, lowers digits, and drops comments and margins."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from xml.dom import minidom

from qanet_reader.documents.builder import only_pictures, superscript
from qanet_reader.documents.formats import sheets
from qanet_reader.documents.formats.packages import open_package

_BODY = re.compile(r"word/(document\d*|footnotes|endnotes)\.xml|ppt/slides/[^/]+\.xml|content\.xml")
_MARGIN = re.compile(r"word/(header|footer|comments)\d*\.xml|styles\.xml")
_SLIDE = re.compile(r"ppt/slides/slide(\d+)\.xml")
_UNSAVED = (
    "it has formulas without a stored value. Open it in a spreadsheet program, and save it again."
)
_MAY_HIDE = re.compile(rb'vanish|moveFrom|<\w+:del\b[^>]*/>|hidden|show="(0|false)"|display="none"')
_MAY_RAISE = re.compile(rb'"superscript"|baseline="[1-9]|text-position="(super|[1-9])')
_OFF = ("0", "false", "off")


class Shown(NamedTuple):
    content: bytes  # The file without what is hidden in it.
    asides: Sequence[str] = ()  # The lines of its comments, headers and footers.
    unread: str = ""
    is_workbook: bool = False


def as_shown(content: bytes, name: str) -> Shown:
    package = open_package(content, name)
    if "xl/workbook.xml" in package.NameToInfo:
        changed, unsaved = sheets.prepared(package, name)
        return Shown(_repacked(package, changed), (), _UNSAVED * bool(unsaved), is_workbook=True)
    is_workbook = "mimetype" in package.NameToInfo and b"spreadsheet" in package.read("mimetype")
    styles = [
        package.read(n)
        for n in ("word/styles.xml", "styles.xml", "content.xml")
        if n in package.NameToInfo
    ]
    hiding = _hiding_styles(
        [minidom.parseString(xml) for xml in styles if re.search(rb'vanish|display="none"', xml)]
    )
    changed, margins = {}, list[str]()
    for part in package.namelist():
        if _is_note_of_hidden_slide(part, package):
            changed[part] = re.sub(rb"(<a:t>)[^<]*", rb"\1", package.read(part))
        is_margin = _MARGIN.fullmatch(part)
        xml = package.read(part) if is_margin or _BODY.fullmatch(part) else b""
        if xml and (is_margin or hiding or _MAY_HIDE.search(xml) or _MAY_RAISE.search(xml)):
            tree = minidom.parseString(xml)
            for element in [e for e in _elements(tree) if _is_hidden(e, hiding)]:
                element.parentNode.removeChild(element)
            for text in _raised_texts(tree):
                text.data = superscript(text.data)
            if is_margin:
                margins += _margin_lines(tree)
            else:
                changed[part] = tree.toxml("utf-8")
    if is_workbook:
        xml = changed.get("content.xml") or package.read("content.xml")
        changed["content.xml"] = sheets.prepared_opendocument(xml, name)
    return Shown(
        _repacked(package, changed) if changed else content,
        [line for line in dict.fromkeys(margins) if any(map(str.isalpha, line))],
        only_pictures("slide", list(_slides_without_text(package))),
        is_workbook,
    )


def _repacked(package: zipfile.ZipFile, changed: dict[str, bytes]) -> bytes:
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as written:
        for part in package.namelist():
            written.writestr(part, changed.get(part) or package.read(part))
    return copy.getvalue()


def _slides_without_text(package: zipfile.ZipFile) -> Iterator[int]:
    for slide in filter(None, map(_SLIDE.fullmatch, package.namelist())):
        if b"<p:pic>" in (xml := package.read(slide[0])) and b"<a:t>" not in xml:
            yield int(slide[1])


def _is_note_of_hidden_slide(part: str, package: zipfile.ZipFile) -> bool:
    links = f"ppt/notesSlides/_rels/{part.removeprefix('ppt/notesSlides/')}.rels"
    slides = (
        re.findall(rb'slides/[^"/]+', package.read(links)) if links in package.NameToInfo else []
    )
    return any(
        re.search(rb'<p:sld [^>]*show="(0|false)"', package.read(f"ppt/{s.decode()}"))
        for s in slides
    )


def _elements(node: Any, *names: str) -> Iterator[Any]:
    return (e for e in node.getElementsByTagName("*") if not names or e.localName in names)


def _child(element: Any, *path: str) -> Any:
    for name in path:
        element = (
            next((c for c in element.childNodes if c.localName == name), None) if element else None
        )
    return element


def _attribute(element: Any, name: str) -> str | None:
    values = element.attributes.values() if element else ()
    return next((attribute.value for attribute in values if attribute.localName == name), None)


def _hiding_styles(trees: list[Any]) -> set[str | None]:
    hiding, parents = set(), {}
    for style in (style for tree in trees for style in _elements(tree, "style")):
        name = _attribute(style, "styleId") or _attribute(style, "name")
        if vanish := _child(style, "rPr", "vanish"):
            hiding |= {name} if _attribute(vanish, "val") not in _OFF else set()
        elif _attribute(_child(style, "text-properties"), "display") == "none":
            hiding.add(name)
        else:
            parents[name] = _attribute(_child(style, "basedOn"), "val") or _attribute(
                style, "parent-style-name"
            )
    while heirs := {name for name, parent in parents.items() if parent in hiding} - hiding:
        hiding |= heirs
    return hiding - {None}


def _is_hidden(element: Any, hiding: set[str | None]) -> bool:
    name = element.localName
    if name == "r":
        if vanish := _child(element, "rPr", "vanish"):
            return _attribute(vanish, "val") not in _OFF
        styles = (_child(element, "rPr", "rStyle"), _child(element.parentNode, "pPr", "pStyle"))
        return any(_attribute(style, "val") in hiding for style in styles)
    if name in ("sp", "graphicFrame", "grpSp"):  # A slide's shapes.
        slide, properties = (
            element.ownerDocument.documentElement,
            next(_elements(element, "cNvPr"), None),
        )
        return _attribute(slide, "show") in _OFF or _attribute(properties, "hidden") in (
            "1",
            "true",
        )
    return (
        name in ("moveFrom", "hidden-text")
        or (name == "tr" and bool(_child(element, "trPr", "del")))
        or (name == "section" and _attribute(element, "display") == "none")
        or (name in ("span", "p", "h") and _attribute(element, "style-name") in hiding)
    )


def _raised_texts(tree: Any) -> Iterator[Any]:
    styles = {
        _attribute(properties.parentNode, "name")
        for properties in _elements(tree, "text-properties")
        if re.match("super|[1-9]", _attribute(properties, "text-position") or "")
    }
    for run in _elements(tree, "r", "span"):
        if (
            _attribute(_child(run, "rPr", "vertAlign"), "val") == "superscript"
            or re.match("[1-9]", _attribute(_child(run, "rPr"), "baseline") or "")
            or (_attribute(run, "style-name") or "") in styles
        ):
            nodes = (_child(run, "t") or run).childNodes
            yield from (node for node in nodes if node.nodeType == node.TEXT_NODE)


def _margin_lines(tree: Any) -> Iterator[str]:
    def text(node: Any) -> str:
        if node.localName in ("tab", "br", "s", "line-break"):
            return " "
        if node.localName in ("del", "instrText", "Fallback", "drawing", "pPr"):
            return ""
        return node.nodeValue or "".join(map(text, node.childNodes))

    for margin in _elements(tree, "hdr", "ftr", "header", "footer", "comment"):
        yield from (text(paragraph).strip() for paragraph in _elements(margin, "p"))
