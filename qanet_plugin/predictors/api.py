"""The Python API."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from qanet_plugin.errors import InputError
from qanet_plugin.locations import SHIPPED_MODEL
from qanet_plugin.predictors.requests import parse_request
from qanet_plugin.predictors.span_reader import SpanReaderPredictor
from qanet_reader.decoding.answers import Prediction
from qanet_reader.text.examples import Example

Context = str | Sequence[str]


class Reader:
    """Answers questions with a trained model. Several threads may share one."""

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
        """Open a `model.tar.gz`, a run's folder or a shipped model by its name.

        `overrides` changes its config: `{"model.threshold": 0.3}`.
        """
        return cls(SpanReaderPredictor.load(path, cuda_device, overrides, onnx))

    def answer(
        self,
        question: str,
        context: Context,
        *,
        top_k: int = 1,
        always_answer: bool | None = None,
        distinct: bool = False,
        attention: bool = False,
    ) -> Prediction:
        """Ask one question of a document, or of a list of documents."""
        options = {
            "top_k": top_k,
            "always_answer": always_answer,
            "distinct": distinct,
            "attention": attention,
        }
        return self._predictor.answer([_example(question, context, options)])[0]

    def answer_batch(
        self,
        pairs: Iterable[tuple[str, Context]],
        *,
        top_k: int = 1,
        always_answer: bool | None = None,
        distinct: bool = False,
        attention: bool = False,
        batch_size: int = 256,
        progress: bool = False,
    ) -> list[Prediction]:
        """Answer (question, context) pairs, in order. All are checked before any is answered."""
        options = {
            "top_k": top_k,
            "always_answer": always_answer,
            "distinct": distinct,
            "attention": attention,
        }
        examples = []
        for index, pair in enumerate(pairs):
            try:
                if not isinstance(pair, tuple | list) or len(pair) != 2:
                    raise InputError("expected (question, context).")
                examples.append(_example(pair[0], pair[1], options))
            except InputError as error:
                raise InputError(f"pair {index}: {error}") from None
        return self._predictor.answer_all(examples, batch_size, progress)


def _example(question: str, context: Context, options: dict[str, Any]) -> Example:
    text = (
        {"contexts": list(context)} if isinstance(context, list | tuple) else {"context": context}
    )
    return parse_request({"question": question, **text, **options})
