from allennlp.data import Vocabulary

from qanet_plugin.data.instance_batches import batch_of_instances
from qanet_plugin.data.reader import SquadV2Reader
from tests.support import CPU, flat, write_lines

ANSWERABLE = [
    flat("a", "Who came in 1900?", "Al came in 1900.", "Al"),
    flat("b", "Who left in 1950?", "Bo left in 1950.", "Bo"),
]
UNANSWERABLE = flat("c", "Who ate?", "Bo left in 1950.")


def offsets(tmp_path, records, **settings):
    reader = SquadV2Reader(one_sided_offset=2, **settings)
    windows = reader.read_all(write_lines(tmp_path / "data.jsonl", records)).windows
    return {window.example.id: window.no_answer_offset for window in windows}


def test_only_real_questions_of_passages_without_an_unanswerable_one_are_offset(tmp_path):
    found = offsets(tmp_path, [*ANSWERABLE, UNANSWERABLE], training=True, twin_rate=1)
    assert found == {"a": -2, "b": 0, "c": 0, "a-twin": 0, "b-twin": 0}


def test_data_without_any_unanswerable_question_is_not_offset(tmp_path):
    assert offsets(tmp_path, ANSWERABLE, training=True) == {"a": 0, "b": 0}


def test_instances_carry_the_offset_to_the_loss(tmp_path):
    path = write_lines(tmp_path / "data.jsonl", [*ANSWERABLE, UNANSWERABLE])
    instances = list(SquadV2Reader(one_sided_offset=2, training=True).read(path))
    labels = batch_of_instances(instances, Vocabulary(), CPU).labels(CPU)
    assert labels.no_answer_offset.tolist() == [-2, 0, 0]


def test_evaluation_is_not_offset(tmp_path):
    assert offsets(tmp_path, [*ANSWERABLE, UNANSWERABLE]) == {"a": 0, "b": 0, "c": 0}
