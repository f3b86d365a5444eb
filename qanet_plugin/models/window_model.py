"""What all our readers share: windows in, and a loss or the pipeline's answers out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Optional

import torch
from allennlp.data import Vocabulary
from overrides import overrides

from qanet_plugin.data.batches import QuestionBatch
from qanet_plugin.data.instance_batches import batch_of_fields
from qanet_plugin.errors import InputError, plugin_errors
from qanet_plugin.metrics.answer_scores import outcome_of
from qanet_plugin.metrics.squad_v2 import SquadV2Metric
from qanet_plugin.models.deciding import DecidingModel
from qanet_plugin.models.torch_reader import TorchReader
from qanet_plugin.modules.distillation import scores_loss
from qanet_plugin.modules.reading import Reading
from qanet_plugin.tensors import Labels, WindowTensors
from qanet_reader.decoding.predictions import Prediction
from qanet_reader.pipeline import Pipeline
from qanet_reader.protocols import WindowReader
from qanet_reader.text.examples import Example

Cut = Callable[[Sequence[Example]], QuestionBatch]


class WindowModel(DecidingModel):
    """A subclass says how to `read` windows: outside training, `windows_per_pass` at a time."""

    default_predictor = "span_reader"

    def __init__(
        self, vocab: Vocabulary, *, windows_per_pass: Optional[int] = None, **kwargs: Any
    ) -> None:
        super().__init__(vocab, **kwargs)
        if windows_per_pass is not None and windows_per_pass < 1:
            raise InputError("model: windows_per_pass must be at least 1.")
        self._windows_per_pass = windows_per_pass
        self.metric = SquadV2Metric()
        self.register_load_state_dict_post_hook(_refuse_nan)

    @property
    def windows_per_pass(self) -> int:
        return self._windows_per_pass or (128 if self.device.type == "cuda" else 32)

    def read(self, batch: QuestionBatch, labels: Optional[Labels]) -> Reading:
        raise NotImplementedError

    def attention(self, batch: QuestionBatch) -> torch.Tensor:
        """Each passage token's weights on the question's tokens, (batch, passage, question)."""
        raise NotImplementedError

    def pipeline(self, cut: Cut, reader: Optional[WindowReader] = None) -> Pipeline:
        """The way from a question to its answer, with this model's networks or another `reader`."""
        return Pipeline(cut, reader or TorchReader(self), self.decision)

    def predict(
        self, batch: QuestionBatch, reader: Optional[WindowReader] = None
    ) -> list[Prediction]:
        """One prediction for each question. It changes no state, so threads may share a model."""
        with plugin_errors():
            return self.pipeline(lambda _: batch, reader).answer(
                batch.examples, len(batch.examples) or 1
            )

    @overrides(check_signature=False)
    def forward(
        self,
        batch: Optional[QuestionBatch] = None,
        inputs: Optional[WindowTensors] = None,
        labels: Optional[Labels] = None,
        **fields: Any,
    ) -> dict[str, Any]:
        """Takes a batch of our loader, or the fields of the `squad_v2` reader's instances."""
        if isinstance(batch, QuestionBatch):
            batch = replace(batch, given_inputs=inputs, given_labels=labels)
        else:  # A reader's own field may have one of our loader's names.
            named = {"batch": batch, "inputs": inputs, "labels": labels}
            fields |= {name: field for name, field in named.items() if field is not None}
            batch = batch_of_fields(fields, self.vocab, self.device)
        if unread := sorted(batch.fields.keys() - self._fields_read):
            raise InputError(
                f'The dataset reader gives the field "{unread[0]}", and no part of the model reads '
                "it. Name it in the reads_fields of a feature or a verifier, or leave it out."
            )
        if self.training:
            self.check_fields(batch)
            return {"loss": self.training_loss(batch) / batch.loss_divisor()}

        has_labels = all(example.answers is not None for example in batch.examples)
        predictions = self.predict(batch, reader := TorchReader(self, with_loss=has_labels))
        output: dict[str, Any] = {
            "id": [example.id for example in batch.examples],
            "prediction": predictions,
            "best_span_str": [prediction.answer for prediction in predictions],
        }
        if has_labels:
            output["loss"] = self.evaluation_loss(batch, predictions, reader.loss)
            for example, prediction in zip(batch.examples, predictions, strict=True):
                self.metric.add(outcome_of(prediction, example, self._decision))
        return output

    def training_loss(self, batch: QuestionBatch) -> torch.Tensor:
        """Summed over the labelled windows."""
        labels, teacher = batch.labels(self.device), batch.teacher_scores
        with self.autocast():
            reading = self.read(batch, labels)
        return reading.loss + (scores_loss(reading, labels, teacher) if teacher else 0)

    def evaluation_loss(
        self, batch: QuestionBatch, predictions: list[Prediction], reader_loss: torch.Tensor
    ) -> torch.Tensor:
        """The mean loss outside training. `reader_loss` is summed over the labelled windows."""
        return reader_loss / batch.loss_divisor()

    @overrides
    def get_metrics(self, reset: bool = False) -> dict[str, float]:
        return self.metric.get_metric(reset)

    @cached_property
    def _fields_read(self) -> set[str]:
        return {name for part in self.modules() for name in getattr(part, "reads_fields", ())}

    def check_fields(self, batch: QuestionBatch) -> None:
        if batch.examples and (missing := sorted(self._fields_read - batch.fields.keys())):
            raise InputError(
                f'The model reads the field "{missing[0]}", which the dataset reader lacks. '
                "Add it in the reader's text_to_instance."
            )


def _refuse_nan(model: torch.nn.Module, _: object) -> None:
    for name, weight in (*model.named_parameters(), *model.named_buffers()):
        # A sum is far quicker than a test of each number, and loses no NaN.
        if weight.is_floating_point() and weight.sum().isnan() and weight.isnan().any():
            raise InputError(f"The weight {name} holds NaN, so this model cannot answer.")
