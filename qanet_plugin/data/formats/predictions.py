"""Reads predictions in our form and in others', and writes them in the official ones."""

import csv
import io
import json
import logging
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from qanet_plugin.data.formats.answers import NO_ANSWER_MARKERS
from qanet_plugin.data.formats.text import name_of, read_text
from qanet_plugin.errors import InputError, plugin_errors
from qanet_plugin.storage.locations import PathOrStr
from qanet_reader.files import tables
from qanet_reader.files.streams import json_values
from qanet_reader.text.examples import Example
from qanet_reader.text.records import Record

logger = logging.getLogger(__name__)

_FAILED = "@@PREDICTION_FAILED@@"
_ANSWER_KEYS = ("answer", "prediction_text", "predicted")
# A spreadsheet would run such a cell. A quote before it keeps it text, and scoring ignores that.
_FORMULA = r"(?![-+]?[\d.,]+$)(?=\s*[-+=@])"
_QUOTED = re.compile(f"^'{_FORMULA}")


class Predicted(NamedTuple):
    answer: str
    start: int | None = None
    best_span: str | None = None  # None if the file does not say.
    no_answer_probability: float | None = None
    error: str | None = None  # Why the line has no answer, if `predict` could not use it.


@plugin_errors()
def read_predictions(location: PathOrStr, examples: Sequence[Example]) -> list[Predicted]:
    """The prediction for each example. A line without an id goes by its position, as data does."""
    name = name_of(location)
    records = list(_records(read_text(location), name))
    by_id: dict[str, Predicted] = {}
    if len(records) == 1 and records[0].fields.keys().isdisjoint((*_ANSWER_KEYS, "error")):
        records[0].place = name
        by_id = {key: Predicted(_answer(records[0], key)) for key in records[0].fields}
    else:
        for position, record in enumerate(records):
            key = str(record.optional("id", str, int, default=position))
            if key in by_id:
                raise record.error(f'duplicate id "{key}".')
            by_id[key] = _from_line(record)

    if missing := [example.id for example in examples if str(example.id) not in by_id]:
        raise InputError(
            f"{name}: {len(missing)} of the {len(examples)} questions have no prediction; "
            f'the first is "{missing[0]}".'
        )
    if surplus := len(by_id) - len(examples):
        logger.warning("%s: %d predictions are for other questions, and ignored.", name, surplus)
    return [by_id[str(example.id)] for example in examples]


def _records(text: str, name: str) -> Iterator[Record]:
    if tables.is_table(name, text[:1000]):
        for row in tables.table_rows(text, name, ("id", "predicted")):
            cells = {key: _QUOTED.sub("", row.fields[key] or "") for key in ("id", "predicted")}
            yield Record(cells, row.place)
        return
    for line, value in json_values(text, name):
        if isinstance(value, list):
            yield from (Record(item, f"{name}, entry {index}") for index, item in enumerate(value))
        else:
            yield Record(value, f"{name}, line {line}")


def _answer(record: Record, key: str) -> str:
    answer = record.required(key, str)
    return "" if answer.strip() in NO_ANSWER_MARKERS else answer


def _from_line(record: Record) -> Predicted:
    if "error" in record:
        logger.warning("%s is an error, and is scored as wrong.", record.place)
        # The official script would take an empty answer for a right abstention.
        return Predicted(_FAILED, None, _FAILED, 0.0, str(record.fields["error"]))
    probability = record.optional("no_answer_probability", float, int)
    if probability is not None and not 0 <= probability <= 1:
        raise record.error(f'"no_answer_probability" must be from 0 to 1, not {probability}.')
    candidates = record.children("candidates", ", ") if "candidates" in record else []
    return Predicted(
        _answer(record, next((key for key in _ANSWER_KEYS if key in record), "answer")),
        record.optional("start", int),
        candidates[0].required("answer", str)
        if candidates
        else ""
        if "candidates" in record
        else None,
        probability,
    )


def official_files(
    examples: Sequence[Example], predictions: Sequence[Predicted], with_probabilities: bool
) -> dict[str, str]:
    """The content of the official script's input files and of CS224N's, by their names."""
    by_id = {str(e.id): p for e, p in zip(examples, predictions, strict=True)}
    table = io.StringIO()
    rows = ([re.sub(f"^{_FORMULA}", "'", c) for c in (k, by_id[k].answer)] for k in sorted(by_id))
    csv.writer(table).writerows([("Id", "Predicted"), *rows])
    files = {
        "predictions.json": json.dumps({key: p.answer for key, p in by_id.items()}),
        "predictions.csv": table.getvalue(),
    }
    if with_probabilities:
        files["na_prob.json"] = json.dumps({k: p.no_answer_probability for k, p in by_id.items()})
    return files
