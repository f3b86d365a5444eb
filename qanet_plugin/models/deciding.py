"""When a model declines: its threshold and its calibration, as set or as stored."""

from dataclasses import replace
from typing import Any, Optional

import torch
from allennlp.data import Vocabulary

from qanet_plugin.errors import InputError, plugin_errors
from qanet_plugin.models.precision import PrecisionModel
from qanet_plugin.modules.reading import Reading
from qanet_reader.pipeline import Decision

UNCALIBRATED = (1.0, 0.0)


class DecidingModel(PrecisionModel):
    """Training fits two buffers, which the settings `threshold` and `calibration` override."""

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
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab, **kwargs)
        if calibration and calibration[0] <= 0:
            raise InputError(f"model: calibration's slope must be above 0, not {calibration[0]}.")
        with plugin_errors():
            self._decision = Decision(threshold or 0, always_answer, max_answer_length, min_score)
        self.max_answer_length = max_answer_length
        self.register_buffer("tuned_threshold", torch.tensor(0.5, dtype=torch.float64))
        self.register_buffer("tuned_calibration", torch.tensor(UNCALIBRATED, dtype=torch.float64))
        self._threshold, self._calibration = threshold, calibration
        self.first_decision = (0.5, self.calibration)  # The threshold that training starts from.
        self.register_load_state_dict_pre_hook(_migrate)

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

    def calibrated(self, reading: Reading) -> Reading:
        slope, intercept = self._calibration or self.tuned_calibration.float()
        return reading._replace(no_answer=slope * reading.no_answer + intercept)


def _migrate(model: DecidingModel, state: dict[str, torch.Tensor], prefix: str, *_: object) -> None:
    """Before format 3, a calibration was only ever in the config."""
    state.setdefault(f"{prefix}tuned_calibration", torch.tensor(UNCALIBRATED))
