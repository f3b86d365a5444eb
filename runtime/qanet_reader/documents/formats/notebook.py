"""Reads a Jupyter notebook. Its cells are counted as paragraphs."""

import json
from typing import Any

from qanet_reader.documents.builder import Builder
from qanet_reader.documents.document import Document
from qanet_reader.documents.formats import html, markdown


def read(content: bytes, name: str) -> Document:
    built = Builder(name, "paragraph")
    for number, cell in enumerate(json.loads(content)["cells"], start=1):
        source = "".join(cell["source"])
        if cell["cell_type"] == "markdown":
            built.include(markdown.read(source.encode(errors="replace"), name), number)
            continue
        with built.code(cell["cell_type"] == "code"):
            built.add(source.rstrip(), number)
        built.part()
        for output in cell.get("outputs", ()):
            built.include(_shown(output, name), number)
    return built.document()


def _shown(output: dict[str, Any], name: str) -> Document:
    """Its plain form may only name an object, or cut a table's columns off."""
    forms, built = output.get("data", {}), Builder(name, "line")
    if text := "".join(forms.get("text/markdown", "")):
        return markdown.read(text.encode(errors="replace"), name)
    if "<table" in (text := "".join(forms.get("text/html", ""))):
        html.add(text, built)
    else:
        built.add("".join(output.get("text") or forms.get("text/plain", "")), 1)
    return built.document()
