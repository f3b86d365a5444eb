"""A system's predictions, scored question by question."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from qanet_plugin.data.formats.predictions import Predicted, read_predictions
from qanet_plugin.metrics.answer_scores import Outcome, failure, outcome
from qanet_reader.text.examples import Example


class System(NamedTuple):
    name: str
    predictions: list[Predicted]
    outcomes: list[Outcome]

    @classmethod
    def read(cls, path: str, examples: Sequence[Example], beside: str | None = None) -> "System":
        """Its name is the end of its path: enough of it to tell it from the file `beside` it."""
        predictions = read_predictions(path, examples)
        # What was declined though a less likely question was answered is so at any threshold.
        answered = max((p.no_answer_probability or 0 for p in predictions if p.answer), default=-1)
        outcomes = [
            outcome(
                p.answer,
                example.gold_texts,
                p.best_span,
                p.no_answer_probability,
                is_too_unlikely=not p.answer and (p.no_answer_probability or 0) <= answered,
            )
            if p.error is None
            else failure(example.gold_texts)
            for example, p in zip(examples, predictions, strict=True)
        ]
        parts, others = (Path(name).absolute().parts for name in (path, beside or path))
        count = next((n for n in range(2, len(parts) + 1) if parts[-n:] != others[-n:]), 2)
        return cls(str(Path(*parts[-count:])), predictions, outcomes)

    @property
    def has_probabilities(self) -> bool:
        return all(p.no_answer_probability is not None for p in self.predictions)

    def first_unknown_threshold(self) -> float:
        """From there on, a question would get an answer that the file does not give."""
        unknown = (p for p in self.predictions if not p.answer and p.best_span is None)
        return min((p.no_answer_probability or 0.0 for p in unknown), default=math.inf)

    def threshold_in_use(self) -> float | None:
        """A threshold that gives the file's own decisions, if any does."""
        answered = [
            p.no_answer_probability or 0.0 for p in self.predictions if p.answer and not p.error
        ]
        declined = [p.no_answer_probability or 0.0 for p in self.predictions if not p.answer]
        below, above = max(answered, default=0.0), min(declined, default=math.inf)
        return None if below >= above else min(1.0, (below + above) / 2)
