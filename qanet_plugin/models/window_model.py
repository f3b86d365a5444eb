"""What all our readers share: windows in, and a loss or the pipeline's answers out."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from typing import Any, Optional

import numpy as np
import torch
from allennlp.data import Vocabulary
from allennlp.models import Model
from overrides import overrides

from qanet_plugin.data.batches import QuestionBatch
from qanet_plugin.data.instance_batches import batch_of_fields
from qanet_plugin.errors import InputError, plugin_errors
from qanet_plugin.metrics.answer_scores import outcome_of
from qanet_plugin.metrics.squad_v2 import SquadV2Metric
from qanet_plugin.modules.distillation import scores_loss
from qanet_plugin.modules.reading import Reading
from qanet_plugin.tensors import Labels, WindowTensors
from qanet_reader.decoding.predictions import Prediction
from qanet_reader.pipeline import Decision, Pipeline
from qanet_reader.protocols import WindowReader, WindowScores
from qanet_reader.text.examples import Example
from qanet_reader.text.windows import Window

PRECISIONS = {"fp32": None, "bf16": torch.bfloat16, "fp16": torch.float16}
UNCALIBRATED = (1.0, 0.0)

Read = Callable[[QuestionBatch, Optional[Labels]], Reading]
Cut = Callable[[Sequence[Example]], QuestionBatch]


class WindowModel(Model):
    """A subclass says how to `read` windows. docs/components.md describes the settings."""

    default_predictor = "span_reader"
    tuned_threshold: torch.Tensor
    tuned_calibration: torch.Tensor
    # Whether training fits the calibration too, as it must where one came with the first weights.
    refits_calibration = False

    def __init__(
        self,
        vocab: Vocabulary,
        *,
        max_answer_length: int = 30,
        threshold: Optional[float] = None,
        calibration: Optional[tuple[float, float]] = None,
        always_answer: bool = False,
        min_score: float = 0.0,
        windows_per_pass: Optional[int] = None,
        precision: str = "fp32",
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab, **kwargs)
        if precision not in PRECISIONS:
            raise InputError(f'model: precision is one of {list(PRECISIONS)}, not "{precision}".')
        if windows_per_pass is not None and windows_per_pass < 1:
            raise InputError("model: windows_per_pass must be at least 1.")
        if calibration and calibration[0] <= 0:
            raise InputError(f"model: calibration's slope must be above 0, not {calibration[0]}.")
        with plugin_errors():
            self._decision = Decision(threshold or 0, always_answer, max_answer_length, min_score)
        self.max_answer_length = max_answer_length
        self.precision = precision
        # Loading the weights restores the buffers, so an override needs a place of its own.
        self.register_buffer("tuned_threshold", torch.tensor(0.5, dtype=torch.float64))
        self.register_buffer("tuned_calibration", torch.tensor(UNCALIBRATED, dtype=torch.float64))
        self._threshold, self._calibration = threshold, calibration
        self.first_decision = (0.5, self.calibration)  # The threshold that training starts from.
        self._windows_per_pass = windows_per_pass
        self.metric = SquadV2Metric()
        self.register_load_state_dict_pre_hook(_migrate)
        self.register_load_state_dict_post_hook(_refuse_nan)

    @property
    def device(self) -> torch.device:
        return self.tuned_threshold.device

    @property
    def windows_per_pass(self) -> int:
        return self._windows_per_pass or (128 if self.device.type == "cuda" else 32)

    @property
    def threshold(self) -> float:
        return self.tuned_threshold.item() if self._threshold is None else self._threshold

    @property
    def decision(self) -> Decision:
        return replace(self._decision, threshold=self.threshold)

    @property
    def calibration(self) -> tuple[float, float]:
        """The slope and the intercept for the log-odds of "no answer"."""
        slope, intercept = self._calibration or self.tuned_calibration.tolist()
        return slope, intercept

    @calibration.setter
    def calibration(self, fixed: tuple[float, float]) -> None:
        self._calibration = fixed

    @property
    def is_calibration_fixed(self) -> bool:
        return self._calibration is not None

    def read(self, batch: QuestionBatch, labels: Optional[Labels]) -> Reading:
        raise NotImplementedError

    def attention(self, batch: QuestionBatch) -> torch.Tensor:
        """Each passage token's weights on the question's tokens, (batch, passage, question)."""
        raise NotImplementedError

    def calibrated(self, reading: Reading) -> Reading:
        slope, intercept = self._calibration or self.tuned_calibration.float()
        return reading._replace(no_answer=slope * reading.no_answer + intercept)

    def autocast(self) -> AbstractContextManager[object]:
        dtype = PRECISIONS[self.precision]
        # With "fp32", the trainer's own `use_amp` still applies.
        enabled = dtype is not None or torch.is_autocast_enabled(self.device.type)
        return torch.autocast(self.device.type, dtype, enabled)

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


class TorchReader:
    """A model as the pipeline's reader. `with_loss`, it sums the labelled windows' loss too."""

    def __init__(
        self, model: WindowModel, read: Optional[Read] = None, *, with_loss: bool = False
    ) -> None:
        self._model, self._read, self._with_loss = model, read or model.read, with_loss
        self.loss = torch.zeros((), device=model.device)

    def score(self, batch: Any) -> list[WindowScores]:
        model, scored = self._model, []
        model.check_fields(batch)
        for part in batch.parts(model.windows_per_pass):
            with (
                model.autocast(),
                torch.set_grad_enabled(self._with_loss and torch.is_grad_enabled()),
            ):
                reading = self._read(part, part.labels(model.device) if self._with_loss else None)
            if self._with_loss:
                self.loss = self.loss + reading.loss
            # One tensor, so that a GPU is waited for once.
            columns = [model.calibrated(reading).no_answer.unsqueeze(1), reading.start, reading.end]
            rows = torch.cat(columns, dim=1).detach().float().cpu().numpy()
            for window, row in zip(part.windows, rows, strict=True):
                start, end = row[1:].reshape(2, -1)
                scored.append(WindowScores(window, start, end, float(row[0])))
        return scored

    @torch.no_grad()
    def attention(self, batch: Any, window: Window) -> np.ndarray:
        row = next(row for row, other in enumerate(batch.windows) if other is window)
        with self._model.autocast():
            return self._model.attention(batch.select([row]))[0].float().cpu().numpy()


def _migrate(model: WindowModel, state: dict[str, torch.Tensor], prefix: str, *_: object) -> None:
    """Before format 3, a calibration was only ever in the config."""
    state.setdefault(f"{prefix}tuned_calibration", torch.tensor(UNCALIBRATED))


def _refuse_nan(model: torch.nn.Module, _: object) -> None:
    for name, weight in (*model.named_parameters(), *model.named_buffers()):
        # A sum is far quicker than a test of each number, and loses no NaN.
        if weight.is_floating_point() and weight.sum().isnan() and weight.isnan().any():
            raise InputError(f"The weight {name} holds NaN, so this model cannot answer.")
