"""AllenNLP's trainer, corrected for recovery, half precision and several workers."""

import json
import logging
import os
import warnings
from functools import wraps
from pathlib import Path
from typing import Any, Optional

import torch
from allennlp.data import TensorDict
from allennlp.nn.parallel import TorchDdpAccelerator
from allennlp.training import GradientDescentTrainer, Trainer
from allennlp.training.trainer import TrainerCheckpoint
from overrides import overrides

from qanet_plugin.data.loader import SquadV2Loader
from qanet_plugin.errors import DivergedError, InputError
from qanet_plugin.storage.weights import save_tensors
from qanet_plugin.training.graphs import GraphedReader, has_graphs, is_recordable, wants_graphs
from qanet_plugin.training.machine import keep_freed_memory, tensor_float_32
from qanet_plugin.training.recovered_loss import RecoveredLoss

logger = logging.getLogger(__name__)


@Trainer.register("recoverable", constructor="from_partial_objects")
class RecoverableTrainer(GradientDescentTrainer):
    """Takes the settings of `gradient_descent`."""

    _scaler: Any
    _serialization_dir: str

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if getattr(self.model, "precision", None) == "fp16":
            self._scaler = torch.amp.GradScaler(self.cuda_device.type)
        if self._scaler and has_graphs(self.cuda_device):
            raise InputError(
                "QANET_GRAPHS is 1, but a graph cannot scale the loss, which fp16 needs. Set "
                'model.precision to "bf16", or train without graphs.'
            )
        warnings.filterwarnings("ignore", "`?torch.cuda", FutureWarning, "allennlp")
        if self.cuda_device.type == "cpu":
            keep_freed_memory()
        if isinstance(self.data_loader, SquadV2Loader) and self.data_loader.shuffle is None:
            self.data_loader.shuffle = True
        self._seed = torch.initial_seed()
        self._global_rank = torch.distributed.get_rank() if self._distributed else 0
        self._batches_in_step = 0
        self._graphed: Optional[GraphedReader] = None
        self._expects_graphs = wants_graphs()
        self._recovered_loss: Optional[RecoveredLoss] = None

    @classmethod
    @wraps(vars(GradientDescentTrainer)["from_partial_objects"].__func__)  # For its signature.
    def from_partial_objects(cls, **kwargs: Any) -> Trainer:
        if kwargs.get("distributed") and not kwargs.get("ddp_accelerator"):
            # Stochastic depth leaves some parameters out of each step.
            kwargs["ddp_accelerator"] = TorchDdpAccelerator(
                cuda_device=kwargs["cuda_device"], find_unused_parameters=True
            )
        return super().from_partial_objects(**kwargs)

    @overrides
    def train(self) -> dict[str, Any]:
        metrics = super().train()
        # A recovered run that had nothing left to do knows only its best epoch's metrics.
        last = Path(self._serialization_dir, f"metrics_epoch_{self._epochs_completed - 1}.json")
        if "epoch" not in metrics and last.exists():
            return json.loads(last.read_text())
        return metrics

    @overrides
    def batch_outputs(self, batch: TensorDict, for_training: bool) -> dict[str, torch.Tensor]:
        if not for_training:
            return self.model(**batch)  # The distributed wrapper would wait for the other workers.
        if not self._batches_in_step:
            # Dropout then depends on the step alone, and a recovered run repeats it exactly.
            torch.manual_seed(
                hash((self._seed, self._global_rank, self._total_batches_completed)) % 2**63
            )
        self._batches_in_step += 1
        loss = self._graphed.loss(batch) if self._graphed else None
        if loss is None and self._expects_graphs:
            self._expects_graphs = False
            logger.warning(
                "QANET_GRAPHS is 1, but training runs without graphs. They need one NVIDIA GPU, "
                "the squad_v2 loader and a plain span_reader: see docs/gpu.md."
            )
        outputs = super().batch_outputs(batch, for_training) if loss is None else {"loss": loss}
        # AllenNLP waits for the device to look for NaN. This makes infinity NaN, with no new wait.
        outputs["loss"] = outputs["loss"] + 0 * outputs["loss"].detach()
        return outputs

    @overrides
    def _train_epoch(self, epoch: int) -> dict[str, float]:
        few_shapes = False
        if isinstance(self.data_loader, SquadV2Loader):
            # A GPU's libraries plan their work, and graphs are recorded, once for each shape.
            few_shapes = self.cuda_device.type == "cuda" and is_recordable(self.model)
            self.data_loader.rounds_up = few_shapes
        if self._distributed or not (few_shapes and has_graphs(self.cuda_device)):
            self._graphed = None
        elif not (self._graphed and self._graphed.is_current()):
            self._graphed = GraphedReader(self.model)  # type: ignore[arg-type]
        try:
            with tensor_float_32(self.cuda_device):
                metrics = super()._train_epoch(epoch)
        except ValueError as error:
            if str(error) != "nan loss encountered":
                raise
            raise self._diverged("The loss is not finite") from None
        if self._recovered_loss:
            self._recovered_loss.correct(metrics, epoch, self._batches_in_epoch_completed)
        return metrics

    @overrides
    def rescale_gradients(self) -> Optional[float]:
        batches, self._batches_in_step = self._batches_in_step, 0
        # With a loss scaler, AllenNLP sums the accumulated gradients where it otherwise averages.
        if self._scaler and batches > 1:
            torch._foreach_div_(
                [p.grad for p in self.model.parameters() if p.grad is not None], batches
            )
        return super().rescale_gradients()

    @overrides
    def _validation_loss(self, epoch: int) -> tuple[float, Optional[float], int]:
        # Otherwise all workers stop as soon as one runs out of batches, and questions are dropped.
        distributed, self._distributed = self._distributed, False
        try:
            self._check_weights()
            return super()._validation_loss(epoch)
        finally:
            self._distributed = distributed

    @overrides
    def get_checkpoint_state(self) -> Optional[TrainerCheckpoint]:
        self._check_weights()
        checkpoint = super().get_checkpoint_state()
        if checkpoint and self._scaler:
            checkpoint.trainer_state["scaler"] = self._scaler.state_dict()
        if checkpoint and self._recovered_loss:
            del checkpoint.trainer_state["callbacks"][0]  # They are restored by position.
        return checkpoint

    @overrides
    def _save_model_state(self, path: str) -> None:
        save_tensors(self.model.state_dict(), path)

    @overrides
    def _maybe_restore_checkpoint(self) -> None:
        super()._maybe_restore_checkpoint()
        epochs = self._start_after_epochs_completed
        if not (epochs or self._start_after_batches_in_epoch_completed):
            return
        if steps := self._start_after_batches_in_epoch_completed:
            self._recovered_loss = RecoveredLoss(self._serialization_dir, epochs, steps)
            self._callbacks.insert(0, self._recovered_loss)
        if self._scaler and self._checkpointer and (saved := self._checkpointer.load_checkpoint()):
            self._scaler.load_state_dict(saved.trainer_state["scaler"])
        best = os.path.join(self._serialization_dir, "best.th")
        self._best_model_filename = best if epochs else None
        # best.th follows its epoch's checkpoint, so a kill may have come between the two.
        at_end_of_epoch = not self._start_after_batches_in_epoch_completed
        if self._primary and at_end_of_epoch and self._metric_tracker.is_best_so_far():
            self._finalize_model()
            self._save_model_state(best)
            if self._moving_average:
                self._moving_average.restore()
        if self._metric_tracker.should_stop_early():
            self._num_epochs = epochs

    def _check_weights(self) -> None:
        trained = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        if not torch.nn.utils.get_total_norm(trained).isfinite():
            raise self._diverged("The weights are no longer finite")

    def _diverged(self, symptom: str) -> DivergedError:
        return DivergedError(
            f"{symptom} at step {self._total_batches_completed + 1}, so training stopped. The "
            f"checkpoints in {self._serialization_dir} are from before that. Try a lower rate."
        )
