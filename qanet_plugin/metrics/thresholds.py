"""Chooses the no-answer threshold. A question is declined if its probability is above it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qanet_plugin.errors import InputError
from qanet_plugin.metrics.answer_scores import Outcome


class Curve(NamedTuple):
    """One entry for each way of splitting the questions, from the lowest threshold up."""

    thresholds: np.ndarray
    f1: np.ndarray  # 0 to 100, over all questions
    precision: np.ndarray  # 0 to 100: the mean F1 of the answers given; 0 if there are none


def threshold_curve(outcomes: Sequence[Outcome]) -> Curve:
    ordered = sorted(outcomes, key=lambda outcome: outcome.no_answer_probability or 0)
    probabilities = np.array([outcome.no_answer_probability for outcome in ordered])
    # Thresholds lie midway between neighbours, so rounding noise does not flip a decision.
    edges = np.concatenate([[0], probabilities, [1]])
    thresholds = np.unique([*((edges[1:-1] + edges[:-2]) / 2)[edges[1:-1] > edges[:-2]], 1.0])
    answered = probabilities.searchsorted(thresholds, side="right")

    def over_the_answered(scores: list[float]) -> np.ndarray:
        return np.cumsum([0, *scores])[answered]

    gain = over_the_answered([o.f1_if_answered - o.f1_if_declined for o in ordered])
    f1 = 100 * (sum(o.f1_if_declined for o in ordered) + gain) / len(ordered)
    # The official F1 takes an answer such as "the" for no answer. Precision must not.
    right = over_the_answered([o.f1_if_answered * o.has_answer for o in ordered])
    return Curve(thresholds, f1, 100 * right / answered.clip(1))


def best_threshold(outcomes: Sequence[Outcome]) -> tuple[float, float]:
    """The best F1 and its threshold; of equally good thresholds, the one that answers most."""
    curve = threshold_curve(outcomes)
    best = np.flatnonzero(curve.f1 >= curve.f1.max() - 1e-9)[-1]
    return float(curve.f1[best]), float(curve.thresholds[best])


def threshold_for_precision(outcomes: Sequence[Outcome], precision: float) -> float:
    """The threshold that answers most questions while the answers' mean F1 reaches `precision`."""
    curve = threshold_curve(outcomes)
    enough = np.flatnonzero(curve.precision >= precision - 1e-9)
    if not enough.size:
        raise InputError(
            f"No threshold gives a precision of {precision:g}; the highest on this data is "
            f"{curve.precision.max():.1f}."
        )
    return float(curve.thresholds[enough[-1]])
