"""Checks and repairs the labels of training questions."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from qanet_plugin.errors import InputError
from qanet_reader.text.examples import Example, locate


def with_sound_labels(
    examples: Iterable[Example], file_name: str, *, skip_bad: bool, counts: Counter[str]
) -> Iterator[Example]:
    """The examples with each answer at its true offset. A bad label never becomes "no answer"."""
    for example in examples:
        stated = example.answers or ()
        placed = [locate(answer, example.contexts[0]) for answer in stated]
        fault = None
        if not all(answer.text for answer in stated):
            fault = "the answer's text is empty"
        elif None in placed:
            text = json.dumps(stated[placed.index(None)].text, ensure_ascii=False)
            fault = f"the answer {text} is not in its context"
        elif example.is_impossible == bool(stated):
            has = "has an answer" if stated else "has no answer"
            fault = f"is_impossible is {json.dumps(example.is_impossible)}, but the question {has}"

        if fault is None:
            located = tuple(answer for answer in placed if answer)
            counts["answer offsets repaired"] += sum(map(tuple.__ne__, located, stated))
            yield example if located == stated else replace(example, answers=located)
        elif skip_bad:
            counts["questions skipped for a bad answer"] += 1
        else:
            raise InputError(
                f'{file_name}, question "{example.id}": {fault}. '
                'Fix it, or set on_bad_answer to "skip".'
            )


def offset_faults(examples: Iterable[Example]) -> Iterator[str]:
    """What is wrong with each faulty answer, for questions that are scored all the same."""
    for example in examples:
        for answer in example.answers or ():
            if not answer.text:
                continue  # Counted as it was read.
            if (placed := locate(answer, example.contexts[0])) is None:
                yield "answers not in their context, scored all the same"
            elif placed != answer:
                yield "answer offsets repaired"
