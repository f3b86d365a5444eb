"""What all our readers share: windows in, a loss or answers and metrics out."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, Optional

import numpy as np
import torch
from allennlp.data import Vocabulary
from allennlp.models import Model
from overrides import overrides

from qanet_plugin.data.batches import QuestionBatch
from qanet_plugin.data.instance_batches import batch_of_fields
from qanet_plugin.data.tensors import Labels, WindowTensors
from qanet_plugin.errors import InputError
from qanet_plugin.metrics.squad_v2 import SquadV2Metric
from qanet_plugin.modules.distillation import scores_loss
from qanet_plugin.modules.reading import Reading
from qanet_reader.decoding.answers import (
    Attention,
    Findings,
    Prediction,
    WindowScores,
    decide,
    findings_of,
)
from qanet_reader.text.words import SENTINEL

PRECISIONS = {"fp32": None, "bf16": torch.bfloat16, "fp16": torch.float16}

Read = Callable[[QuestionBatch, Optional[Labels]], Reading]


def _refuse_nan(model: torch.nn.Module, _: object) -> None:
    for name, weight in (*model.named_parameters(), *model.named_buffers()):
        # A sum is far quicker than a test of each number, and loses no NaN.
        if weight.is_floating_point() and weight.sum().isnan() and weight.isnan().any():
            raise InputError(f"The weight {name} holds NaN, so this model cannot answer.")


class WindowModel(Model):
    """A subclass says how to `read` windows. docs/components.md describes the settings."""

    default_predictor = "span_reader"
    tuned_threshold: torch.Tensor

    def __init__(
        self,
        vocab: Vocabulary,
        *,
        max_answer_length: int = 30,
        threshold: Optional[float] = None,
        calibration: tuple[float, float] = (1.0, 0.0),
        always_answer: bool = False,
        windows_per_pass: Optional[int] = None,
        precision: str = "fp32",
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab, **kwargs)
        if precision not in PRECISIONS:
            raise InputError(f'model: precision is one of {list(PRECISIONS)}, not "{precision}".')
        if max_answer_length < 1 or (windows_per_pass is not None and windows_per_pass < 1):
            raise InputError("model: max_answer_length and windows_per_pass must be at least 1.")
        if threshold is not None and not 0 <= threshold <= 1:
            raise InputError(f"model: threshold is a probability from 0 to 1, not {threshold}.")
        if calibration[0] <= 0:
            raise InputError(f"model: calibration's slope must be above 0, not {calibration[0]}.")
        self.calibration = calibration  # The slope and intercept for the log-odds of "no answer".
        self.max_answer_length = max_answer_length
        self.precision = precision
        # Loading the weights restores the buffer, so an override needs a place of its own.
        self.register_buffer("tuned_threshold", torch.tensor(0.5, dtype=torch.float64))
        self._threshold = threshold
        self._always_answer = always_answer
        self._windows_per_pass = windows_per_pass
        self._metric = SquadV2Metric()
        self.register_load_state_dict_post_hook(_refuse_nan)

    @property
    def device(self) -> torch.device:
        return self.tuned_threshold.device

    @property
    def windows_per_pass(self) -> int:
        return self._windows_per_pass or (128 if self.device.type == "cuda" else 32)

    @windows_per_pass.setter
    def windows_per_pass(self, count: int) -> None:
        self._windows_per_pass = count

    @property
    def threshold(self) -> float:
        return self.tuned_threshold.item() if self._threshold is None else self._threshold

    def threshold_for(self, always_answer: Optional[bool]) -> float:
        always = self._always_answer if always_answer is None else always_answer
        return 1.0 if always else self.threshold

    def read(self, batch: QuestionBatch, labels: Optional[Labels]) -> Reading:
        raise NotImplementedError

    def attention(self, batch: QuestionBatch) -> torch.Tensor:
        """Each passage token's weights on the question's tokens, (batch, passage, question)."""
        raise NotImplementedError

    def calibrated(self, reading: Reading) -> Reading:
        slope, intercept = self.calibration
        return reading._replace(no_answer=slope * reading.no_answer + intercept)

    @cached_property
    def _fields_read(self) -> set[str]:
        return {name for part in self.modules() for name in getattr(part, "reads_fields", ())}

    def autocast(self) -> AbstractContextManager[object]:
        dtype = PRECISIONS[self.precision]
        # With "fp32", the trainer's own `use_amp` still applies.
        enabled = dtype is not None or torch.is_autocast_enabled(self.device.type)
        return torch.autocast(self.device.type, dtype, enabled)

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
        self._check_fields(batch)
        labelled = batch.loss_divisor()
        if self.training:
            labels = batch.labels(self.device)
            with self.autocast():
                reading = self.read(batch, labels)
            taught = scores_loss(reading, labels, batch.lesson) if batch.lesson else 0
            return {"loss": (reading.loss + taught) / labelled}

        has_labels = all(example.answers is not None for example in batch.examples)
        predictions, loss = self.answer(batch, with_loss=has_labels)
        output: dict[str, Any] = {
            "id": [example.id for example in batch.examples],
            "prediction": predictions,
            "best_span_str": [prediction.answer for prediction in predictions],
        }
        if has_labels:
            output["loss"] = loss / labelled
            for example, found in zip(batch.examples, predictions, strict=True):
                self._metric(
                    found.answer,
                    example.gold_texts,
                    found.best_candidate,
                    found.no_answer_probability,
                )
        return output

    def predict(self, batch: QuestionBatch, read: Optional[Read] = None) -> list[Prediction]:
        """One prediction for each question. It changes no state, so threads may share a model."""
        with torch.no_grad():
            self._check_fields(batch)
            return self.answer(batch, with_loss=False, read=read)[0]

    @overrides
    def get_metrics(self, reset: bool = False) -> dict[str, float]:
        return self._metric.get_metric(reset)

    def answer(
        self, batch: QuestionBatch, *, with_loss: bool, read: Optional[Read] = None
    ) -> tuple[list[Prediction], torch.Tensor]:
        """The predictions, and the loss summed over the labelled windows."""
        findings, loss = self.findings(batch, with_loss=with_loss, read=read)
        thresholds, predictions = cache(self.threshold_for), []  # A GPU is waited for once.
        for example, found in zip(batch.examples, findings, strict=True):
            prediction = decide(example, found, thresholds(example.always_answer))
            if example.attention:
                prediction = replace(prediction, attention=self._attention(batch, found))
            predictions.append(prediction)
        return predictions, loss

    def findings(
        self, batch: QuestionBatch, *, with_loss: bool = False, read: Optional[Read] = None
    ) -> tuple[list[Findings], torch.Tensor]:
        scored: dict[int, list[WindowScores]] = {id(example): [] for example in batch.examples}
        loss = torch.zeros((), device=self.device)
        for part in batch.parts(self.windows_per_pass):
            with self.autocast():
                reading = (read or self.read)(part, part.labels(self.device) if with_loss else None)
            loss = loss + reading.loss
            # One tensor, so that a GPU is waited for once.
            joined = torch.stack([reading.start, reading.end], dim=1).flatten(1)
            joined = torch.cat([self.calibrated(reading).no_answer.unsqueeze(1), joined], dim=1)
            if np.isnan(rows := joined.detach().cpu().numpy()).any():
                raise InputError(
                    "The model's scores are NaN: its weights are damaged, or overflow in "
                    f"{self.precision}."
                )
            for window, row in zip(part.windows, rows, strict=True):
                start, end = row[1:].reshape(2, -1)
                scored[id(window.example)].append(WindowScores(window, start, end, float(row[0])))
        words, longest = batch.corpus.words, self.max_answer_length
        return [findings_of(scored[id(own)], words, longest) for own in batch.examples], loss

    def _attention(self, batch: QuestionBatch, found: Findings) -> Attention:
        if (window := found.window) is None:
            return Attention([], [], [], [])
        row = next(row for row, other in enumerate(batch.windows) if other is window)
        passage, question = map(batch.corpus.tokens, (window.passage, window.question))
        with self.autocast():
            weights = self.attention(batch.select([row]))[0, : 1 + len(passage), : len(question)]
        return Attention(
            [SENTINEL, *map(str, passage)],
            [(0, 0), *map(tuple, window.passage.offsets.tolist())],
            [*map(str, question)],
            weights.tolist(),
        )

    def _check_fields(self, batch: QuestionBatch) -> None:
        if batch.examples and (missing := sorted(self._fields_read - batch.fields.keys())):
            raise InputError(
                f'The model reads the field "{missing[0]}", which the dataset reader lacks. '
                "Add it in the reader's text_to_instance."
            )
