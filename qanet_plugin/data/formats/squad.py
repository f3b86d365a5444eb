"""Reads labelled questions from nested SQuAD JSON, flat JSON Lines or flat JSON lists."""

import re
from collections.abc import Iterator

from qanet_plugin.data.formats.text import read_json_values
from qanet_plugin.errors import InputError, plugin_errors
from qanet_plugin.locations import PathOrStr, expand
from qanet_reader.text.examples import Answer, Example
from qanet_reader.text.records import Record


@plugin_errors()
def read_examples(location: PathOrStr) -> list[Example]:
    """Every question of the file, as written. One without an id gets its position, from 0."""
    name = expand(location)
    examples: list[Example] = []
    places: dict[str, str] = {}
    for context, record in _questions(location, name):
        question_id = record.optional("id", str, int, default=len(examples))
        if (first := places.get(str(question_id))) is not None:
            raise record.error(
                f'duplicate id "{question_id}", first used at {first.removeprefix(name + ", ")}. '
                "Give each question its own id."
            )
        places[str(question_id)] = record.place
        record.place = f'{name}, question "{question_id}"'
        examples.append(_example(question_id, context, record))
    if not examples:
        raise InputError(f"{name}: the data set is empty: it holds no questions.")
    return examples


def _questions(location: PathOrStr, name: str) -> Iterator[tuple[str, Record]]:
    for line, value in read_json_values(location):
        if isinstance(value, list):
            entries = [Record(item, f"{name}, entry {index}") for index, item in enumerate(value)]
        elif isinstance(value, dict) and "data" in value:
            entries = Record(value, name).children("data", ", ")
        else:
            entries = [Record(value, f"{name}, line {line}")]
        for entry in entries:
            if "paragraphs" in entry:
                for paragraph in entry.children("paragraphs"):
                    context = paragraph.required("context", str)
                    yield from ((context, question) for question in paragraph.children("qas"))
            elif "question" in entry or "context" in entry:
                yield entry.required("context", str), entry
            else:
                raise entry.error(
                    'a key is missing: expected "data" (a SQuAD file), "paragraphs" (an article) '
                    'or "question" and "context" (a flat record).'
                )


def _example(question_id: str | int, context: str, record: Record) -> Example:
    question = record.required("question", str)
    is_impossible = record.optional("is_impossible", bool)
    if not is_impossible:
        record.required("answers", list, dict)
    return Example(
        id=question_id,
        question=question,
        contexts=(context,),
        answers=_answers(record, "answers"),
        plausible_answers=_answers(record, "plausible_answers"),
        is_impossible=is_impossible,
    )


def _answers(record: Record, key: str) -> tuple[Answer, ...]:
    value = record.optional(key, list, dict, default=[])
    if isinstance(value, dict):  # Hugging Face's form: one list for each field.
        columns = Record(value, f"{record.place}, {key}")
        texts = columns.required("text", list)
        starts = columns.optional("answer_start", list) or [None] * len(texts)
        if len(texts) != len(starts):
            raise columns.error(f"{len(texts)} texts, but {len(starts)} values of answer_start.")
        value = [{"text": t, "answer_start": s} for t, s in zip(texts, starts, strict=True)]
    answers = (
        Answer(entry.required("text", str), _start(entry))
        for entry in Record({key: value}, record.place).children(key, ", ")
    )
    # Some converters write "no answer" as one answer without text.
    return tuple(answer for answer in answers if answer.text.strip())


def _start(answer: Record) -> int | None:
    value = answer.optional("answer_start", int, float, str)
    if value is None or isinstance(value, int):
        return value
    # A file that has been through a table has 12.0 or "12".
    if whole := re.fullmatch(r"(-?[0-9]+)(\.0)?", str(value)):
        return int(whole[1])
    raise answer.error(f'"answer_start" must be a whole number, not {value!r}.')
