"""Sorts wrong answers into kinds."""

import re
import unicodedata

import regex

from qanet_plugin.data.augment.specifiers import find_specifiers
from qanet_plugin.data.formats.predictions import Predicted
from qanet_plugin.data.tokens import is_word
from qanet_plugin.metrics.answer_scores import Outcome, exact_and_f1, normalized_words
from qanet_reader.text.cleaning import Cleaned
from qanet_reader.text.examples import Answer, Example, locate

KINDS = {
    "correct": "Correct",
    "unanswerable": "Answered an unanswerable question",
    "abstained": "Abstained wrongly",
    "long": "Span too long",
    "short": "Span too short",
    "spacing": "Right span, other spacing",
    "place": "Wrong place",
    "failed": "No prediction: the line is an error",
}
# Letters whose stroke is no accent to Unicode.
_PLAIN_LETTERS = str.maketrans("\xf8\u0142\u0111\u0131", "oldi")


def place_of(answer: Answer, context: str) -> tuple[int, int] | None:
    located = locate(answer, context) if answer.text.strip() else None
    return (located.start or 0, (located.start or 0) + len(located.text)) if located else None


def predicted_place(example: Example, predicted: Predicted) -> tuple[int, int] | None:
    """An official file has no offsets, so the occurrence nearest the gold answer is taken."""
    near = predicted.start
    if near is None and example.answers:
        near = example.answers[0].start
    context = example.contexts[0]
    if predicted.start is not None and (place := place_of(Answer(predicted.answer, near), context)):
        return place
    # An uncased model answers in lower case. Each letter stays one letter, so the offsets hold.
    answer, context = ("".join(c.lower()[0] for c in text) for text in (predicted.answer, context))
    if place := place_of(Answer(answer, near), context):
        return place
    # A tokenizer's own spacing, as in "30 , 000".
    pattern = r"\s*".join(map(re.escape, "".join(answer.split())))
    places = (match.span() for match in re.finditer(pattern, context) if pattern)
    return min(places, key=lambda place: abs(place[0] - (near or 0)), default=None)


def kind_of(example: Example, predicted: Predicted, outcome: Outcome) -> str:
    if outcome.is_error:
        return "failed"
    if outcome.exact:
        return "correct"
    if not outcome.has_answer:
        return "unanswerable"
    if not outcome.answered:
        return "abstained"
    span, words = predicted_place(example, predicted), normalized_words(predicted.answer)
    # The gold answer that gave the score comes first.
    golds = sorted(
        example.answers or (), key=lambda g: -exact_and_f1(predicted.answer, [g.text])[1]
    )
    for gold in golds:
        place = place_of(gold, example.contexts[0])
        if span and span == place:
            return "spacing"
        if span and place and span[0] < place[1] and place[0] < span[1]:
            # Characters decide between as many words, as in a year and a range of years.
            size = (len(words), span[1] - span[0])
            return (
                "long"
                if size > (len(normalized_words(gold.text)), place[1] - place[0])
                else "short"
            )
    return "place"


def plain_words(text: str) -> set[str]:
    """Its words without case or accents, each also as if it were a plural or a possessive."""
    return {form for word in _bare_words(text) for form in _singulars(word)}


def _bare_words(text: str) -> list[str]:
    bare = regex.sub(
        r"\p{M}|(?<=\d),(?=\d{3})|(?<=\b\p{L})\.",
        "",
        unicodedata.normalize("NFKD", Cleaned(text, is_word).text),
    )
    return regex.findall(r"\w+", bare.casefold().translate(_PLAIN_LETTERS))


def _singulars(word: str) -> set[str]:
    endings = (("ies", "y"), ("es", ""), ("s", ""), ("men", "man"))
    fitting = (
        pair for pair in endings if word.endswith(pair[0]) and len(word) > 3 and word.isalpha()
    )
    return {word, *(word.removesuffix(plural) + singular for plural, singular in fitting)}


def absent_specifiers(question: str, passage_words: set[str]) -> list[str]:
    """The words of the question's names, numbers and dates that are not in `plain_words`."""
    return [
        word
        for specifier in find_specifiers(question)
        if specifier.kind in ("name", "number", "date")
        for word in specifier.words
        if any(passage_words.isdisjoint(_singulars(part)) for part in _bare_words(word))
    ]
