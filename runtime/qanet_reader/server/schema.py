"""Describes the routes for OpenAPI. `parse_request` does the checking, as for `predict`."""

from typing import Any

from qanet_reader.documents.folder import MAX_PASSAGES
from qanet_reader.text.requests import MAX_TOP_K


def _field(kinds: str, description: str, **more: Any) -> dict[str, Any]:
    listed = kinds.split()
    return {"type": listed if listed[1:] else kinds, "description": description, **more}


def _json(description: str, properties: dict[str, Any], required: list[str]) -> dict[str, Any]:
    schema = {"type": "object", "properties": properties, "required": required}
    return {"description": description, "content": {"application/json": {"schema": schema}}}


_ID = {"id": {"description": "Any value. It comes back with the result."}}
_TEXTS = {"items": {"type": "string"}}
_REQUEST = _ID | {
    "question": _field("string", "In English."),
    "context": _field("string", "The text to read. Without any, the documents are searched."),
    "contexts": _field("array", "Several texts, in place of context.", **_TEXTS),
    "heading": _field("string", "What the text stands under, for the verifier to see."),
    "top_k": _field("integer", "How many candidates.", minimum=1, maximum=MAX_TOP_K, default=1),
    "always_answer": _field("boolean", "Never decline."),
    "distinct": _field("boolean", "The candidates do not overlap.", default=False),
    "attention": _field("boolean", "Add the passage's attention to the question.", default=False),
    "under": _field("string", "Only documents below this path, or matching this glob."),
}
_SPAN = {
    "answer": _field("string", "Empty if the question is declined."),
    "start": _field("integer null", "In Unicode code points."),
    "end": _field("integer null", "One past the answer's last code point."),
    "score": _field("number", "The probability of this result. From a search, not calibrated."),
    "context_index": _field("integer null", "Which of the contexts, or of the passages read."),
    "file": _field("string null", "This and the following come from a search."),
    **{unit: _field("integer null", "From 1.") for unit in ("line", "page", "paragraph")},
    "sentence": _field("string null", "The sentence that holds the answer."),
    "excerpt": _field(
        "array null",
        "Earlier text, the sentence's start, the answer, its rest, later text.",
        **_TEXTS,
    ),
}
_PLACE = {key: _SPAN[key] for key in ("file", "line", "page", "paragraph")}
_NOTES = {
    "near_spellings": _field("object", "The word that was searched for each that they lack."),
    "by_words_alone": _field("number", "The share of the passages that have no vectors yet."),
}
_PASSAGE = _PLACE | {
    "headings": _field("array", "Those that it stands under.", **_TEXTS),
    "text": _field("string", "At most 200 words."),
    "score": _field("number", "How likely it is the one that the question is about."),
    "marked": _field(
        "array null", "The answer's start and end in text.", items={"type": "integer"}
    ),
    "also_in": _field("array", "Its copies.", items={"type": "object", "properties": _PLACE}),
}
_PASSAGES, _FOUND = (
    _field("array", "Best first.", items={"type": "object", "properties": properties})
    for properties in (_PASSAGE, _PASSAGE | _NOTES)
)
_RESULT = _ID | _SPAN | _NOTES
_RESULT |= {
    "best_span_str": _field("string", "The same as answer."),
    "no_answer_probability": _field("number", "That the text holds no answer."),
    "candidates": _field("array", "Best first.", items={"type": "object", "properties": _SPAN}),
    "question_truncated": _field("boolean", "Only the question's end was read."),
    "skipped": _field("object", "How many files of each kind a search has left out."),
    "skipped_files": _field("array", "The file and the cause, for each that is not read whole."),
    "is_sure": _field("boolean", "If not, a search's answer is a guess: go by the passages."),
    "passages": _PASSAGES,
}
_ERROR = _ID | {"error": _field("string", "The cause.")}
_ERRORS = {
    "400": _json("The request cannot be used.", _ERROR, ["error"]),
    "403": _json("It comes from another site's page.", _ERROR, ["error"]),
    "413": _json("The request is too large.", _ERROR, ["error"]),
    "503": _json("The documents are gone, or the index cannot be written.", _ERROR, ["error"]),
}
_SEARCH = {
    **{key: _REQUEST[key] for key in ("id", "question", "under")},
    "top_k": _field("integer", "How many passages.", minimum=1, maximum=MAX_PASSAGES, default=3),
}

ANSWER_KEYS, SEARCH_KEYS = list(_REQUEST), list(_SEARCH)
ANSWER = {
    "requestBody": _json("One line of predict.", _REQUEST, ["question"]) | {"required": True},
    "responses": {"200": _json("An answer, or none.", _RESULT, ["answer", "score", "candidates"])}
    | _ERRORS,
}
SEARCH = {
    "requestBody": _json("A question.", _SEARCH, ["question"]) | {"required": True},
    "responses": {"200": {"content": {"application/json": {"schema": _FOUND}}}} | _ERRORS,
}
