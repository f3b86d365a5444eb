"""The type in which a model multiplies."""

import os
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Optional

import torch
from allennlp.common import Params
from allennlp.data import Vocabulary
from allennlp.models import Model
from overrides import overrides

from qanet_plugin.archives.contents import stored_config
from qanet_plugin.archives.loading import PRECISION_IS_GIVEN
from qanet_plugin.errors import InputError

PRECISIONS = {"fp32": None, "bf16": torch.bfloat16, "fp16": torch.float16}


class StoredModel(Model):
    """On a CPU, it is loaded without the precision that it was trained in, which would round."""

    @classmethod
    @overrides(check_signature=False)
    def _load(
        cls,
        config: Params,
        serialization_dir: str | os.PathLike,
        weights_file: str | os.PathLike | None = None,
        cuda_device: int = -1,
    ) -> Model:
        stored = (stored_config(Path(serialization_dir)) or {}).get("model", {}).get("precision")
        asked = config.params["model"].get("precision")
        model: Any = super()._load(config, serialization_dir, weights_file, cuda_device)
        if cuda_device < 0 and asked == stored and PRECISION_IS_GIVEN not in config:
            model.precision = None
        return model


class PrecisionModel(StoredModel):
    """Without a `precision` it has its `default_precision`, which is for a device to choose."""

    def __init__(
        self, vocab: Vocabulary, *, precision: Optional[str] = None, **kwargs: Any
    ) -> None:
        super().__init__(vocab, **kwargs)
        if precision not in (None, *PRECISIONS):
            raise InputError(f'model: precision is one of {list(PRECISIONS)}, not "{precision}".')
        self.precision, self.default_precision = precision, "fp32"

    @property
    def device(self) -> torch.device:
        return next(self.buffers()).device

    def autocast(self) -> AbstractContextManager[object]:
        dtype = PRECISIONS[self.precision or self.default_precision]
        # With "fp32", the trainer's own `use_amp` still applies.
        enabled = dtype is not None or torch.is_autocast_enabled(self.device.type)
        return torch.autocast(self.device.type, dtype, enabled)
