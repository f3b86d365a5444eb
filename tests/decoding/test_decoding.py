import math
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from qanet_plugin.modules.basics import masked
from qanet_plugin.modules.spans import best_span, sentinel_log_odds
from qanet_reader.decoding.answers import SpanCandidates, candidates_of, decide
from qanet_reader.decoding.spans import ranked_spans
from qanet_reader.protocols import WindowScores
from qanet_reader.text.windows import UNLABELLED, Text, Window
from tests.support import example


@given(
    st.integers(1, 12),
    st.integers(0, 5),
    st.integers(1, 15),
    st.integers(1, 90),
    st.integers(0, 99),
)
def test_the_decoder_equals_brute_force(length, padding, max_length, k, seed):
    torch.manual_seed(seed)
    mask = torch.arange(1 + length + padding) <= length
    start, end = (masked(torch.randn(1, len(mask)), mask).log_softmax(1) for _ in range(2))
    p, q = start[0].exp().tolist(), end[0].exp().tolist()
    products = {
        (i, j): p[i] * q[j]
        for i in range(1, length + 1)
        for j in range(i, min(length + 1, i + max_length))
    }
    ranked = sorted(products, key=products.get, reverse=True)[:k]

    offsets = np.arange(2 * length).reshape(length, 2)
    words = (scores[0, 1 : 1 + length].numpy() for scores in (start, end))
    found = {
        (i + 1, j + 1): math.exp(s)
        for i, j, s in islice(ranked_spans(*words, offsets, max_length), k)
    }
    assert tuple(best_span(start, end, max_length)[0].tolist()) == ranked[0]
    assert list(found) == ranked
    given_an_answer = [products[span] / (1 - p[0]) / (1 - q[0]) for span in ranked]
    assert list(found.values()) == pytest.approx(given_an_answer, rel=1e-3)
    odds = math.log(p[0] * q[0] / products[ranked[0]]) / 2
    assert sentinel_log_odds(start, end, max_length).item() == pytest.approx(odds, abs=1e-4)


def test_a_span_that_two_windows_share_is_listed_once_with_its_better_score():
    ids = np.arange(2)
    text = Text(ids, np.array([[0, 1], [2, 5]]), ids)
    window = Window(
        replace(example("Q?", "a cat"), top_k=5), 0, 0, text, text, UNLABELLED, UNLABELLED
    )
    pointers = (np.log([1, 0.5, 0.5]), np.log([1, 0.1, 0.9]))
    scored = [WindowScores(window, pointer, pointer, -50) for pointer in pointers]
    spans = candidates_of(scored, ["a", "cat"], 1).log_scores
    assert list(spans) == [(0, 2, 5), (0, 0, 1)]
    assert np.exp(list(spans.values())) == pytest.approx([0.81, 0.25])


def test_a_declined_question_still_lists_its_candidates():
    prediction = decide(example("Q?", "a cat"), SpanCandidates(0.8, {(0, 2, 5): -2}), threshold=0.5)
    assert (prediction.answer, prediction.start, prediction.end) == ("", None, None)
    assert prediction.candidates[0].answer == "cat"
