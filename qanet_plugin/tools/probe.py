"""Measures how often a model declines the twin of a question that it answers rightly."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from qanet_plugin.data.augment.twins import make_twins
from qanet_plugin.metrics.answer_scores import exact_and_f1
from qanet_plugin.predictors.span_reader import SpanReaderPredictor
from qanet_reader.text.examples import Example


def probe(
    predictor: SpanReaderPredictor, examples: Sequence[Example], seed: int = 0
) -> dict[str, dict[str, float | None]]:
    """For each kind of swap, and for all: the counts, and `rate` from 0 to 100."""
    twins = make_twins(examples, rate=1.0, seed=seed, held_out=True)
    predictions = predictor.pipeline.answer(
        [e for twin in twins for e in (twin.original, twin.example)], progress=True
    )
    counts: dict[str, Counter[str]] = defaultdict(Counter, all=Counter())
    for twin, true, swapped in zip(twins, predictions[::2], predictions[1::2], strict=True):
        right = int(exact_and_f1(true.answer, twin.original.gold_texts)[0])
        for kind in ("all", twin.kind):
            counts[kind].update(pairs=1, right=right, declined=right * (not swapped.answer))
    return {
        kind: {
            "pairs": count["pairs"],
            "answered_rightly": count["right"],
            "twin_declined": count["declined"],
            "rate": 100 * count["declined"] / count["right"] if count["right"] else None,
        }
        for kind, count in sorted(counts.items())
    }
