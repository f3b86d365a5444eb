"""Corrects the mean losses of an epoch that was recovered part of the way through."""

from typing import Any

from allennlp.data import TensorDict
from allennlp.training import GradientDescentTrainer, TrainerCallback
from overrides import overrides


class RecoveredLoss(TrainerCallback):
    """AllenNLP's means count each step from before the checkpoint as a loss of zero.

    This must be the first callback: the loggers and the progress bar read what it corrects.
    """

    def __init__(self, serialization_dir: str, epoch: int, skipped_steps: int) -> None:
        super().__init__(serialization_dir)
        self._epoch, self._skipped_steps = epoch, skipped_steps

    def correct(self, metrics: dict[str, Any], epoch: int, steps: int) -> None:
        if epoch == self._epoch:
            for name in metrics.keys() & {"loss", "reg_loss"}:
                metrics[name] *= steps / (steps - self._skipped_steps)

    @overrides
    def on_batch(
        self,
        trainer: GradientDescentTrainer,
        batch_inputs: list[TensorDict],
        batch_outputs: list[dict[str, Any]],
        batch_metrics: dict[str, Any],
        epoch: int,
        batch_number: int,
        is_training: bool,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        if is_training:
            self.correct(batch_metrics, epoch, batch_number)
