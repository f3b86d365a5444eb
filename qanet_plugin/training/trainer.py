"""AllenNLP's trainer, corrected for recovery, half precision and several workers."""

import gc
import json
import logging
import os
import warnings
from functools import wraps
from pathlib import Path
from typing import Any, Optional

import torch
from allennlp.data import TensorDict
from allennlp.nn.parallel import DdpWrappedModel, TorchDdpAccelerator
from allennlp.training import GradientDescentTrainer, Trainer, TrainerCallback
from allennlp.training.trainer import TrainerCheckpoint
from overrides import overrides
from torch import distributed

from qanet_plugin.acceleration.choosing import LEVELS, Settings, accelerate
from qanet_plugin.acceleration.cuda.step import GraphedStep
from qanet_plugin.acceleration.cuda.update import Updating
from qanet_plugin.acceleration.machine import keep_freed_memory, tensor_float_32
from qanet_plugin.data.loader import SquadV2Loader
from qanet_plugin.devices import check_device
from qanet_plugin.errors import DivergedError, InputError
from qanet_plugin.models.precision import PrecisionModel
from qanet_plugin.storage.weights import save_tensors
from qanet_plugin.training.graphed_epoch import graphed_epoch
from qanet_plugin.training.progress import Progress
from qanet_plugin.training.recovered_loss import RecoveredLoss

logger = logging.getLogger(__name__)


@Trainer.register("recoverable", constructor="from_partial_objects")
class RecoverableTrainer(GradientDescentTrainer):
    """Takes the settings of `gradient_descent`.

    `acceleration` is "auto", the fastest way that gives the plain result; "graphs", without
    Triton's kernels; or "none", plain PyTorch.
    """

    _scaler: Any
    _serialization_dir: str

    def __init__(self, *args: Any, acceleration: str = "auto", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if acceleration not in LEVELS:
            raise InputError(
                f'trainer: acceleration is one of {list(LEVELS)}, not "{acceleration}".'
            )
        if getattr(self.model, "precision", None) == "fp16":
            self._scaler = torch.amp.GradScaler(self.cuda_device.type)
        elif self._use_amp and isinstance(self.model, PrecisionModel):
            self.model.precision = self.model.precision or "fp32"  # Which leaves it to `use_amp`.
        warnings.filterwarnings("ignore", "`?torch.cuda", FutureWarning, "allennlp")
        if self.cuda_device.type == "cpu":
            keep_freed_memory()
        if isinstance(self.data_loader, SquadV2Loader) and self.data_loader.shuffle is None:
            self.data_loader.shuffle = True
        self._callbacks.append(Progress(self._serialization_dir))
        self._seed = torch.initial_seed()
        self._global_rank = distributed.get_rank() if self._distributed else 0
        self._batches_in_step = 0
        self._recovered_loss: Optional[RecoveredLoss] = None
        self._step: Optional[GraphedStep] = None
        self.choice = accelerate(self.model, self.cuda_device, self._settings(acceleration))
        self._has_graphs = self.choice.has_graphs
        if self._distributed:
            self._agree_on_graphs()
        if self._has_graphs:  # The step sends its batches itself.
            self.data_loader.set_target_device(torch.device("cpu"))

    @classmethod
    @wraps(vars(GradientDescentTrainer)["from_partial_objects"].__func__)  # For its signature.
    def from_partial_objects(cls, **kwargs: Any) -> Trainer:
        if kwargs.get("distributed"):
            check_device(kwargs["cuda_device"])
        if kwargs.get("distributed") and not kwargs.get("ddp_accelerator"):
            # Stochastic depth leaves some parameters out of each step.
            kwargs["ddp_accelerator"] = TorchDdpAccelerator(
                cuda_device=kwargs["cuda_device"], find_unused_parameters=True
            )
        return super().from_partial_objects(**kwargs)

    def _settings(self, level: str) -> Settings:
        loader, wrapped = self.data_loader, self._ddp_wrapped_model
        is_ours = type(loader) is SquadV2Loader and self.cuda_device.type == "cuda"
        batches = tuple(loader.samples()) if is_ours else ()  # type: ignore[attr-defined]
        obstacles = {
            "they need the squad_v2 loader, a training reader, and no teacher": not batches,
            "a graph cannot scale the loss, as fp16 needs": self._scaler or self._use_amp,
            "the momentum has a schedule": self._momentum_scheduler,
            "the model is sharded": wrapped and wrapped.is_sharded,
            "a callback takes part in the backward pass": any(
                type(callback).on_backward is not TrainerCallback.on_backward
                for callback in self._callbacks
            ),
            "the trainer is a subclass": type(self) is not RecoverableTrainer,
        }
        return Settings(
            level, self._updating, batches, next(filter(obstacles.get, obstacles), None)
        )

    @property
    def _updating(self) -> Updating:
        most = None if isinstance(self._grad_norm, bool) else self._grad_norm
        return Updating(self.optimizer, self._moving_average, most, self._grad_clipping)

    def _agree_on_graphs(self) -> None:
        """With graphs, the workers sum one flat gradient, and DDP would only be in the way."""
        votes = torch.tensor([int(self._has_graphs)], device=self.cuda_device)
        distributed.all_reduce(votes, distributed.ReduceOp.MIN)
        if self._has_graphs and not votes:
            logger.warning("No CUDA graphs after all, since another worker has none.")
        self._has_graphs = bool(votes)
        if self._has_graphs:
            self._ddp_wrapped_model = DdpWrappedModel(self.model, self._rank, self._world_size)

    def seed_step(self) -> None:
        """Dropout then depends on the step alone, and a recovered run repeats it exactly."""
        seed = hash((self._seed, self._global_rank, self._total_batches_completed)) % 2**63
        torch.default_generator.manual_seed(seed)  # `torch.manual_seed` takes a millisecond.
        if self.cuda_device.type == "cuda":
            torch.cuda.manual_seed(seed)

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
            self.seed_step()
        self._batches_in_step += 1
        outputs = super().batch_outputs(batch, for_training)
        # AllenNLP waits for the device to look for NaN. This makes infinity NaN, with no new wait.
        outputs["loss"] = outputs["loss"] + 0 * outputs["loss"].detach()
        return outputs

    @overrides
    def _train_epoch(self, epoch: int) -> dict[str, float]:
        with (
            torch.cuda.device(self.cuda_device.index if self.cuda_device.type == "cuda" else -1),
            tensor_float_32(self.cuda_device),
        ):
            return self._graphed_epoch(epoch) if self._has_graphs else self._stock_epoch(epoch)

    def _graphed_epoch(self, epoch: int) -> dict[str, float]:
        if not (self._step and self._step.is_current()):
            self._step = None
            gc.collect()  # What is left of DDP, or of older graphs, would break a recording.
            self._step = GraphedStep(self.model, self._updating, self._world_size)  # type: ignore[arg-type]
        return graphed_epoch(self, self._step, epoch)

    def _stock_epoch(self, epoch: int) -> dict[str, float]:
        try:
            metrics = super()._train_epoch(epoch)
        except ValueError as error:
            if str(error) != "nan loss encountered":
                raise
            raise self.diverged("The loss is not finite") from None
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
        if (steps := self._start_after_batches_in_epoch_completed) and not self._has_graphs:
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
            raise self.diverged("The weights are no longer finite")

    def diverged(self, symptom: str) -> DivergedError:
        return DivergedError(
            f"{symptom} at step {self._total_batches_completed + 1}, so training stopped. The "
            f"checkpoints in {self._serialization_dir} are from before that. Try a lower rate."
        )
