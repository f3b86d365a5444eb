"""What a caller is told about the passages that were read. docs/formats.md lists the keys."""

import math
import operator
import re
from dataclasses import replace
from typing import Any, NamedTuple

from qanet_reader.decoding.predictions import Candidate, Prediction
from qanet_reader.documents.document import Document
from qanet_reader.documents.places import place_of, placed, shown, whole
from qanet_reader.documents.search import Hit
from qanet_reader.documents.terms import terms
from qanet_reader.documents.wholes import widened
from qanet_reader.text.examples import Example

# These were fitted on questions about real documents: see docs/results.md.
# A passage is shown if it has this relevance, this share of the question's terms or this cosine.
_LEAST_RELEVANCE, _LEAST_SHARE, _LEAST_COSINE = -9.0, 0.2, 0.82
# By the chance that it is right, an answer is withheld, shown as a guess, or shown as sure.
_LEAST_CHANCE, _SURE_CHANCE = 0.27, 0.65
_SURE_SCORE = 0.25  # Below it, other spans are about as likely.
_NAME = re.compile(r"(?<=[\w,] )[A-Z][a-z]+")
_MOST_AT_A_PLACE = 20  # Passages. A whole file may be one line.


class Signs(NamedTuple):
    """Of whether an answer is right."""

    no_answer: float  # Log-odds.
    passage: float  # The log-probability that the question is about its passage.
    span: float  # The log of the answer's score.
    length: float  # The log of its words.
    bias: float = 1

    @classmethod
    def of(cls, prediction: Prediction) -> "Signs":
        best, weights = prediction.candidates[0], prediction.excerpts
        no_answer = min(max(prediction.no_answer_probability, 1e-4), 1 - 1e-4)
        share = sum(
            math.exp(e.log_weight) for e in weights if e.context_index == best.context_index
        )
        logged = (no_answer / (1 - no_answer), share, best.score, len(best.answer.split()))
        return cls(*(math.log(max(value, 1e-9)) for value in logged))


# The log-odds that each adds. `python -m benchmarks.folders fit` fits them.
WEIGHTS = Signs(no_answer=-0.44, passage=1.17, span=0.16, length=-0.35, bias=1.12)


def _chance(prediction: Prediction) -> float:
    return 1 / (1 + math.exp(-sum(map(operator.mul, WEIGHTS, Signs.of(prediction)))))


def unless_unlikely(prediction: Prediction) -> Prediction:
    """Among many passages, some span always looks like an answer."""
    if not prediction.answer or _chance(prediction) >= _LEAST_CHANCE:
        return prediction
    nowhere: dict[str, Any] = dict.fromkeys(("start", "end", "context_index"))
    return replace(prediction, answer="", score=prediction.no_answer_probability, **nowhere)


def _is_sure(question: str, documents: list[Document], prediction: Prediction) -> bool:
    if prediction.context_index is None or prediction.score < _SURE_SCORE:
        return False
    # Asked about someone whom nothing names, a reader gives the answer for someone else.
    held = [f"{d.name} {[text for *_, text in d.headings]} {d.text}" for d in documents]
    names = set() if question.istitle() else set(terms(" ".join(_NAME.findall(question))))
    return _chance(prediction) >= _SURE_CHANCE and not (names and names - {*terms(" ".join(held))})


def answer(example: Example, hits: list[Hit], prediction: Prediction) -> dict[str, Any]:
    documents = [hit.passage for hit in hits]
    spans = [_whole(example.question, span, documents) for span in prediction.candidates]
    kept = _without_repeats(spans, documents, example.distinct)[: example.top_k]
    chosen = vars(kept[0]) if prediction.answer else {}
    return placed(replace(prediction, candidates=kept, **chosen), documents) | {
        "is_sure": _is_sure(example.question, documents, prediction),
        "passages": passages(example, hits, prediction, 3),
    }


def passages(
    example: Example, hits: list[Hit], prediction: Prediction, count: int
) -> list[dict[str, Any]]:
    """The one with the answer comes first, and takes the best one's score."""
    total = sum(math.exp(excerpt.log_weight) for excerpt in prediction.excerpts)
    chosen: dict[int, tuple[int, int, float]] = {}
    if prediction.answer:
        span = _whole(example.question, prediction.candidates[0], [hit.passage for hit in hits])
        chosen[span.context_index] = (span.start, span.end, prediction.excerpts[0].log_weight)
    relevances = [excerpt.features.get("relevance") for excerpt in prediction.excerpts]
    is_foreign = not chosen and all(value and value < _LEAST_RELEVANCE for value in relevances)
    for excerpt, relevance in zip(prediction.excerpts, relevances, strict=True):
        fit = hits[excerpt.context_index].fit
        is_relevant = bool(relevance and relevance >= _LEAST_RELEVANCE)
        by_words = fit.share >= _LEAST_SHARE or (is_relevant and (fit.share or len(hits) == 1))
        if fit.cosine >= _LEAST_COSINE or (by_words and not is_foreign):
            chosen.setdefault(excerpt.context_index, excerpt[1:4])
    return [
        shown(hits[at].passage, start, end, is_answer=at == prediction.context_index)
        | {"score": math.exp(log_weight) / total, "also_in": [*map(place_of, hits[at].copies)]}
        for at, (start, end, log_weight) in list(chosen.items())[:count]
    ]


def listed(found: dict[str, Any]) -> list[dict[str, Any]]:
    """A list has no other place for what is said about the search than each of its passages."""
    notes = {key: found[key] for key in ("near_spellings", "by_words_alone")}
    return [passage | notes for passage in found["passages"]]


def around(documents: list[Document], number: int, neighbours: int) -> list[dict[str, Any]]:
    """Of a file's passages, those that reach into a place, or else the last before it."""
    begun = [at for at, passage in enumerate(documents) if passage.mark_at(0).number <= number]
    there = [
        at for at in begun if documents[at].mark_at(len(documents[at].text) - 1).number >= number
    ]
    there = there[:_MOST_AT_A_PLACE] or begun[-1:] or [0]
    return [*map(whole, documents[max(0, there[0] - neighbours) : there[-1] + 1 + neighbours])]


def _whole(question: str, span: Candidate, documents: list[Document]) -> Candidate:
    passage = documents[span.context_index]
    start, end = widened(question, passage, span.start, span.end)
    return replace(span, answer=passage.text[start:end], start=start, end=end)


def _without_repeats(
    ranked: list[Candidate], documents: list[Document], distinct: bool
) -> tuple[Candidate, ...]:
    """Neighbouring passages overlap, so two of them may give one span."""
    kept: dict[tuple[str, int, int], Candidate] = {}
    for span in ranked:
        passage = documents[span.context_index]
        start, end = (passage.mark_at(at).source for at in (span.start, span.end - 1))
        if not distinct or not any(
            n == passage.name and a <= end and start <= b for n, a, b in kept
        ):
            kept.setdefault((passage.name, start, end), span)
    return tuple(kept.values())
