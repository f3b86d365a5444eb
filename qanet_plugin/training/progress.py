"""What a person who trains is shown: a short log on the terminal, and curves in TensorBoard."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from operator import length_hint
from typing import Any

from allennlp.training import TrainerCallback
from allennlp.training.callbacks import TensorBoardCallback
from overrides import overrides

logger = logging.getLogger(__name__)

_POINTS_AN_EPOCH = 100
# They list every setting, every weight and every metric.
_WORDY = (
    *("common.params", "common.util", "nn.initializers", "training.callbacks.console_logger"),
    *("training.gradient_descent_trainer", "training.optimizers"),
)


@contextmanager
def short_terminal_log() -> Iterator[None]:
    """AllenNLP's lists go to the log file alone."""

    def is_shown(record: logging.LogRecord) -> bool:
        for handler in logging.root.handlers if record.levelno == logging.INFO else ():
            if isinstance(handler, logging.FileHandler):
                handler.handle(record)
        return record.levelno != logging.INFO

    loggers = [logging.getLogger(f"allennlp.{name}") for name in _WORDY]
    for wordy in loggers:
        wordy.addFilter(is_shown)
    try:
        yield
    finally:
        for wordy in loggers:
            wordy.removeFilter(is_shown)


class Progress(TrainerCallback):
    """It comes after the callbacks that correct an epoch's metrics."""

    _boards: Sequence[TensorBoardCallback] = ()
    _interval = 1

    @overrides(check_signature=False)
    def on_start(self, trainer: Any, is_primary: bool = True, **kwargs: Any) -> None:
        weights = sum(p.numel() for p in trainer.model.parameters() if p.requires_grad)
        logger.info(
            "Training a %s of %s weights on %s, for up to %d epochs, into %s",
            *(type(trainer.model).__name__, f"{weights:,}", trainer.cuda_device),
            *(trainer._num_epochs, self.serialization_dir),
        )
        self._boards = [c for c in trainer._callbacks if isinstance(c, TensorBoardCallback)]
        steps = length_hint(trainer.data_loader) // trainer._num_gradient_accumulation_steps
        self._interval = max(1, steps // _POINTS_AN_EPOCH)

    @overrides(check_signature=False)
    def on_batch(self, trainer: Any, *arguments: Any, **named: Any) -> None:
        _, _, metrics, _, step = arguments
        if not (named["is_training"] and named["is_primary"]) or step % self._interval:
            return
        scalars = {"loss": metrics["batch_loss"], "rate": trainer.optimizer.param_groups[0]["lr"]}
        if (norm := named.get("batch_grad_norm")) is not None:
            scalars["gradient_norm"] = norm
        for board in self._boards:
            board.log_scalars(
                {f"step/{name}": v for name, v in scalars.items()}, log_prefix="train"
            )

    @overrides(check_signature=False)
    def on_epoch(self, trainer: Any, metrics: dict[str, Any], epoch: int, **kwargs: Any) -> None:
        shown = {
            "training_loss": "loss {:.3f}",
            "validation_loss": "validation loss {:.3f}",
            "validation_best_f1": "F1 {:.2f}",
            "validation_best_threshold": "at threshold {:.3g}",
        }
        figures = ", ".join(
            form.format(metrics[key]) for key, form in shown.items() if key in metrics
        )
        best = (
            ", the best so far"
            if "validation_loss" in metrics and metrics["best_epoch"] == epoch
            else ""
        )
        elapsed = metrics["training_duration"].partition(".")[0]
        logger.info(
            "Epoch %d of %d: %s%s (%s)", epoch + 1, trainer._num_epochs, figures, best, elapsed
        )
