"""Says where an answer stands, and cuts the passages that a person is shown."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

from qanet_reader.decoding.predictions import Prediction
from qanet_reader.documents.document import Document
from qanet_reader.documents.passages import SHOWN_WORDS
from qanet_reader.text.sentences import sentence_around

_AROUND = 600  # Characters of an excerpt on each side of the sentence.


def placed(prediction: Prediction, documents: Sequence[Document]) -> dict[str, Any]:
    """docs/formats.md lists the keys."""
    result = prediction.to_json(with_context_index=True)
    for item in (result, *result["candidates"]):
        item |= dict.fromkeys(("file", "line", "page", "paragraph", "sentence", "excerpt"))
        if item["context_index"] is None:
            continue
        document, start, end = documents[item["context_index"]], item["start"], item["end"]
        first, last = sentence_around(document.text, start, end)
        cuts = (max(0, first - _AROUND), first, start, end, last, last + _AROUND)
        item |= {
            "start": document.mark_at(start).source,
            "end": document.mark_at(end - 1).source + 1,
            "file": document.name,
            **document.place(start),
            "sentence": document.text[first:last],
            "excerpt": [document.text[cuts[at] : cuts[at + 1]] for at in range(5)],
        }
    return result


def place_of(passage: Document) -> dict[str, Any]:
    return {"file": passage.name, **passage.place(len(passage.text) - len(passage.text.lstrip()))}


def whole(passage: Document) -> dict[str, Any]:
    return place_of(passage) | {
        "headings": [text for _, _, text in passage.headings],
        "text": passage.text,
    }


def shown(passage: Document, start: int, end: int, *, is_answer: bool) -> dict[str, Any]:
    """A passage for a person to read. A long one is cut down to the words around a span."""
    words = [word.span() for word in re.finditer(r"\S+", passage.text)]
    middle = bisect_left(words, ((start + end) // 2, 0))
    at = max(0, min(middle - SHOWN_WORDS // 2, len(words) - SHOWN_WORDS))
    first, last = words[at][0], words[min(at + SHOWN_WORDS, len(words)) - 1][1]
    marked = [max(start, first) - first, min(end, last) - first] if is_answer else None
    cut = {**passage.place(first), "text": passage.text[first:last], "marked": marked}
    return whole(passage) | cut
