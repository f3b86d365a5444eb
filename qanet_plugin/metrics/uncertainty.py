"""Bootstrap intervals and calibration."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from qanet_plugin.errors import InputError
from qanet_plugin.metrics.answer_scores import Outcome


class Interval(NamedTuple):
    value: float
    low: float
    high: float


def bootstrap(values: Sequence[float], resamples: int = 2000) -> Interval:
    """100 times the mean, with its 95% interval. For a paired interval, pass the differences."""
    distinct, counts = np.unique(values, return_counts=True)
    # Resampling the questions is drawing how often each distinct score comes up.
    drawn = np.random.default_rng(0).multinomial(len(values), counts / len(values), resamples)
    low, high = np.percentile(100 * (drawn @ distinct) / len(values), [2.5, 97.5])
    return Interval(100 * float(np.mean(values)), float(low), float(high))


class Bin(NamedTuple):
    questions: int
    stated: float  # The mean no-answer probability.
    observed: float  # The share that is unanswerable.


def calibration(outcomes: Sequence[Outcome]) -> tuple[list[Bin], float]:
    """The filled ones of ten equal-width bins, and the expected calibration error."""
    outcomes = [outcome for outcome in outcomes if not outcome.is_error]
    stated = np.array([outcome.no_answer_probability for outcome in outcomes], dtype=float)
    observed = np.array([not outcome.has_answer for outcome in outcomes])
    index = np.minimum(stated * 10, 9).astype(int)
    members = [index == number for number in np.unique(index)]
    bins = [Bin(int(m.sum()), stated[m].mean(), observed[m].mean()) for m in members]
    return bins, sum(b.questions * abs(b.stated - b.observed) for b in bins) / max(1, len(outcomes))


def fit_calibration(outcomes: Sequence[Outcome]) -> tuple[float, float]:
    """Platt scaling: the slope and intercept that make the log-odds of "no answer" fit best."""
    stated = np.array([outcome.no_answer_probability for outcome in outcomes], dtype=float)
    observed = [not outcome.has_answer for outcome in outcomes]
    (slope,), intercept = fit_logistic(logit(stated.clip(1e-9, 1 - 1e-9))[:, None], observed)
    if slope <= 0:
        raise InputError("Calibration failed: on this data the model is no better than chance.")
    return slope, intercept


def fit_logistic(features: ArrayLike, is_unanswerable: Sequence[bool]) -> tuple[list[float], float]:
    """The weights of the features, and the intercept."""
    if len(set(is_unanswerable)) < 2:
        raise InputError("Calibration needs both answerable and unanswerable questions.")
    fitted = LogisticRegression().fit(features, is_unanswerable)
    return fitted.coef_[0].tolist(), fitted.intercept_.item()
