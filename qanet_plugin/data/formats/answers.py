"""Reads the answers of one labelled question, in any of the ways that files give them."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from qanet_reader.text.examples import Answer
from qanet_reader.text.records import Record

# What QuAC and SubjQA give as the answer of a question that has none.
NO_ANSWER_MARKERS = ("CANNOTANSWER", "ANSWERNOTFOUND")


def read_answers(
    record: Record, key: str, context: str, counts: Counter[str]
) -> tuple[Answer, ...]:
    """An answer that has a place but no text stays, so that it is not taken for "no answer"."""
    if record.fields.get(key) == []:
        return ()
    answers, faulty = [], []
    is_impossible = record.optional("is_impossible", bool)
    for entry in _entries(record, key):
        text = (
            entry.optional("text", str, int, default="")
            if "text" in entry
            else entry.required("text", str)
        )
        text, start = str(text), _offset(entry, "answer_start")
        end = _offset(entry, "answer_end" if "answer_end" in entry else "end")
        if text.strip() in NO_ANSWER_MARKERS:
            counts[f"{text.strip()} read as no answer"] += 1
        elif text.strip():
            answers.append(Answer(text, start))
        elif is_impossible or key != "answers":
            continue
        elif (
            start is not None
            and end is not None
            and 0 <= start < end
            and context[start:end].strip()
        ):
            counts["empty answer texts repaired from their offsets"] += 1
            answers.append(Answer(context[start:end], start))
        elif (start or 0) > 0 or is_impossible is False:
            counts["faulty labels with an empty text"] += 1
            faulty.append(Answer("", start))
        else:
            counts["empty answer texts read as no answer"] += 1
    return tuple(answers or faulty)


def _entries(record: Record, key: str) -> list[Record]:
    value: Any = record.optional(key, list, dict, str, int, default=[])
    columns = record
    if isinstance(value, dict):  # Hugging Face's form: one list for each field.
        columns = Record(value, f"{record.place}, {key}")
        value = columns.required("text", list, str)
    texts = value if isinstance(value, list) else [value]
    if any(isinstance(text, dict) for text in texts):
        return Record({key: texts}, record.place).children(key, ", ")
    entries: list[dict[str, Any]] = [{"text": text} for text in texts]
    for name in ("answer_start", "answer_end") if texts else ():
        if (offsets := columns.fields.get(name)) not in (None, []):
            offsets = offsets if isinstance(offsets, list) else [offsets]
            if len(offsets) != len(texts):
                raise columns.error(f"{len(texts)} texts, but {len(offsets)} values of {name}.")
            entries = [entry | {name: at} for entry, at in zip(entries, offsets, strict=True)]
    return Record({key: entries}, record.place).children(key, ", ")


def detected_answers(record: Record, context: str) -> Iterator[Answer]:
    """MRQA's, whose spans include their last character."""
    for answer in record.children("detected_answers", ", "):
        text, spans = answer.required("text", str), answer.required("char_spans", list)
        match spans:
            case [[int(first), int(last)], *_]:
                spanned = context[first : last + 1]
                yield Answer(spanned if spanned.lower() == text.lower() else text, first)
            case _:
                yield Answer(text)


def _offset(answer: Record, key: str) -> int | None:
    value = answer.optional(key, int, float, str)
    if value is None or isinstance(value, int):
        return value
    # A file that has been through a table has 12.0, "12" or "1,200", and NaN where it had nothing.
    if whole := re.fullmatch(
        r"(-?[0-9]{1,18})([.,]0{1,2})?", re.sub(r",(?=\d{3}\b)", "", str(value))
    ):
        return int(whole[1])
    if str(value).lower() == "nan":
        return None
    raise answer.error(f'"{key}" must be a whole number, not {value!r}.')
