"""Reads an EPUB's chapters in their order, and counts their paragraphs."""

import posixpath
import re
from urllib.parse import unquote
from xml.etree import ElementTree

from qanet_reader.documents.builder import Builder
from qanet_reader.documents.document import Document, Mark
from qanet_reader.documents.encodings import text_of
from qanet_reader.documents.formats import html
from qanet_reader.documents.formats.packages import open_package


def read(content: bytes, name: str) -> Document:
    package, built = open_package(content, name), Builder(name, "paragraph")
    container = ElementTree.fromstring(package.read("META-INF/container.xml"))
    path = next(container.iterfind(".//{*}rootfile")).attrib["full-path"]
    book = ElementTree.fromstring(package.read(path))
    files = {item.get("id"): unquote(item.attrib["href"]) for item in book.iterfind(".//{*}item")}
    for chapter in dict.fromkeys(
        files[item.get("idref")] for item in book.iterfind(".//{*}itemref")
    ):
        markup = text_of(
            package.read(posixpath.normpath(posixpath.join(path, "..", chapter))), name
        )
        # XHTML may close these in their own tag, which HTML's parser would take as left open.
        html.add(re.sub(r"<(title|script|style|a|div|span)\b[^<>]*/>", "", markup), built)
    document = built.document()
    starts = [0, *(gap.end() for gap in re.finditer(r"\n\n+", document.text))]
    return document._replace(marks=[Mark(at, n, at) for n, at in enumerate(starts, start=1)])
