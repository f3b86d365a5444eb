from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qanet_plugin import InputError
from qanet_plugin.data.reader import SquadV2Reader
from qanet_reader.text.windows import NO_ANSWER, UNLABELLED, window_starts
from qanet_reader.text.words import SENTINEL
from tests.support import TRAIN, flat, write_lines

LONG = " ".join(f"w{number}" for number in range(100))


def labelled_text(window):
    first, last = window.label
    offsets = window.passage.offsets
    return window.example.contexts[0][offsets[first - 1, 0] : offsets[last - 1, 1]]


@pytest.fixture
def read(tmp_path):
    def read_records(*records, **settings):
        return SquadV2Reader(**settings).read_all(write_lines(tmp_path / "data.jsonl", records))

    return read_records


@pytest.mark.parametrize("training", [False, True])
def test_instances_have_the_fields_of_allennlp_models(training):
    instances = list(SquadV2Reader(training=training).read(TRAIN))
    assert len(instances) == 30
    for instance in instances:
        metadata, offsets = instance["metadata"], instance["metadata"]["token_offsets"]
        first, last = instance["span_start"].sequence_index, instance["span_end"].sequence_index
        assert instance["passage"][0].text == SENTINEL
        text = metadata["original_passage"][offsets[first][0] : offsets[last][1]]
        assert [text] == metadata["answer_texts"]


@pytest.mark.parametrize(
    ("setting", "question", "context"),
    [("max_passage_length", "Q?", LONG), ("max_question_length", LONG, "w90")],
    ids=["passage", "question"],
)
def test_a_limit_skips_and_counts_in_training_but_not_in_evaluation(
    read, caplog, setting, question, context
):
    records = flat("long", question, context, "w90"), flat("short", "Q?", "a b", "b")
    kept = read(*records, training=True, **{setting: 50})
    assert [window.example.id for window in kept.windows] == ["short"]
    assert f"skipped for {setting}: 1" in caplog.text
    assert [labelled_text(w) for w in read(*records, **{setting: 50}).windows] == ["w90", "b"]


@given(st.integers(0, 500), st.integers(1, 60), st.integers(0, 59))
def test_windows_cover_the_passage_with_the_overlap(length, size, overlap):
    overlap %= size
    starts = window_starts(length, size, overlap)
    assert {i for s in starts for i in range(s, min(length, s + size))} == set(range(length))
    assert all(0 < b - a <= size - overlap for a, b in pairwise(starts))


@pytest.mark.parametrize("first", range(0, 88, 7))
def test_a_window_that_cuts_the_answer_is_never_labelled_no_answer(read, first):
    answer = " ".join(f"w{number}" for number in range(first, first + 12))
    record = flat("q", "Q?", LONG, answer)
    windows = read(record, training=True, window_size=20, window_overlap=4).windows
    assert {labelled_text(w) for w in windows if w.label != NO_ANSWER} == {answer}
    negatives = [w for w in windows if w.label == NO_ANSWER]
    assert len(negatives) == 2
    assert all(w.first_token + 20 <= first or w.first_token >= first + 12 for w in negatives)


@pytest.mark.parametrize(("size", "lengths"), [(50, [100]), (49, [49, 49, 49])])
def test_a_context_of_up_to_two_windows_is_read_whole(read, size, lengths):
    windows = read(flat("q", "Q?", LONG), window_size=size, window_overlap=5).windows
    assert [len(window.passage.ids) for window in windows] == lengths


def test_an_answer_longer_than_a_window_is_skipped_in_training(read, caplog):
    records = flat("long", "Q?", LONG, LONG[:200]), flat("short", "Q?", "a b", "b")
    kept = read(*records, training=True, window_size=20, window_overlap=4)
    assert [e.id for e in kept.examples] == ["short"]
    assert "fits no window: 1" in caplog.text


@pytest.mark.parametrize(
    ("context", "text", "stated", "true"),
    [
        ("one\r\ntwo\r\ncat and a dog and a cat", "cat", 8, 10),
        ("cat and 😀😀 a cat", "cat", 15, 13),
        ("a cat", "cat", 999, 2),
        ("cat a cat", "cat", -3, 0),
        ("a black\r\ncat", " black\ncat ", 1, 2),
    ],
)
def test_a_wrong_offset_moves_to_the_nearest_occurrence(read, caplog, context, text, stated, true):
    (window,) = read(flat("q", "Q?", context, text, stated), training=True).windows
    assert window.passage.offsets[window.label[0] - 1, 0] == true
    assert "answer offsets repaired: 1" in caplog.text


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (flat("q17", "Q?", "a cat", "dog", 0), 'the answer "dog" is not in its context'),
        (flat("q17", "Q?", "a cat") | {"is_impossible": False}, "is_impossible is false"),
        (flat("q17", "Q?", "a cat", "cat") | {"is_impossible": True}, "is_impossible is true"),
    ],
)
def test_a_bad_label_stops_training_unless_skipped(read, caplog, bad, cause):
    good = flat("good", "Q?", "a cat", "cat")
    with pytest.raises(InputError, match=f'data.jsonl, question "q17": {cause}.*on_bad_answer'):
        read(bad, good, training=True)
    assert [e.id for e in read(bad, good, training=True, on_bad_answer="skip").examples] == ["good"]
    assert "skipped for a bad answer: 1" in caplog.text


def test_evaluation_keeps_an_answer_that_is_not_in_its_context(read):
    (window,) = read(flat("q", "Q?", "a cat", "dog", 0)).windows
    assert (window.label, window.example.gold_texts) == (UNLABELLED, ["dog"])


def test_an_answer_inside_tokens_trains_on_the_covering_ones(read):
    (window,) = read(
        flat("q", "Q?", "the unhappy catfish swam", "happy cat"), training=True
    ).windows
    assert (labelled_text(window), window.example.gold_texts) == ("unhappy catfish", ["happy cat"])


def test_unrelated_pairs_are_unanswerable_and_lack_the_answer():
    examples = SquadV2Reader(training=True, unrelated_rate=1).read_all(TRAIN).examples
    originals = {example.question: example for example in examples[:30]}
    assert 10 < len(examples[30:]) <= 20
    for made in examples[30:]:
        assert made.answers == ()
        assert originals[made.question].gold_texts[0] not in made.contexts[0]


def test_skipping_everything_is_an_error(read):
    with pytest.raises(InputError, match=r"no question is left.*max_passage_length: 1"):
        read(flat("q", "Q?", LONG, "w3"), training=True, max_passage_length=5)
