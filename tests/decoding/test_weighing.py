import math
import random

import numpy as np
import pytest

from qanet_reader.decoding.answers import candidates_of, decide
from qanet_reader.protocols import WindowScores
from qanet_reader.text.examples import Example
from qanet_reader.text.windows import UNLABELLED, Text, Window


def answer(question, *read, top_k=1):
    """Each of `read` is a text, its probability of no answer, and that of its first word."""
    example = Example("q", question, tuple(text for text, _, _ in read), top_k=top_k)
    words, scored = [], []

    def tokens(text):
        own = text.split()
        ends = np.cumsum([len(word) + 1 for word in own]) - 1
        ids = np.arange(len(words), len(words) + len(own))
        words.extend(own)
        return Text(ids, np.stack([ends - [*map(len, own)], ends], 1), ids)

    asked = tokens(question)
    for index, (text, none, first) in enumerate(read):
        window = Window(example, index, 0, asked, tokens(text), UNLABELLED, UNLABELLED)
        others = len(window.passage.ids) - 1
        pointer = np.log([1, first**0.5, *[(1 - first**0.5) / others] * others])
        scored.append(WindowScores(window, pointer, pointer, math.log(none / (1 - none))))
    return decide(example, candidates_of(scored, words, 30), threshold=0.5)


def test_a_lone_windows_score_is_the_readers_own():
    found = answer("Who rang ?", ("Ada rang", 0.2, 0.5))
    assert (found.answer, found.score) == ("Ada", pytest.approx(0.8 * 0.5))


def test_a_sure_window_beats_a_doubtful_one_with_a_sharper_span():
    found = answer("Who rang ?", ("Ada rang", 0.2, 0.9), ("Bea rang", 0.01, 0.5), top_k=5)
    scores = {candidate.answer: candidate.score for candidate in found.candidates}
    answerable = (4 * 0.8 + 99 * 0.99) / 103  # By their odds, 4 and 99.
    assert (found.answer, found.score) == ("Bea", pytest.approx(answerable * 0.5))
    assert scores["Ada"] == pytest.approx(answerable * 0.9 * 4 / 99)


def test_one_lucky_window_among_many_doubtful_ones_gives_no_answer():
    found = answer("Who rang ?", *(("Ada rang", none, 0.9) for none in (0.45, *[0.6] * 9)))
    assert (found.answer, found.no_answer_probability) == ("", pytest.approx(0.5746, abs=1e-4))


@pytest.mark.parametrize("spelt", ["belfry", "BELFRIES", "b\xe9lfry", "belfry-top"])
def test_the_window_with_the_questions_rare_word_wins(spelt):
    common = [("Ada cleaned the hall", 0.1, 0.9)] * 5
    found = answer("Who cleaned the belfry ?", *common, (f"Bea swept the {spelt}", 0.2, 0.9))
    assert (found.answer, found.context_index) == ("Bea", 5)
    assert 0.1 < found.no_answer_probability < 0.2


def test_a_question_of_common_words_leaves_it_to_the_reader():
    found = answer("Who was it ?", ("Ada it was", 0.3, 0.9), ("Bea rang", 0.2, 0.9))
    assert (found.answer, found.score) == ("Bea", pytest.approx((7 * 0.7 + 12 * 0.8) / 19 * 0.9))


@pytest.mark.parametrize("place", [0, 500, 1000])
def test_windows_that_hold_nothing_do_not_outvote_the_one_with_the_answer(place):
    read = [("Nobody rang it", 0.9999, 0.99)] * 1000
    read.insert(place, ("Ada tolled bells", 0.3, 0.5))
    found = answer("Who rang bells ?", *read)
    assert (found.answer, found.no_answer_probability) == ("Ada", pytest.approx(0.3, abs=0.01))
    assert found.score == pytest.approx(0.7 * 0.5, abs=0.01)


def test_scores_fall_stay_under_the_chance_of_an_answer_and_ignore_the_windows_order():
    chooser, words = (
        random.Random(0),
        ["red", "green", "blue", "old", "new", "bell", "door", "cup"],
    )
    read = [
        (" ".join(chooser.sample(words, 4)), chooser.uniform(0.01, 0.99), chooser.uniform(0.3, 0.9))
        for _ in range(12)
    ]
    one, other = (answer("Which old red cup ?", *own, top_k=20) for own in (read, read[::-1]))
    scores = [candidate.score for candidate in one.candidates]
    assert len(scores) == 20
    assert scores == sorted(scores, reverse=True)
    assert 0 < scores[0] <= 1 - one.no_answer_probability
    assert scores == pytest.approx([candidate.score for candidate in other.candidates])
