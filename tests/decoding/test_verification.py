import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qanet_plugin import SquadV2Reader
from qanet_reader.decoding.answers import decide
from qanet_reader.decoding.excerpts import as_window, excerpt_tokens
from qanet_reader.decoding.verification import Verification, VerifierSettings
from qanet_reader.protocols import PieceScores, WindowScores
from qanet_reader.text.examples import Example
from qanet_reader.text.windows import NO_ANSWER
from tests.support import example

TEXT = "Ada rang bells. Bea swept halls. Cy fed cats. Di lit lamps. Ed read books."


def pointing_at(window, token, no_answer=0.0):
    pointer = np.full(1 + len(window.passage.ids), -9.0)
    pointer[1 + token] = 0
    return WindowScores(window, pointer, pointer, no_answer)


def test_an_excerpt_is_the_best_sentence_and_then_the_one_before_it():
    batch = SquadV2Reader().batch([example("Who?", TEXT, "Di")])
    scores = pointing_at(batch.windows[0], 12)
    excerpt = as_window(scores.window, excerpt_tokens(scores, 8, 30))
    assert " ".join(batch.corpus.spelt(excerpt.passage)) == "Cy fed cats . Di lit lamps ."
    assert excerpt.label == (5, 5)
    missed = excerpt_tokens(pointing_at(scores.window, 0), 4, 30)
    assert as_window(scores.window, missed).label == NO_ANSWER


@given(
    st.lists(st.integers(1, 40), min_size=1, max_size=8), st.integers(1, 60), st.integers(0, 999)
)
def test_an_excerpt_holds_the_best_token_and_keeps_near_its_budget(lengths, budget, place):
    text = " ".join("Word " * length + "." for length in lengths)
    (window,) = SquadV2Reader().batch([example("Who?", text)]).windows
    best = place % len(window.passage.ids)
    tokens = excerpt_tokens(pointing_at(window, best), budget, 30).tolist()
    assert best in tokens
    assert tokens == sorted(set(tokens))
    assert len(tokens) <= 1.5 * budget


class Scripted:
    """Points at the last word. A text that has "bells" is relevant, and has no answer."""

    def __init__(self, cutter):
        self.bells = cutter.tokenizer.encode("bells", add_special_tokens=False).ids[0]

    def score(self, inputs):
        results = []
        for pieces in inputs:
            logits, is_relevant = np.zeros((len(pieces.ids), 2)), self.bells in pieces.ids[4:]
            logits[-2], logits[0] = 9, 12 if is_relevant else 6
            results.append(PieceScores(logits, 8.0 if is_relevant else -8.0))
        return results


@pytest.fixture
def verify(runtime):
    cutter = runtime.pipeline.verification.cutter
    settings = VerifierSettings(72, 0.25, {"verifier": 1}, {"relevance": 1})

    def run(*contexts):
        batch = runtime.pipeline.cut([asked := Example(0, "Who?", contexts)])
        scored = [pointing_at(window, 0) for window in batch.windows]
        verification = Verification(Scripted(cutter), cutter, settings, (1, 0))
        return decide(asked, verification.span_candidates([scored], batch.corpus.words, 1)[0], 0.5)

    return run


def test_the_verifier_may_move_the_span(verify):
    prediction = verify("Ada fed cats")
    assert prediction.answer == "cats"
    assert prediction.no_answer_probability == pytest.approx(1 / (1 + math.exp(3)))


def test_more_text_does_not_turn_a_refusal_into_an_answer(verify):
    alone, among = verify("Ada rang bells"), verify(*["Ada fed cats"] * 12, "Ada rang bells")
    assert alone.answer == among.answer == ""
    assert among.no_answer_probability == pytest.approx(alone.no_answer_probability, abs=1e-4)
    assert among.excerpts[0].context_index == 12
