"""Checkpoints that a kill at any moment leaves usable."""

import logging
import os
import pickle
import time
from pathlib import Path
from typing import Optional, Union

import torch
from allennlp.common.util import is_distributed
from allennlp.training import Checkpointer, Trainer
from allennlp.training.trainer import TrainerCheckpoint
from overrides import overrides
from torch import distributed

from qanet_plugin.errors import InputError
from qanet_plugin.storage.weights import save_tensors
from qanet_reader.files.writing import PARTIAL_FILES

logger = logging.getLogger(__name__)

_STEPS_BETWEEN_WAITS = 100  # To hear from another worker, the host has to wait for its GPU.


@Checkpointer.register("atomic")
class AtomicCheckpointer(Checkpointer):
    """Saves after each epoch and by time, and recovers from the newest checkpoint that is whole."""

    def __init__(
        self,
        serialization_dir: Union[str, os.PathLike],
        save_every_num_seconds: Optional[float] = 600,
        save_every_num_batches: Optional[int] = None,
        keep_most_recent_by_count: int = 2,
    ) -> None:
        super().__init__(
            serialization_dir,
            save_every_num_batches=save_every_num_batches,
            keep_most_recent_by_count=keep_most_recent_by_count,
        )
        self._earlier_to_keep = max(0, keep_most_recent_by_count - 1)
        self._seconds = save_every_num_seconds  # AllenNLP's timer is refused with several workers.

    @overrides
    def maybe_save_checkpoint(
        self, trainer: Trainer, num_epochs_completed: int, num_batches_in_epoch_completed: int
    ) -> bool:
        if not self._time_is_up(trainer.cuda_device, num_batches_in_epoch_completed):
            return super().maybe_save_checkpoint(
                trainer, num_epochs_completed, num_batches_in_epoch_completed
            )
        self.save_checkpoint(trainer)
        return True

    def _time_is_up(self, device: torch.device, step: int) -> bool:
        """By the first worker's clock, so that every machine saves at one step."""
        if self._seconds is None:
            return False
        is_up = time.time() - self._last_save_time >= self._seconds
        if not is_distributed():
            return is_up
        if device.type == "cuda" and step % _STEPS_BETWEEN_WAITS:
            return False
        distributed.broadcast(verdict := torch.tensor([int(is_up)], device=device), 0)
        return bool(verdict)

    @overrides
    def save_checkpoint(self, trainer: Trainer) -> None:
        if self.state_is_sharded:
            raise InputError(
                'The "atomic" checkpointer cannot save a sharded model; use "default".'
            )
        if (checkpoint := trainer.get_checkpoint_state()) is None:
            return
        state = checkpoint.trainer_state
        moment = (state["epochs_completed"], state["batches_in_epoch_completed"])
        # A checkpoint is found by its model file, so that one is written last and removed first.
        save_tensors(state, self._training_state_path(*moment))
        save_tensors(checkpoint.model_state, self._model_state_path(*moment))
        self._last_save_time = time.time()
        self._last_save_num_epochs_completed, self._last_save_num_batches_in_epoch_completed = (
            moment
        )
        earlier = sorted((m for m in self._find_all_checkpoints() if m < moment), reverse=True)
        for old in earlier[self._earlier_to_keep :]:
            Path(self._model_state_path(*old)).unlink(missing_ok=True)
            Path(self._training_state_path(*old)).unlink(missing_ok=True)

    @overrides
    def load_checkpoint(self) -> Optional[TrainerCheckpoint]:
        """Every worker gets the first one's, since a kill may leave the machines a step apart."""
        if not is_distributed():
            return self._newest()
        checkpoint = [self._newest() if distributed.get_rank() == 0 else None]
        distributed.broadcast_object_list(checkpoint, 0)
        return checkpoint[0]

    def _newest(self) -> Optional[TrainerCheckpoint]:
        for leftover in Path(self._serialization_dir).glob(PARTIAL_FILES):
            leftover.unlink(missing_ok=True)
        moments = sorted(self._find_all_checkpoints(), reverse=True)
        for moment in moments:
            paths = (self._model_state_path(*moment), self._training_state_path(*moment))
            try:
                states = [torch.load(p, map_location="cpu", weights_only=True) for p in paths]
            except (OSError, EOFError, RuntimeError, pickle.UnpicklingError) as error:
                logger.warning("Passing over the damaged checkpoint %s: %s", paths[0], error)
            else:
                return TrainerCheckpoint(*states)
        if moments:
            raise InputError(
                f"{self._serialization_dir}: every checkpoint is damaged. Restore one, or remove "
                "the model_state files to start again."
            )
        return None
