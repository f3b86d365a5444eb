"""Reads a Jupyter notebook. Its cells are counted as paragraphs."""

import json

from qanet_reader.documents.builder import Builder
from qanet_reader.documents.document import Document
from qanet_reader.documents.formats import markdown


def read(content: bytes, name: str) -> Document:
    built = Builder(name, "paragraph")
    for number, cell in enumerate(json.loads(content)["cells"], start=1):
        source = "".join(cell["source"])
        if cell["cell_type"] == "markdown":
            built.include(markdown.read(source.encode(errors="replace"), name), number)
            continue
        outputs = cell.get("outputs", ())
        printed = (out.get("text") or out.get("data", {}).get("text/plain", "") for out in outputs)
        for text in (source, *map("".join, printed)):
            built.add(text.rstrip(), number)
            built.part()
    return built.document()
