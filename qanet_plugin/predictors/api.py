"""The Python API."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from overrides import overrides

from qanet_plugin.data.tokens import tokenize_cleaned
from qanet_plugin.errors import InputError
from qanet_plugin.locations import SHIPPED_MODEL
from qanet_plugin.predictors.span_reader import SpanReaderPredictor
from qanet_reader.api import BaseReader
from qanet_reader.decoding.answers import Prediction
from qanet_reader.text.examples import Example
from qanet_reader.text.tokens import Placed


class Reader(BaseReader):
    """Answers questions with a trained model. Several threads may share one."""

    _error = InputError

    def __init__(self, predictor: SpanReaderPredictor) -> None:
        self._predictor = predictor

    @property
    def predictor(self) -> SpanReaderPredictor:
        """The AllenNLP predictor behind it, for Interpret."""
        return self._predictor

    @classmethod
    def load(
        cls,
        path: str | os.PathLike = SHIPPED_MODEL,
        *,
        cuda_device: int = -1,
        overrides: dict[str, Any] | None = None,
        onnx: str | os.PathLike | None = None,
    ) -> "Reader":
        """Open a `model.tar.gz`, a run's folder, a shipped model or a Hugging Face reader.

        `overrides` changes its config: `{"model.threshold": 0.3}`.
        """
        return cls(SpanReaderPredictor.load(path, cuda_device, overrides, onnx))

    @overrides
    def _answer_all(
        self, examples: Sequence[Example], batch_size: int, progress: bool
    ) -> list[Prediction]:
        return self._predictor.answer_all(examples, batch_size, progress)

    @overrides
    def _threshold(self, always_answer: bool | None) -> float:
        return self._predictor.model.threshold_for(always_answer)

    @overrides
    def _tokenize(self, text: str) -> Iterator[Placed]:
        return tokenize_cleaned(text)
