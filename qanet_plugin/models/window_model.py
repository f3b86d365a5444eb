"""What all our readers share: windows in, a loss or answers and metrics out."""

from collections.abc import Callable
from typing import Any, Optional

import torch
from allennlp.data import Vocabulary
from allennlp.models import Model
from overrides import overrides

from qanet_plugin.data.batches import Labels, QuestionBatch
from qanet_plugin.data.instances import QuestionMetadata, batch_of
from qanet_plugin.data.windows import UNLABELLED
from qanet_plugin.decoding.answers import NOTHING, Prediction, decide, merge, window_findings
from qanet_plugin.errors import InputError
from qanet_plugin.metrics.squad_v2 import SquadV2Metric
from qanet_plugin.modules.verifier import Reading

PRECISIONS = {"fp32": None, "bf16": torch.bfloat16, "fp16": torch.float16}

Read = Callable[[QuestionBatch, Optional[Labels]], Reading]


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
        windows_per_pass: int = 32,
        precision: str = "fp32",
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab, **kwargs)
        if precision not in PRECISIONS:
            raise InputError(f'model: precision is one of {list(PRECISIONS)}, not "{precision}".')
        if min(max_answer_length, windows_per_pass) < 1:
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

    @property
    def device(self) -> torch.device:
        return self.tuned_threshold.device

    @property
    def threshold(self) -> float:
        return self.tuned_threshold.item() if self._threshold is None else self._threshold

    def read(self, batch: QuestionBatch, labels: Optional[Labels]) -> Reading:
        raise NotImplementedError

    def autocast(self) -> torch.autocast:
        dtype = PRECISIONS[self.precision]
        # With "fp32", the trainer's own `use_amp` still applies.
        enabled = dtype is not None or torch.is_autocast_enabled(self.device.type)
        return torch.autocast(self.device.type, dtype, enabled)

    @overrides(check_signature=False)
    def forward(
        self,
        batch: Optional[QuestionBatch] = None,
        metadata: Optional[list[QuestionMetadata]] = None,
        **fields: Any,
    ) -> dict[str, Any]:
        """Takes a `batch` from our loader, or the `squad_v2` reader's instances from any other."""
        batch = batch or batch_of(metadata or [])
        labelled = max(1, sum(window.label != UNLABELLED for window in batch.windows))
        if self.training:
            with self.autocast():
                return {"loss": self.read(batch, batch.labels(self.device)).loss / labelled}

        has_labels = all(example.answers is not None for example in batch.examples)
        predictions, loss = self._answer(batch, self.read, has_labels)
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
            return self._answer(batch, read or self.read, with_loss=False)[0]

    @overrides
    def get_metrics(self, reset: bool = False) -> dict[str, float]:
        return self._metric.get_metric(reset)

    def _answer(
        self, batch: QuestionBatch, read: Read, with_loss: bool
    ) -> tuple[list[Prediction], torch.Tensor]:
        findings = {id(example): NOTHING for example in batch.examples}
        loss = torch.zeros((), device=self.device)
        for part in batch.parts(self._windows_per_pass):
            with self.autocast():
                reading = read(part, part.labels(self.device) if with_loss else None)
            loss = loss + reading.loss
            no_answer = self.calibration[0] * reading.no_answer + self.calibration[1]
            found = window_findings(
                part.windows, reading.start, reading.end, no_answer, self.max_answer_length
            )
            for window, new in zip(part.windows, found, strict=True):
                key = id(window.example)
                findings[key] = merge(findings[key], new, window.example.top_k)

        threshold, predictions = self.threshold, []
        for example in batch.examples:
            always = self._always_answer if example.always_answer is None else example.always_answer
            predictions.append(decide(example, findings[id(example)], 1.0 if always else threshold))
        return predictions, loss
