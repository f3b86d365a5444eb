"""Reads labelled questions. docs/formats.md lists the forms."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from qanet_plugin.data.formats import label_studio
from qanet_plugin.data.formats.answers import detected_answers, read_answers
from qanet_plugin.data.formats.text import name_of, opened
from qanet_plugin.errors import InputError, plugin_errors
from qanet_plugin.storage.locations import PathOrStr
from qanet_reader.files import tables
from qanet_reader.files.streams import decode, json_values
from qanet_reader.text.examples import Example
from qanet_reader.text.records import Record

logger = logging.getLogger(__name__)

# The articles of SQuAD 2.0's dev set that Stanford's CS224N uses as its own.
CS224N = frozenset(
    [
        "Normans",
        "Computational_complexity_theory",
        "Huguenot",
        "Steam_engine",
        "1973_oil_crisis",
        "European_Union_law",
        "Packet_switching",
        "Harvard_University",
        "Yuan_dynasty",
        "Immune_system",
        "Scottish_Parliament",
        "Islamism",
        "Imperialism",
        "Warsaw",
        "French_and_Indian_War",
        "Force",
    ]
)


class _Question(NamedTuple):
    context: str
    record: Record
    may_go_on: bool = False  # In a later record with the same id, which gives one more answer.


@plugin_errors()
def read_examples(
    location: PathOrStr, *, needs_answers: bool = True, titles: Collection[str] | None = None
) -> list[Example]:
    """Every question of the file, or of its articles with these `titles`, as written.

    One without an id gets its position, from 0.
    """
    name, counts = name_of(location), Counter[str]()
    examples: dict[str, Example] = {}
    places: dict[str, str] = {}
    unnamed: set[Example] = set()
    for position, (context, record, may_go_on) in enumerate(
        _questions(location, name, counts, titles)
    ):
        given, place = (
            record.optional(
                "qid" if "detected_answers" in record and "qid" in record else "id", str, int
            ),
            record.place,
        )
        key = str(question_id := position if given is None else given)
        record.place = f'{place if may_go_on else name}, question "{key}"'
        if needs_answers or "answers" in record or "is_impossible" in record:
            example = _example(question_id, context, record, counts)
        else:
            example = Example(question_id, record.required("question", str), (context,))
        first = examples.get(key)
        if first == example or (given is None and replace(example, id=None) in unnamed):
            counts["repeated records dropped"] += 1
        elif first is None:
            examples[key], places[key] = example, place
            if given is None:
                unnamed.add(replace(example, id=None))
        elif may_go_on and (first.question, first.contexts) == (example.question, example.contexts):
            counts["rows joined to an earlier one of their question"] += 1
            answers = tuple(dict.fromkeys((*(first.answers or ()), *(example.answers or ()))))
            examples[key] = replace(first, answers=answers, is_impossible=None)
        else:
            raise InputError(
                f'{place}: duplicate id "{key}", first used at '
                f"{places[key].removeprefix(name + ', ')}. Give each question its own id."
            )
    report = "; ".join(f"{what}: {count}" for what, count in counts.items())
    if not examples:
        raise InputError(f"{name}: the data set is empty: it holds no questions. {report}".strip())
    if report:
        logger.warning("%s: %s", name, report)
    return list(examples.values())


def _questions(
    location: PathOrStr, name: str, counts: Counter[str], titles: Collection[str] | None
) -> Iterator[_Question]:
    def chosen(records: Iterable[Record]) -> Iterator[Record]:
        return (r for r in records if titles is None or r.required("title", str) in titles)

    with opened(location) as stream:
        is_parquet = tables.is_parquet(stream)
        text = "" if is_parquet else decode(stream.read(), name)
        if is_parquet or tables.is_table(name, text[:1000]):
            rows = (
                tables.parquet_rows(stream, name) if is_parquet else tables.table_rows(text, name)
            )
            yield from (_Question(row.required("context", str), row, True) for row in chosen(rows))
            return
    for line, value in json_values(text, name):
        if isinstance(value, list):
            entries = [Record(item, f"{name}, entry {index}") for index, item in enumerate(value)]
        elif isinstance(value, dict) and "data" in value and "annotations" not in value:
            entries = Record(value, name).children("data", ", ")
        else:
            entries = [Record(value, f"{name}, line {line}")]
        for entry in chosen(entries):
            yield from _of_entry(entry, counts)


def _of_entry(entry: Record, counts: Counter[str]) -> Iterator[_Question]:
    if "paragraphs" in entry or "qas" in entry:
        for paragraph in entry.children("paragraphs") if "paragraphs" in entry else [entry]:
            context = paragraph.required("context", str)
            yield from (_Question(context, question) for question in paragraph.children("qas"))
    elif label_studio.is_task(entry):
        if task := label_studio.flattened(entry):
            yield _Question(task.required("context", str), task, True)
        else:
            counts["tasks skipped because nobody has labelled them"] += 1
    elif entry.fields.keys() != {"header"}:  # MRQA's first line.
        # As in `predict`, only "id" is a JSON record's id.
        fields = tables.with_our_names(entry.fields) | {"id": entry.fields.get("id")}
        flat = Record(fields, entry.place)
        if "question" not in flat and "context" not in flat:
            raise entry.error(
                'a key is missing: expected "data" (a SQuAD file), "paragraphs" (an article), '
                '"qas" (a paragraph) or "question" and "context" (a flat record).'
            )
        yield _Question(flat.required("context", str), flat)


def _example(question_id: str | int, context: str, record: Record, counts: Counter[str]) -> Example:
    question = record.required("question", str)
    is_impossible = record.optional("is_impossible", bool)
    if not is_impossible:
        record.required("answers", list, dict, str, int)
    answers, aliases = read_answers(record, "answers", context, counts), []
    if record.optional("detected_answers", list):
        aliases = [answer.text for answer in answers]
        answers = tuple(detected_answers(record, context))
    return Example(
        id=question_id,
        question=question,
        contexts=(context,),
        answers=answers,
        plausible_answers=read_answers(record, "plausible_answers", context, counts)
        if "plausible_answers" in record
        else (),
        is_impossible=is_impossible,
        aliases=tuple(aliases),
        headings=(heading,) if (heading := record.optional("heading", str)) else (),
    )
