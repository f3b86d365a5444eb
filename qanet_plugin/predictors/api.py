"""The Python API."""

import os
from typing import Any

from qanet_plugin.archives.locating import DEFAULT_MODEL
from qanet_plugin.errors import InputError
from qanet_plugin.predictors.span_reader import SpanReaderPredictor
from qanet_plugin.storage.locations import expand
from qanet_reader.api import BaseReader
from qanet_reader.pipeline import Pipeline


class Reader(BaseReader):
    """Answers questions with a trained model. Several threads may share one."""

    error_type = InputError

    def __init__(self, predictor: SpanReaderPredictor) -> None:
        self._predictor = predictor

    @property
    def predictor(self) -> SpanReaderPredictor:
        """The AllenNLP predictor behind it, for Interpret."""
        return self._predictor

    @property
    def pipeline(self) -> Pipeline:
        return self._predictor.pipeline

    @classmethod
    def load(
        cls,
        path: str | os.PathLike = DEFAULT_MODEL,
        *,
        cuda_device: int | None = None,
        overrides: dict[str, Any] | None = None,
    ) -> "Reader":
        """Open a `model.tar.gz`, a run's folder, a shipped model or a Hugging Face reader.

        It takes the first GPU, if there is one; a `cuda_device` of -1 is the CPU. `overrides`
        changes its config: `{"model.threshold": 0.3}`.
        """
        reader = cls(SpanReaderPredictor.load(path, cuda_device, overrides))
        reader.remember(expand(path), cuda_device=cuda_device, overrides=overrides)
        return reader
