"""The Python API."""

import os
from typing import Any

from qanet_plugin.archives.locating import DEFAULT_MODEL
from qanet_plugin.errors import InputError
from qanet_plugin.predictors.span_reader import SpanReaderPredictor
from qanet_plugin.storage.locations import expand, local_path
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
        cuda_device: int = -1,
        overrides: dict[str, Any] | None = None,
        onnx: str | os.PathLike | None = None,
    ) -> "Reader":
        """Open a `model.tar.gz`, a run's folder, a shipped model or a Hugging Face reader.

        `overrides` changes its config: `{"model.threshold": 0.3}`.
        """
        reader = cls(SpanReaderPredictor.load(path, cuda_device, overrides, onnx))
        graph = onnx and os.fspath(local_path(onnx).absolute())
        reader.remember(expand(path), cuda_device=cuda_device, overrides=overrides, onnx=graph)
        return reader
