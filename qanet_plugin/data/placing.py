"""Finds where the tokens of any AllenNLP tokenizer lie in their text."""

import re
from collections.abc import Sequence
from typing import Any

from allennlp.data import Token

from qanet_plugin.errors import InputError

_TAGS = ("lemma_", "pos_", "tag_", "dep_", "ent_type_", "text_id", "type_id")


def tags_of(token: Token) -> list[Any]:
    """All that a token holds besides its text and its place, in the order of `Token`."""
    return [getattr(token, name, None) for name in _TAGS]


def placed(tokens: Sequence[Token], text: str) -> list[Token]:
    """Copies of the tokens, with `idx` and `idx_end` in the order of the text.

    White space, and markers such as `[CLS]`, get an empty range. No answer starts or ends on one.
    """
    result: list[Token] = []
    cursor, lost = 0, None
    for token in tokens:
        if token.text is None:
            raise InputError("tokenizer: it gives tokens that have no text. Use another one.")
        start, end = _range(token, text, cursor) or (cursor, cursor)
        if stripped := text[start:end].strip():
            if lost is not None:
                raise InputError(
                    f'tokenizer: its token "{lost}" has no offsets and is not in the text, so an '
                    "answer could not be cut from there. Give each Token an idx and an idx_end."
                )
            start = text.index(stripped, start)
            cursor = end = start + len(stripped)
        else:
            start = end = cursor
            if cursor and token.text.strip() and token.text_id is None:
                lost = token.text  # Harmless only if the text has ended.
        result.append(Token(token.text, start, end, *tags_of(token)))
    if text.strip() and result and not cursor:
        raise InputError("tokenizer: none of its tokens is in the text. Use another one.")
    return result


def _range(token: Token, text: str, cursor: int) -> tuple[int, int] | None:
    word, start, end = token.text or "", token.idx, getattr(token, "idx_end", None)
    if start is not None and end is not None:
        return start, end
    if start is not None:
        return (start, start + len(word)) if start >= 0 and text.startswith(word, start) else None
    if token.text_id is not None:
        return None  # A transformer's tokenizer gives offsets to all but its markers.
    match = (
        re.compile(re.escape(word), re.IGNORECASE).search(text, cursor) if word.strip() else None
    )
    return match.span() if match else None
