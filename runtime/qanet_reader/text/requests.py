"""Checks what a user asks, and turns it into an example."""

from typing import Any

import regex

from qanet_reader.errors import InputError
from qanet_reader.text.cleaning import TERMINAL_CODES
from qanet_reader.text.examples import Example
from qanet_reader.text.records import Record, checked
from qanet_reader.text.words import PIECE

# About three million English words, over all the documents of one question.
MAX_CHARACTERS = 20_000_000
MAX_TOP_K = 10_000

CONTEXT_KEYS = ("context", "passage", "contexts")


def parse_request(value: Any) -> Example:
    record = Record(value)
    question = record.required("question", str)
    if not PIECE.search(regex.sub(TERMINAL_CODES, "", question)):
        raise InputError('"question" is empty.')

    keys = [key for key in CONTEXT_KEYS if record.fields.get(key) is not None]
    if len(keys) > 1 and any(record.fields[key] != record.fields[keys[0]] for key in keys):
        raise InputError(f'"{keys[0]}" and "{keys[-1]}" are both given. Keep one of them.')
    if keys == ["contexts"]:
        documents = record.required("contexts", list)
        contexts = [checked(text, f'"contexts"[{i}]', str) for i, text in enumerate(documents)]
    else:
        contexts = [record.required(keys[0] if keys else "context", str)]
    if (size := len(question) + sum(map(len, contexts))) > MAX_CHARACTERS:
        raise InputError(
            f"the text has {size:,} characters, and the limit is {MAX_CHARACTERS:,}. Split it."
        )

    if not 1 <= (top_k := record.optional("top_k", int, default=1)) <= MAX_TOP_K:
        raise InputError(f'"top_k" must be at least 1 and at most {MAX_TOP_K:,}, not {top_k}.')
    heading = record.optional("heading", str)
    return Example(
        None,
        question,
        tuple(contexts),
        top_k=top_k,
        always_answer=record.optional("always_answer", bool),
        attention=record.optional("attention", bool, default=False),
        distinct=record.optional("distinct", bool, default=False),
        headings=(heading,) * len(contexts) if heading else (),
    )
