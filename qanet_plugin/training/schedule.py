"""The learning-rate schedule."""

import math
from typing import Any, Optional

import torch
from allennlp.training.learning_rate_schedulers import LearningRateScheduler
from overrides import overrides

from qanet_plugin.errors import InputError


@LearningRateScheduler.register("log_warmup")
class LogWarmup(LearningRateScheduler):
    """QANet's logarithmic warm-up, then a constant rate.

    With `decay_fraction`, the rate falls linearly to zero over that last share of the training.
    """

    def __init__(
        self,
        optimizer: torch.optim.Optimizer,
        num_epochs: int,
        num_steps_per_epoch: Optional[int] = None,
        warmup_steps: int = 1000,
        decay_fraction: float = 0.0,
    ) -> None:
        super().__init__(optimizer)
        if decay_fraction and not num_steps_per_epoch:
            raise InputError("log_warmup: decay_fraction needs a data loader that has a length.")
        self._total_steps = num_epochs * (num_steps_per_epoch or 0)
        self._warmup_steps = warmup_steps
        self._decay_fraction = decay_fraction
        self._step = 1

    @overrides
    def get_values(self) -> list[float]:
        factor = min(1.0, math.log(self._step + 1) / math.log(max(1, self._warmup_steps) + 1))
        if self._decay_fraction:
            remaining = max(0, self._total_steps - self._step + 1) / self._total_steps
            factor *= min(1.0, remaining / self._decay_fraction)
        return [factor * rate for rate in self.base_values]

    @overrides
    def step_batch(self, batch_num_total: Optional[int] = None) -> None:
        self._step = batch_num_total or self._step + 1
        for group, rate in zip(self.optimizer.param_groups, self.get_values(), strict=True):
            group["lr"] = rate

    @overrides
    def state_dict(self) -> dict[str, Any]:
        # The length of the run is left out, so that a recovered run may be given more epochs.
        return {"_step": self._step}
