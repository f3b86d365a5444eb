"""A system's predictions, scored question by question."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from qanet_plugin.data.formats.predictions import Predicted, read_predictions
from qanet_plugin.metrics.answer_scores import Outcome, outcome
from qanet_reader.text.examples import Example


class System(NamedTuple):
    name: str
    predictions: list[Predicted]
    outcomes: list[Outcome]

    @classmethod
    def read(cls, path: str, examples: Sequence[Example]) -> "System":
        predictions = read_predictions(path, examples)
        outcomes = [
            outcome(p.answer, example.gold_texts, p.best_span, p.no_answer_probability)
            for example, p in zip(examples, predictions, strict=True)
        ]
        return cls("/".join(Path(path).parts[-2:]), predictions, outcomes)

    @property
    def has_probabilities(self) -> bool:
        return all(p.no_answer_probability is not None for p in self.predictions)
