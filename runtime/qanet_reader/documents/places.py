"""Adds to a result where each span stands."""

from collections.abc import Sequence
from typing import Any

from qanet_reader.decoding.predictions import Prediction
from qanet_reader.documents.document import Document
from qanet_reader.text.sentences import sentence_around

_AROUND = 600  # Characters of an excerpt on each side of the sentence.


def placed(prediction: Prediction, documents: Sequence[Document]) -> dict[str, Any]:
    """docs/documents.md lists the keys."""
    result = prediction.to_json(with_context_index=True)
    for item in (result, *result["candidates"]):
        item |= dict.fromkeys(("file", "line", "page", "paragraph", "sentence", "excerpt"))
        if item["context_index"] is None:
            continue
        document, start, end = documents[item["context_index"]], item["start"], item["end"]
        text, mark = document.text, document.mark_at(start)
        first, last = sentence_around(text, start, end)
        cuts = (max(0, first - _AROUND), first, start, end, last, last + _AROUND)
        item |= {
            "start": mark.source,
            "end": document.mark_at(end - 1).source + 1,
            "file": document.name,
            document.unit: mark.number,
            "sentence": text[first:last],
            "excerpt": [text[cuts[at] : cuts[at + 1]] for at in range(5)],
        }
    return result
