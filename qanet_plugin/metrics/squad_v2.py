"""The `squad_v2` metric."""

import math
from collections.abc import Callable, Sequence
from typing import Optional

from allennlp.common.util import is_distributed
from allennlp.training.metrics import Metric
from overrides import overrides
from torch import distributed

from qanet_plugin.metrics.answer_scores import Outcome, outcome
from qanet_plugin.metrics.thresholds import best_threshold

# Each metric's score for one question, or None if the question does not count towards it.
QUESTION_SCORES: dict[str, Callable[[Outcome], Optional[float]]] = {
    "em": lambda o: o.exact,
    "f1": lambda o: o.f1,
    "avna": lambda o: float(o.answered == o.has_answer),
    "has_answer_em": lambda o: o.exact if o.has_answer else None,
    "has_answer_f1": lambda o: o.f1 if o.has_answer else None,
    "no_answer_accuracy": lambda o: None if o.has_answer else o.exact,
}


def question_scores(outcomes: Sequence[Outcome], name: str) -> list[float]:
    return [score for score in map(QUESTION_SCORES[name], outcomes) if score is not None]


def summarize(outcomes: Sequence[Outcome]) -> dict[str, float]:
    """The metrics from 0 to 100. `best_f1` and `best_threshold` need no-answer probabilities."""
    scores = {name: question_scores(outcomes, name) for name in QUESTION_SCORES}
    metrics = {
        name: 100 * math.fsum(values) / max(1, len(values)) for name, values in scores.items()
    }
    metrics["questions"] = len(outcomes)
    if errors := sum(o.is_error for o in outcomes):
        metrics["errors"] = errors
    if all(o.no_answer_probability is not None for o in outcomes):
        metrics["best_f1"], metrics["best_threshold"] = best_threshold(outcomes)
    return metrics


@Metric.register("squad_v2")
class SquadV2Metric(Metric):
    """Call it once for each question.

    The trainer asks for metrics after every batch, and workers may have unequal numbers of
    batches. So they are computed, and gathered from the other workers, only on reset.
    """

    def __init__(self) -> None:
        self._outcomes: list[Outcome] = []
        self.latest: list[Outcome] = []  # Those behind the last metrics.

    @overrides(check_signature=False)
    def __call__(
        self,
        prediction: str,
        gold_answers: Sequence[str],
        best_span: Optional[str] = None,
        no_answer_probability: Optional[float] = None,
    ) -> None:
        self.add(outcome(prediction, gold_answers, best_span, no_answer_probability))

    def add(self, scored: Outcome) -> None:
        self._outcomes.append(scored)

    @overrides
    def get_metric(self, reset: bool = False) -> dict[str, float]:
        if not reset:
            return {}
        shares = [self._outcomes]
        if is_distributed():
            shares *= distributed.get_world_size()
            distributed.all_gather_object(shares, self._outcomes)
        self.reset()
        self.latest = [item for share in shares for item in share]
        return summarize(self.latest) if self.latest else {}

    @overrides
    def reset(self) -> None:
        self._outcomes = []
