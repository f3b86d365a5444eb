"""Fits a model's decision to the validation data, after each epoch."""

from contextlib import suppress
from typing import Any

import torch
from allennlp.training import GradientDescentTrainer, TrainerCallback
from overrides import overrides
from scipy.special import expit, logit

from qanet_plugin.errors import InputError
from qanet_plugin.metrics.uncertainty import fit_calibration
from qanet_plugin.models.window_model import WindowModel


@TrainerCallback.register("tune_threshold")
class TuneThreshold(TrainerCallback):
    """Stores each epoch's best no-answer threshold in the model, before its weights are saved."""

    @overrides
    def on_epoch(
        self,
        trainer: GradientDescentTrainer,
        metrics: dict[str, Any],
        epoch: int,
        is_primary: bool = True,
        **kwargs: Any,
    ) -> None:
        model, threshold = trainer.model, metrics.get("validation_best_threshold")
        if not isinstance(model, WindowModel) or threshold is None:
            return
        if model.refits_calibration and not model.is_calibration_fixed:
            with suppress(InputError):  # Questions of one kind say nothing about a calibration.
                slope, intercept = fit_calibration(model.metric.latest)
                shift = torch.tensor([0, intercept]).to(model.tuned_calibration)
                model.tuned_calibration.mul_(slope).add_(shift)
                threshold = expit(slope * logit(threshold) + intercept)
        model.tuned_threshold.fill_(threshold)
