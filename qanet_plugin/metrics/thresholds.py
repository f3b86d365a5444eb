"""Chooses the no-answer threshold. A question is declined if its probability is above it."""

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from qanet_plugin.errors import InputError
from qanet_plugin.metrics.answer_scores import Outcome

logger = logging.getLogger(__name__)

_MARGIN = 0.01  # Between a threshold and a question's probability, against rounding noise.


class Curve(NamedTuple):
    """One entry for each way of splitting the questions, from the lowest threshold up.

    The last is for a threshold of 1, which also switches `min_score` off.
    """

    lows: np.ndarray  # Any threshold from here, and below the next entry's, gives this split.
    thresholds: np.ndarray  # Midway between the two.
    f1: np.ndarray  # 0 to 100, over all questions
    precision: np.ndarray  # 0 to 100: the mean F1 of the answers given; 0 if there are none

    def f1_at(self, threshold: float) -> float:
        return float(self.f1[self.lows.searchsorted(threshold, side="right") - 1])


def threshold_curve(outcomes: Sequence[Outcome]) -> Curve:
    ordered = sorted(outcomes, key=lambda outcome: outcome.no_answer_probability or 0)
    probabilities = np.array([outcome.no_answer_probability for outcome in ordered])
    lows = np.unique([0, *probabilities, 1])
    answered = probabilities.searchsorted(lows, side="right")

    def over_the_answered(scores: list[float]) -> np.ndarray:
        return np.cumsum([0, *scores])[answered]

    gain = over_the_answered([o.f1_if_answered - o.f1_if_declined for o in ordered])
    total = sum(o.f1_if_declined for o in ordered) + gain
    total[-1] = sum(o.f1_if_forced for o in ordered)
    # The official F1 takes an answer such as "the" for no answer. Precision must not.
    right = over_the_answered([o.f1_if_answered * o.has_answer for o in ordered])
    middles = np.append((lows[:-1] + lows[1:]) / 2, 1)
    return Curve(lows, middles, 100 * total / len(ordered), 100 * right / answered.clip(1))


def best_threshold(outcomes: Sequence[Outcome]) -> tuple[float, float]:
    """The best F1 and its threshold; of equally good thresholds, the one nearest to a half."""
    curve = threshold_curve(outcomes)
    best = _best_near(curve.f1, curve.thresholds, 0.5)
    return float(curve.f1[best]), float(curve.thresholds[best])


def fit_threshold(
    outcomes: Sequence[Outcome], earlier: float, rescale: Callable[[float], float] = float
) -> tuple[float, float]:
    """Like `best_threshold`, but no further from a half or from `earlier` than the data supports.

    `rescale` says what has become of a probability, if a calibration has changed since `earlier`.
    """
    curve, rarer = threshold_curve(outcomes), rarer_kind(outcomes)
    if not rarer:
        logger.warning(
            "The threshold stays %.3g: fitting one needs questions with and without an answer.",
            earlier,
        )
        return curve.f1_at(rescale(earlier)), rescale(earlier)
    edge = 0.5 / (1 + rarer / 12)  # 0.3 for 8 questions of the rarer kind, and 0.05 for 100.
    lowest, highest = rescale(min(earlier, edge)), rescale(max(earlier, 1 - edge))
    answerable = [o.no_answer_probability or 0 for o in outcomes if o.has_answer]
    if np.quantile(answerable, 0.1) > rescale(earlier):  # It declines nearly all: no loss.
        highest = 1.0
    earlier, lows, highs = rescale(earlier), curve.lows[:-1], curve.lows[1:]
    margins = np.minimum(_MARGIN, (highs - lows) / 2)
    nearest = np.clip(earlier, lows + margins, highs - margins).clip(lowest, highest)
    f1 = np.where((lows <= nearest) & (nearest < highs), curve.f1[:-1], -1)
    # The earlier threshold is a candidate as it stands, even if it is 1.
    f1, nearest = np.append(f1, curve.f1_at(earlier)), np.append(nearest, earlier)
    best = _best_near(f1, nearest, earlier)
    return float(f1[best]), float(nearest[best])


def rarer_kind(outcomes: Sequence[Outcome]) -> int:
    """How many questions have an answer, or how many have none, whichever is fewer."""
    answerable = sum(outcome.has_answer for outcome in outcomes)
    return min(answerable, len(outcomes) - answerable)


def threshold_for_precision(outcomes: Sequence[Outcome], precision: float, earlier: float) -> float:
    """The threshold that answers most questions while the answers' mean F1 reaches `precision`.

    Questions of one kind cannot show that it is safe to go above the `earlier` one.
    """
    curve, highest = threshold_curve(outcomes), 1.0 if rarer_kind(outcomes) else earlier
    reached = curve.precision[:-1][curve.lows[:-1] <= highest]
    if not (enough := np.flatnonzero(reached >= precision - 1e-9)).size:
        raise InputError(
            f"No threshold gives a precision of {precision:g}; the highest on this data is "
            f"{reached.max():.1f}."
        )
    return min(float(curve.thresholds[enough[-1]]), highest)


def _best_near(f1: np.ndarray, thresholds: np.ndarray, wanted: float) -> int:
    return int(np.where(f1 >= f1.max() - 1e-9, abs(thresholds - wanted), np.inf).argmin())
