import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qanet_plugin import InputError
from qanet_plugin.metrics.answer_scores import exact_and_f1, outcome, outcome_of
from qanet_plugin.metrics.squad_v2 import SquadV2Metric, summarize
from qanet_plugin.metrics.thresholds import best_threshold, fit_threshold, threshold_for_precision
from qanet_plugin.metrics.uncertainty import bootstrap, calibration
from qanet_reader.decoding.answers import SpanCandidates, decide
from qanet_reader.pipeline import Decision
from tests.support import example


@pytest.mark.parametrize(
    ("prediction", "gold", "expected"),
    [
        ("The  Cat!", ["a cat"], (1, 1)),
        ("black cat", ["dog", "big black cat food"], (0, 2 / 3)),
        ("cat cat", ["cat"], (0, 2 / 3)),
        ("", [], (1, 1)),
        ("cat", [], (0, 0)),
        ("", ["cat"], (0, 0)),
        ("", ["cat", "."], (0, 0)),
        ("the", [], (1, 1)),
    ],
)
def test_one_question_scores_as_in_the_official_script(prediction, gold, expected):
    assert exact_and_f1(prediction, gold) == pytest.approx(expected)


def test_the_metric_counts_questions_and_aggregates_only_on_reset():
    metric = SquadV2Metric()
    metric("cat", ["cat"], "cat", 0.1)
    metric("", ["big dog"], "dog", 0.6)
    metric("", [], "bird", 0.8)
    metric("fish", [], "fish", 0.2)
    assert metric.get_metric() == {}
    assert metric.get_metric(reset=True) == pytest.approx(
        {
            **dict.fromkeys(["em", "f1", "avna", "has_answer_em", "has_answer_f1"], 50),
            **{"no_answer_accuracy": 50, "questions": 4, "best_f1": 75, "best_threshold": 0.15},
        }
    )
    assert metric.get_metric(reset=True) == {}


CASES = st.tuples(
    st.sampled_from([[], ["a b"], ["c"], ["b"]]), st.sampled_from([0, 0.1, 0.5, 0.9, 1])
)


@given(st.lists(CASES, min_size=1, max_size=12))
def test_the_best_threshold_equals_brute_force_with_ties(cases):
    def f1_at(threshold):
        return 100 * np.mean(
            [exact_and_f1("" if p > threshold else "b", gold)[1] for gold, p in cases]
        )

    best, threshold = best_threshold([outcome("b", gold, "b", p) for gold, p in cases])
    assert best == pytest.approx(max(map(f1_at, np.linspace(0, 1, 21))))
    assert best == pytest.approx(f1_at(threshold))


QUESTIONS = st.tuples(
    st.sampled_from([None, "cat", "a cat sat", "sat"]),
    st.sampled_from([0, 0.004, 0.1, 0.5, 0.51, 0.9, 0.999, 1]),
    st.sampled_from([0.01, 0.9]),
)


@given(
    st.lists(QUESTIONS, min_size=1, max_size=30),
    st.sampled_from([0, 0.3, 0.55, 1]),
    st.sampled_from([0, 0.03]),
)
def test_a_fitted_score_is_the_one_that_the_stored_threshold_gets(questions, earlier, min_score):
    def outcomes(threshold):
        for gold, probability, score in questions:
            asked = example("Who?", "Then a cat sat.", gold)
            found = SpanCandidates(probability, {(0, 7, 10): np.log(score)})
            prediction = decide(asked, found, threshold, min_score)
            yield outcome_of(prediction, asked, Decision(threshold, False, 30, min_score))

    before = [*outcomes(earlier)]
    for f1, threshold in (fit_threshold(before, earlier), best_threshold(before)):
        assert summarize([*outcomes(threshold)])["f1"] == pytest.approx(f1)
        assert f1 >= summarize(before)["f1"] - 1e-9


def scored(answerable, unanswerable):
    kinds = ((["x"], answerable), ([], unanswerable))
    return [outcome("x", gold, "x", p) for gold, probabilities in kinds for p in probabilities]


@pytest.mark.parametrize(
    ("answerable", "unanswerable", "expected"),
    [
        ([0.1, 0.7, 0.99], [], 0.55),
        ([], [0.1, 0.7, 0.99], 0.55),
        ([0.1, 0.2], [0.9, 0.95], 0.55),
        ([0.1] * 9 + [0.6], [0.9] * 10, 0.61),
        ([0.1] * 10, [0.4] + [0.9] * 9, 0.39),
        ([0.1] * 20 + [0.6, 0.9, 0.95, 0.97], [0.999] * 12, 0.61),
        ([0.001] * 24, [0.01, 0.02] + [0.9] * 10, 0.55),
        ([0.1] * 200 + [0.9] * 40, [0.999] * 120, 0.91),
    ],
)
def test_a_threshold_moves_only_as_far_as_the_data_asks_and_supports(
    answerable, unanswerable, expected
):
    assert fit_threshold(scored(answerable, unanswerable), 0.55)[1] == pytest.approx(expected)


def test_questions_of_one_kind_raise_no_precision_threshold():
    assert threshold_for_precision(scored([0.1, 0.7, 0.99], []), 80, 0.55) <= 0.55


def test_a_precision_threshold_answers_as_much_as_it_can():
    golds = [["x"], [], ["x"], ["x"], [], []]
    outcomes = [outcome("x", gold, "x", (index + 1) / 10) for index, gold in enumerate(golds)]
    assert threshold_for_precision(outcomes, 75, 0.5) == pytest.approx(0.45)
    assert threshold_for_precision(outcomes, 100, 0.5) == pytest.approx(0.15)
    with pytest.raises(InputError, match=r"the highest on this data is 66\.7"):
        threshold_for_precision(outcomes[1:], 90, 0.5)


def test_the_bootstrap_matches_the_normal_interval():
    half_width = 100 * 1.96 * (0.25 / 1000) ** 0.5
    assert bootstrap([0, 1] * 500) == pytest.approx((50, 50 - half_width, 50 + half_width), abs=0.3)


def test_calibration_error_weights_each_bin_by_its_questions():
    cases = [([], 1.0), (["x"], 0.9), ([], 0.95), (["x"], 0.05)]
    bins, error = calibration([outcome("", gold, "", p) for gold, p in cases])
    assert [item.questions for item in bins] == [1, 3]
    assert error == pytest.approx(0.25 * 0.05 + 0.75 * (0.95 - 2 / 3))
