"""A moving average of the weights that survives `--recover`."""

from typing import Any, Optional

import torch
from allennlp.training.moving_average import ExponentialMovingAverage, MovingAverage
from overrides import overrides
from torch import Tensor


@MovingAverage.register("recoverable")
class RecoverableMovingAverage(ExponentialMovingAverage):
    """AllenNLP's `exponential`, which after recovery follows copies and not the live weights."""

    @overrides
    def apply(self, num_updates: Optional[int] = None) -> None:
        self.move(self.share_at(num_updates))

    def share_at(self, num_updates: Optional[int]) -> float:
        """That of the live weights in the new average."""
        if num_updates is None:
            return 1 - self._decay
        return 1 - min(
            self._decay, (self._numerator + num_updates) / (self._denominator + num_updates)
        )

    def move(self, share: float | Tensor) -> None:
        """A CUDA graph needs the share in a tensor, which `lerp` takes only weight by weight."""
        shadows, live = (
            list(self._shadows.values()),
            [weight.data for _, weight in self._parameters],
        )
        if isinstance(share, Tensor):
            changes = torch._foreach_sub(live, shadows)
            torch._foreach_mul_(changes, share)
            torch._foreach_add_(shadows, changes)
        else:
            torch._foreach_lerp_(shadows, live, share)

    @overrides
    def state_dict(self) -> dict[str, Any]:
        return {"shadows": self._shadows}

    @overrides
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for name, shadow in self._shadows.items():
            shadow.copy_(state_dict["shadows"][name])
