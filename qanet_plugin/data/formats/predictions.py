"""Reads predictions: an official `{id: answer}` file, or the lines of `allennlp predict`."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from qanet_plugin.data.formats.text import read_json_values
from qanet_plugin.errors import InputError, plugin_errors
from qanet_plugin.locations import PathOrStr, expand
from qanet_reader.text.examples import Example
from qanet_reader.text.records import Record

logger = logging.getLogger(__name__)


class Predicted(NamedTuple):
    answer: str
    start: int | None = None
    best_span: str | None = None
    no_answer_probability: float | None = None


@plugin_errors()
def read_predictions(location: PathOrStr, examples: Sequence[Example]) -> list[Predicted]:
    """The prediction for each example. A line without an id goes by its position, as data does."""
    name = expand(location)
    records = [Record(value, f"{name}, line {line}") for line, value in read_json_values(location)]
    found: dict[str, Predicted] = {}
    if len(records) == 1 and "answer" not in records[0] and "error" not in records[0]:
        records[0].place = name
        found = {key: Predicted(records[0].required(key, str)) for key in records[0].fields}
    else:
        for position, record in enumerate(records):
            key = str(record.optional("id", str, int, default=position))
            if key in found:
                raise record.error(f'duplicate id "{key}".')
            found[key] = _from_line(record)

    if missing := [example.id for example in examples if str(example.id) not in found]:
        raise InputError(
            f"{name}: {len(missing)} of the {len(examples)} questions have no prediction; "
            f'the first is "{missing[0]}".'
        )
    if surplus := len(found) - len(examples):
        logger.warning("%s: %d predictions are for other questions, and ignored.", name, surplus)
    return [found[str(example.id)] for example in examples]


def _from_line(record: Record) -> Predicted:
    if "error" in record:
        logger.warning("%s is an error, and is scored as no answer.", record.place)
        return Predicted("", no_answer_probability=1.0)
    probability = record.optional("no_answer_probability", float, int)
    if probability is not None and not 0 <= probability <= 1:
        raise record.error(f'"no_answer_probability" must be from 0 to 1, not {probability}.')
    candidates = record.children("candidates", ", ") if "candidates" in record else []
    return Predicted(
        record.required("answer", str),
        record.optional("start", int),
        candidates[0].required("answer", str) if candidates else None,
        probability,
    )
