import logging
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qanet_plugin import InputError, Reader
from qanet_plugin.data.formats.squad import read_examples
from qanet_reader.text import requests
from tests.support import TINY_ARCHIVE, TRAIN, URANUS

EXAMPLES = read_examples(TRAIN)
PAIRS = [(example.question, example.contexts[0]) for example in EXAMPLES]
WHEN = "When was Uranus discovered?"
SMALL_WINDOWS = {
    "validation_dataset_reader.window_size": 10,
    "validation_dataset_reader.window_overlap": 4,
    "model.max_answer_length": 3,
    "model.windows_per_pass": 2,
}


@pytest.fixture(scope="module")
def windowed():
    return Reader.load(TINY_ARCHIVE, overrides=SMALL_WINDOWS)


def test_it_answers_declines_and_can_be_made_to_answer(reader):
    found = reader.answer(WHEN, URANUS)
    assert (found.answer, found.start, found.end, found.best_span_str) == ("1781", 38, 42, "1781")
    assert found.no_answer_probability < 0.5 < found.score <= 1
    assert reader.answer("Who discovered Neptune?", URANUS).answer == ""
    assert reader.answer("Who discovered Neptune?", URANUS, always_answer=True).answer


ODD_PIECES = [
    " ",
    "\n\n",
    "\r\n",
    "\xa0",
    "\x00",
    "\x1b",
    "😀",
    "e\u0301",
    "İ",
    "ẞ",
    "\ud83d",
    "1781",
    "a",
    *("\ufb03", "\xad", "-\n", "\x1b[1m", ".It", "(", ")", '"', "--x", "\x08"),
]


@given(st.lists(st.sampled_from(ODD_PIECES) | st.text(max_size=5), max_size=40).map("".join))
def test_offsets_slice_back_to_the_answer_in_any_text(windowed, context):
    found = windowed.answer(WHEN, context, top_k=5, always_answer=True)
    for candidate in found.candidates:
        assert (
            context[candidate.start : candidate.end] == candidate.answer == candidate.answer.strip()
        )
    assert found.answer == found.best_candidate


@pytest.mark.parametrize(
    "context",
    ["天王星は1781年にハーシェルが発見した。" * 20, "x" * 50_000, "a b c I o " * 60],
    ids=["japanese", "one token", "short words"],
)
def test_unusual_passages_give_a_part_of_themselves(windowed, context):
    assert 0 < len(windowed.answer(WHEN, context, always_answer=True).answer) < len(context) / 10


@pytest.mark.parametrize("context", ["", " \n", []])
def test_an_empty_context_has_no_answer(reader, context):
    found = reader.answer(WHEN, context, always_answer=True)
    assert (found.answer, found.start, found.no_answer_probability, found.candidates) == (
        "",
        None,
        1,
        (),
    )


@pytest.mark.parametrize("top_k", [1, 7, 60, 87, 10_000])
def test_top_k_gives_k_different_spans_across_windows(windowed, top_k):
    candidates = windowed.answer(WHEN, " ".join(["moon"] * 30), top_k=top_k).candidates
    assert (
        len({(c.start, c.end) for c in candidates}) == len(candidates) == min(top_k, 30 + 29 + 28)
    )
    assert [c.score for c in candidates] == sorted((c.score for c in candidates), reverse=True)


def test_each_candidate_says_which_document_it_came_from(reader):
    documents = ["", "Bees fan nectar.", URANUS]
    found = reader.answer(WHEN, documents, top_k=2000)
    assert (found.answer, found.context_index) == ("1781", 2)
    assert {c.context_index for c in found.candidates} == {1, 2}
    assert all(documents[c.context_index][c.start : c.end] == c.answer for c in found.candidates)


def test_a_long_document_is_read_a_few_windows_at_a_time(windowed):
    sizes, network = [], windowed._predictor._model.network
    with network.register_forward_pre_hook(
        lambda _, inputs: sizes.append(len(inputs[0].questions))
    ):
        windowed.answer(WHEN, " ".join(map(str, range(100))))
    assert sizes == [2] * 8


@pytest.mark.parametrize("top_k", [3, 10_000])
def test_distinct_candidates_do_not_overlap_across_windows(windowed, top_k):
    text = " ".join(f"w{number}" for number in range(60))
    found = windowed.answer(WHEN, [text, text], top_k=top_k, distinct=True).candidates
    covered = [(c.context_index, at) for c in found for at in range(c.start, c.end)]
    assert len(covered) == len(set(covered))
    assert len(found) >= min(top_k, 30)
    assert found[0] == windowed.answer(WHEN, [text, text]).candidates[0]


@pytest.mark.parametrize("top_k", [10_001, 2**63])
def test_top_k_past_the_limit_is_refused(reader, top_k):
    with pytest.raises(InputError, match="at most 10,000"):
        reader.answer(WHEN, URANUS, top_k=top_k)


def test_text_past_the_limit_is_refused(reader):
    with pytest.raises(InputError, match="the limit is 20,000,000"):
        reader.answer(WHEN, ["word " * (requests.MAX_CHARACTERS // 10)] * 2)


def test_a_bad_pair_is_named_before_anything_is_answered(reader):
    with pytest.raises(InputError, match='pair 1: "question" is empty'):
        reader.answer_batch([(WHEN, URANUS), (" ", URANUS)])


def test_it_is_quiet_unless_asked_for_progress(capfd, caplog):
    with caplog.at_level(logging.WARNING):
        reader = Reader.load(TINY_ARCHIVE)
        answers = [found.answer for found in reader.answer_batch(PAIRS, batch_size=7)]
    assert answers == [(example.gold_texts or [""])[0] for example in EXAMPLES]
    assert (*capfd.readouterr(), caplog.text) == ("", "", "")
    reader.answer_batch(PAIRS, progress=True)
    assert "30/30" in capfd.readouterr().err


def test_threads_can_share_a_reader(reader):
    pairs = [
        (f"{question} {index}", context) for index, (question, context) in enumerate(PAIRS * 4)
    ]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda pair: reader.answer(*pair), pairs))
    assert together == [reader.answer(*pair) for pair in pairs]
