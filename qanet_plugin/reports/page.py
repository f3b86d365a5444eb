"""Gathers what the report shows, and fills in its template."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import jinja2
import numpy as np

from qanet_plugin.metrics.squad_v2 import QUESTION_SCORES, question_scores
from qanet_plugin.metrics.thresholds import threshold_curve
from qanet_plugin.metrics.uncertainty import bootstrap, calibration
from qanet_plugin.reports.error_kinds import (
    KINDS,
    absent_specifiers,
    kind_of,
    place_of,
    plain_words,
    predicted_place,
)
from qanet_plugin.reports.systems import System
from qanet_reader.text.examples import Example

_LABELS = {
    "f1": "F1",
    "em": "Exact match",
    "avna": "Answer or no answer",
    "has_answer_f1": "F1, answerable",
    "has_answer_em": "Exact, answerable",
    "no_answer_accuracy": "Declined rightly",
}
_QUESTION_WORDS = ("what", "which", "who", "when", "where", "why", "how many", "how", "other")
_QUESTION_WORD = re.compile(r"\b(what|which|who|when|where|why|how many|how)(?:m|se)?\b")
_LENGTHS = {
    "no answer": 0,
    "1 word": 1,
    "2 words": 2,
    "3 to 4": 4,
    "5 to 9": 9,
    "10 or more": np.inf,
}


def render(
    data_name: str, examples: Sequence[Example], system: System, baseline: System | None
) -> str:
    passages = {
        text: index for index, text in enumerate(dict.fromkeys(e.contexts[0] for e in examples))
    }
    rows = _rows(examples, system, baseline, passages)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("qanet_plugin.reports"), autoescape=True
    )
    environment.filters["threshold"] = _threshold_text
    return environment.get_template("report.html").render(
        data_name=data_name,
        system=system,
        baseline=baseline,
        headline=_headline(system, baseline),
        charts=_charts(system) if system.has_probabilities else None,
        tables={
            "Question word": _groups(examples, system, _question_word, _QUESTION_WORDS),
            "Gold answer length": _groups(examples, system, _answer_length, list(_LENGTHS)),
        },
        kinds=KINDS,
        counts=Counter(row["kind"] for row in rows)
        + Counter(row.get("change") for row in rows)
        + Counter("absent" for row in rows if row.get("absent")),
        data={"rows": rows, "passages": list(passages), "kinds": KINDS},
    )


def _threshold_text(threshold: float) -> str:
    """With enough digits to tell it from 0 and from 1."""
    gap = min(threshold, 1 - threshold)
    return f"{threshold:.{max(3, 1 - math.floor(math.log10(gap))) if gap > 0 else 3}f}"


def _headline(system: System, baseline: System | None) -> list[dict[str, Any]]:
    tiles = []
    for name in QUESTION_SCORES:
        if scores := question_scores(system.outcomes, name):
            tile: dict[str, Any] = {"label": _LABELS[name], "interval": bootstrap(scores)}
            if baseline:
                others = question_scores(baseline.outcomes, name)
                tile["baseline"] = 100 * np.mean(others)
                tile["change"] = bootstrap([a - b for a, b in zip(scores, others, strict=True)])
            tiles.append(tile)
    return tiles


def _charts(system: System) -> dict[str, Any]:
    curve, highest = threshold_curve(system.outcomes), system.first_unknown_threshold()
    known = np.flatnonzero(curve.thresholds < highest)
    bins, error = calibration(system.outcomes)
    charts = {"bins": bins, "calibration_error": error, "is_whole": highest > 1}
    if not known.size:
        return charts
    best = known[np.flatnonzero(curve.f1[known] >= curve.f1[known].max() - 1e-9)[-1]]
    shown = np.unique([best, *known[np.linspace(0, len(known) - 1, 400).astype(int)]])
    stops = {float(curve.thresholds[best]), *(step / 100 for step in range(101))}
    return charts | {
        "curve": list(zip(curve.thresholds[shown], curve.f1[shown], strict=True)),
        "readout": [(t, curve.f1_at(t), _threshold_text(t)) for t in sorted(stops) if t < highest],
        "low": min(90, int(curve.f1[known].min() // 10 * 10)),
        "high": min(100, int(curve.f1[best] // 10 * 10 + 10)),
        "best": (curve.f1[best], curve.thresholds[best]),
        "in_use": system.threshold_in_use(),
    }


def _question_word(example: Example) -> str:
    match = _QUESTION_WORD.search(example.question.lower())
    return match[1] if match else "other"


def _answer_length(example: Example) -> str:
    words = len(example.answers[0].text.split()) if example.answers else 0
    return next(label for label, most in _LENGTHS.items() if words <= most)


def _groups(
    examples: Sequence[Example],
    system: System,
    group: Callable[[Example], str],
    order: Sequence[str],
) -> list[tuple]:
    scores = defaultdict(list)
    for example, outcome in zip(examples, system.outcomes, strict=True):
        scores[group(example)].append((outcome.f1, outcome.exact))
    return [(n, len(scores[n]), *(100 * np.mean(scores[n], axis=0))) for n in order if scores[n]]


def _rows(
    examples: Sequence[Example], system: System, baseline: System | None, passages: dict[str, int]
) -> list[dict[str, Any]]:
    words = cache(plain_words)
    rows = []
    for index, example in enumerate(examples):
        context, predicted, outcome = (
            example.contexts[0],
            system.predictions[index],
            system.outcomes[index],
        )
        places = (place_of(answer, context) for answer in example.answers or ())
        row = {
            "id": str(example.id),
            "question": example.question,
            "passage": passages[context],
            "gold": list(dict.fromkeys(example.gold_texts)),
            "goldPlaces": sorted({place for place in places if place}),
            "answer": predicted.answer,
            "place": predicted_place(example, predicted),
            "probability": predicted.no_answer_probability,
            "f1": round(100 * outcome.f1),
            "kind": kind_of(example, predicted, outcome),
        }
        if predicted.error is not None:
            row |= {"answer": f"(error: {predicted.error})", "probability": None}
        if row["kind"] == "unanswerable":
            row["absent"] = absent_specifiers(example.question, words(context))
        if baseline:
            before = baseline.predictions[index]
            row["before"] = before.answer if before.error is None else f"(error: {before.error})"
            if change := outcome.f1 - baseline.outcomes[index].f1:
                row["change"] = "better" if change > 0 else "worse"
        rows.append(row)
    return rows
