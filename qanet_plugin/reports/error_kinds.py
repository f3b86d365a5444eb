"""Sorts wrong answers into kinds."""

from qanet_plugin.data.augment.specifiers import find_specifiers
from qanet_plugin.data.formats.predictions import Predicted
from qanet_plugin.metrics.answer_scores import Outcome, normalized_words
from qanet_reader.text.examples import Answer, Example, locate

KINDS = {
    "correct": "Correct",
    "unanswerable": "Answered an unanswerable question",
    "abstained": "Abstained wrongly",
    "long": "Span too long",
    "short": "Span too short",
    "place": "Wrong place",
}


def place_of(answer: Answer, context: str) -> tuple[int, int] | None:
    found = locate(answer, context) if answer.text.strip() else None
    return (found.start or 0, (found.start or 0) + len(found.text)) if found else None


def predicted_place(example: Example, predicted: Predicted) -> tuple[int, int] | None:
    """An official file has no offsets, so the occurrence nearest the gold answer is taken."""
    near = predicted.start
    if near is None and example.answers:
        near = example.answers[0].start
    return place_of(Answer(predicted.answer, near), example.contexts[0])


def kind_of(example: Example, predicted: Predicted, outcome: Outcome) -> str:
    if outcome.exact:
        return "correct"
    if not outcome.has_answer:
        return "unanswerable"
    if not outcome.answered:
        return "abstained"
    own = predicted_place(example, predicted)
    for gold in example.answers or ():
        place = place_of(gold, example.contexts[0])
        if own and place and own[0] < place[1] and place[0] < own[1]:
            longer = len(normalized_words(predicted.answer)) > len(normalized_words(gold.text))
            return "long" if longer else "short"
    return "place"


def absent_specifiers(question: str, passage_words: set[str]) -> list[str]:
    """The words of the question's names, numbers and dates that the lower-cased passage lacks."""
    return [
        word
        for specifier in find_specifiers(question)
        if specifier.kind in ("name", "number", "date")
        for word in specifier.words
        if word.lower() not in passage_words
    ]
