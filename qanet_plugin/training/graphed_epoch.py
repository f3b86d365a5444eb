"""An epoch in which the host never waits for the step that it has just started.

AllenNLP's own loop reads each loss before the backward pass, and the gradient's norm after it.
"""

import math
from typing import Any

import torch
from allennlp.common import Tqdm
from allennlp.common.util import lazy_groups_of, peak_cpu_memory, peak_gpu_memory
from allennlp.training.util import description_from_metrics

from qanet_plugin.acceleration.cuda.step import Figures, GraphedStep


def graphed_epoch(trainer: Any, step: GraphedStep, epoch: int) -> dict[str, float]:
    """Callbacks get the loss and the norm of the step before, but for an epoch's first."""
    size, losses = trainer._num_gradient_accumulation_steps, _Losses()
    groups = lazy_groups_of(iter(trainer.data_loader), size)
    bar = Tqdm.tqdm(
        groups, total=math.ceil(len(trainer.data_loader) / size), disable=not trainer._primary
    )
    recovered = (
        trainer._start_after_epochs_completed,
        trainer._start_after_batches_in_epoch_completed,
    )
    trainer.model.train()
    for group in bar:
        is_done = (trainer._epochs_completed, trainer._batches_in_epoch_completed) < recovered
        number = trainer._total_batches_completed + 1
        if not is_done:
            trainer.seed_step()
            step.differentiate([(batch["inputs"], batch["labels"]) for batch in group])
            if trainer._learning_rate_scheduler:
                trainer._learning_rate_scheduler.step_batch(number)
            losses.add(step.update(number), trainer)
        trainer._batches_in_epoch_completed += 1
        trainer._total_batches_completed = number
        if is_done:
            continue
        metrics = {"batch_loss": losses.latest, "loss": losses.mean}
        outputs = [{"loss": torch.tensor(losses.latest)}] * len(group)
        for callback in trainer._callbacks:
            callback.on_batch(
                trainer, group, outputs, metrics, epoch, trainer._batches_in_epoch_completed,
                is_training=True, is_primary=trainer._primary, batch_grad_norm=losses.norm,
            )  # fmt: skip
        bar.set_description(description_from_metrics(metrics), refresh=False)
        if trainer._checkpointer:
            moment = trainer._epochs_completed, trainer._batches_in_epoch_completed
            trainer._checkpointer.maybe_save_checkpoint(trainer, *moment)
    losses.add(None, trainer)
    memory = {"worker": peak_cpu_memory(), "gpu": peak_gpu_memory()}
    megabytes = {
        f"{kind}_{n}_memory_MB": b / 2**20 for kind in memory for n, b in memory[kind].items()
    }
    return megabytes | ({"loss": losses.mean} if losses.count else {})


class _Losses:
    """Of all workers together."""

    def __init__(self) -> None:
        self.latest = self.norm = self._total = 0.0
        self.count, self._coming = 0, list[Figures]()

    @property
    def mean(self) -> float:
        return self._total / self.count

    def add(self, figures: Figures | None, trainer: Any) -> None:
        """It reads all but the newest, unless there is nothing else to show."""
        self._coming += [figures] if figures else []
        while len(self._coming) > bool(figures and self.count):
            self.latest, self.norm = self._coming.pop(0).wait()
            if not math.isfinite(self.latest):
                raise trainer.diverged("The loss is not finite")
            self._total, self.count = self._total + self.latest, self.count + 1
