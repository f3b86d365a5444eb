"""A moving average of the weights that survives `--recover`."""

from typing import Any, Optional

import torch
from allennlp.training.moving_average import ExponentialMovingAverage, MovingAverage
from overrides import overrides


@MovingAverage.register("recoverable")
class RecoverableMovingAverage(ExponentialMovingAverage):
    """AllenNLP's `exponential`, which after recovery follows copies and not the live weights."""

    @overrides
    def apply(self, num_updates: Optional[int] = None) -> None:
        decay = self._decay
        if num_updates is not None:
            decay = min(decay, (self._numerator + num_updates) / (self._denominator + num_updates))
        live = [parameter.data for _, parameter in self._parameters]
        torch._foreach_lerp_(list(self._shadows.values()), live, 1 - decay)

    @overrides
    def state_dict(self) -> dict[str, Any]:
        return {"shadows": self._shadows}

    @overrides
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for name, shadow in self._shadows.items():
            shadow.copy_(state_dict["shadows"][name])
