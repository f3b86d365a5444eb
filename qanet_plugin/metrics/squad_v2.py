"""The `squad_v2` metric."""

import math
from collections.abc import Iterable, Sequence
from typing import Optional

from allennlp.common.util import is_distributed
from allennlp.training.metrics import Metric
from overrides import overrides
from torch import distributed

from qanet_plugin.metrics.answer_scores import Outcome, outcome
from qanet_plugin.metrics.thresholds import best_threshold


def _percent(values: Iterable[float]) -> float:
    values = list(values)
    return 100 * math.fsum(values) / len(values) if values else 0.0


def summarize(outcomes: Sequence[Outcome]) -> dict[str, float]:
    """The metrics from 0 to 100. `best_f1` and `best_threshold` need no-answer probabilities."""
    metrics = {
        "em": _percent(o.exact for o in outcomes),
        "f1": _percent(o.f1 for o in outcomes),
        "avna": _percent(o.answered == o.has_answer for o in outcomes),
        "has_answer_em": _percent(o.exact for o in outcomes if o.has_answer),
        "has_answer_f1": _percent(o.f1 for o in outcomes if o.has_answer),
        "no_answer_accuracy": _percent(o.exact for o in outcomes if not o.has_answer),
        "questions": len(outcomes),
    }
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

    @overrides(check_signature=False)
    def __call__(
        self,
        prediction: str,
        gold_answers: Sequence[str],
        best_span: Optional[str] = None,
        no_answer_probability: Optional[float] = None,
    ) -> None:
        self._outcomes.append(outcome(prediction, gold_answers, best_span, no_answer_probability))

    @overrides
    def get_metric(self, reset: bool = False) -> dict[str, float]:
        if not reset:
            return {}
        shares = [self._outcomes]
        if is_distributed():
            shares *= distributed.get_world_size()
            distributed.all_gather_object(shares, self._outcomes)
        self.reset()
        outcomes = [item for share in shares for item in share]
        return summarize(outcomes) if outcomes else {}

    @overrides
    def reset(self) -> None:
        self._outcomes = []
