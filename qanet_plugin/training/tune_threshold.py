"""Fits a model's decision to the validation data, after each epoch."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from allennlp.common.util import dump_metrics
from allennlp.training import GradientDescentTrainer, TrainerCallback
from overrides import overrides
from scipy.special import expit, logit

from qanet_plugin.errors import InputError
from qanet_plugin.metrics.thresholds import fit_threshold, rarer_kind
from qanet_plugin.metrics.uncertainty import fit_calibration
from qanet_plugin.models.window_model import WindowModel

_FEWEST_TO_CALIBRATE = 5  # Questions of each kind.


@TrainerCallback.register("tune_threshold")
class TuneThreshold(TrainerCallback):
    """Stores each epoch's threshold in the model, before its weights are saved.

    The epoch's `best_f1`, `best_em`, `best_avna` and `best_threshold` are the stored model's.
    """

    @overrides
    def on_epoch(
        self,
        trainer: GradientDescentTrainer,
        metrics: dict[str, Any],
        epoch: int,
        is_primary: bool = True,
        **kwargs: Any,
    ) -> None:
        model = trainer.model
        if not isinstance(model, WindowModel) or "validation_best_threshold" not in metrics:
            return
        if _recalibrate(model):  # It changes the spans' scores too, so the data is read again.
            with torch.no_grad():
                trainer._validation_loss(epoch)
            model.get_metrics(reset=True)
        # From the first decision, so that a threshold cannot creep away epoch by epoch.
        threshold, calibration = model.first_decision
        rescale = partial(_rescaled, before=calibration, after=model.calibration)
        f1, threshold = fit_threshold(model.metric.latest, threshold, rescale)
        model.tuned_threshold.fill_(threshold)

        pairs = [(o.has_answer, *o.is_answered_and_exact(threshold)) for o in model.metric.latest]
        fitted = {
            "best_f1": f1,
            "best_em": 100 * fmean(exact for _, _, exact in pairs),
            "best_avna": 100 * fmean(has_answer == answered for has_answer, answered, _ in pairs),
            "best_threshold": threshold,
        }
        metrics |= {f"validation_{name}": value for name, value in fitted.items()}
        if metrics["best_epoch"] == epoch:
            metrics |= {f"best_validation_{name}": value for name, value in fitted.items()}
            trainer._metric_tracker.best_epoch_metrics |= fitted
        if is_primary:
            dump_metrics(str(Path(self.serialization_dir, f"metrics_epoch_{epoch}.json")), metrics)


def _recalibrate(model: WindowModel) -> bool:
    """Whether it has changed the model's calibration."""
    is_enough = rarer_kind(model.metric.latest) >= _FEWEST_TO_CALIBRATE
    if is_enough and model.refits_calibration and not model.is_calibration_fixed:
        with suppress(InputError):  # The model is no better than chance yet.
            slope, intercept = fit_calibration(model.metric.latest)
            shift = torch.tensor([0, intercept]).to(model.tuned_calibration)
            model.tuned_calibration.mul_(slope).add_(shift)
            return True
    return False


def _rescaled(probability: float, before: tuple[float, float], after: tuple[float, float]) -> float:
    if before == after:
        return probability
    return float(expit(after[0] * (logit(probability) - before[1]) / before[0] + after[1]))
