import json
import shutil

import pytest
import torch
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

from qanet_plugin import InputError, Reader, hub
from qanet_plugin.data.pieces import pieces_of
from tests.support import DEV, FIXTURES, TRAIN, URANUS, example, probabilities, read_lines, train

PAIRS = [("Who came?", "Ann came, and left by noon."), ("When was it found?", URANUS * 9)]


def test_it_gives_the_transformers_own_best_span(extractive):
    question, context = "Who is it?", "a b c 1 2 3 x y z"  # A piece for each word.
    inputs = AutoTokenizer.from_pretrained(extractive)(question, context, return_tensors="pt")
    with torch.no_grad():
        output = AutoModelForQuestionAnswering.from_pretrained(extractive)(**inputs)
    start, end = output.start_logits[0], output.end_logits[0]
    spans = (start[-10:-1, None] + end[-10:-1]).masked_fill(torch.ones(9, 9).triu() == 0, -99)
    first, last = divmod(int(spans.argmax()), 9)
    found = Reader.load(extractive).answer(question, context, always_answer=True)
    assert (found.start, found.end) == (2 * first, 2 * last + 1)
    expected = ((start[0] + end[0] - spans.max()) / 2).sigmoid()
    assert found.no_answer_probability == pytest.approx(float(expected), abs=1e-5)


@pytest.mark.parametrize("question", ["Who?", "Who came " * 60])
def test_a_window_with_too_many_pieces_is_read_whole_in_parts(extractive, question):
    batch = Reader.load(extractive).predictor.reader.batch([example(question, "qzx " * 150)])
    parts = pieces_of(batch, AutoTokenizer.from_pretrained(extractive), 96)
    assert max(len(part.tokens) for part in parts) == 96
    assert {token for part in parts for token in part.tokens[:, 0]} == {-1, *range(1, 151)}


def test_batch_mates_change_nothing_and_int8_little(extractive):
    reader = Reader.load(extractive)
    alone = probabilities([reader.answer(*pair) for pair in PAIRS])
    assert probabilities(reader.answer_batch(PAIRS)) == pytest.approx(alone, abs=1e-5)
    quantized = Reader.load(extractive, overrides={"model.int8": True}).answer_batch(PAIRS)
    assert probabilities(quantized) == pytest.approx(alone, abs=5e-3)
    assert probabilities(quantized) != alone


def test_the_commands_take_it_and_a_tuned_archive_needs_no_other_file(
    extractive, allennlp, tmp_path
):
    folder, lines = shutil.copytree(extractive, tmp_path / "reader"), tmp_path / "answers.jsonl"
    allennlp("evaluate", folder, DEV, "--predictions-output-file", lines)
    allennlp("squad-report", DEV, lines, "--output-file", tmp_path / "report.html")
    allennlp("predict", folder, FIXTURES / "questions.jsonl", "--output-file", lines)
    assert [bool(line["candidates"]) for line in read_lines(lines)] == [True, True]
    asked = ("Who?", FIXTURES / "uranus.txt", "--always-answer")
    assert "uranus.txt:" in allennlp("answer", *asked, "--model", folder)
    with pytest.raises(SystemExit, match="one of the inputs"):
        allennlp("squad-tune", folder, DEV, "--output-file", folder / "config.json")
    tuned = json.loads(allennlp("squad-tune", folder, DEV, "--output-file", tmp_path / "t.tar.gz"))
    expected = Reader.load(folder).answer_batch(PAIRS)
    shutil.rmtree(folder)
    reader = Reader.load(tmp_path / "t.tar.gz")
    assert reader.predictor.model.threshold == tuned["threshold"]
    assert probabilities(reader.answer_batch(PAIRS)) == probabilities(expected)


def test_it_is_fine_tuned_from_a_config(extractive, tmp_path, allennlp):
    settings = {"trainer__num_epochs": 4, "trainer__optimizer__lr": 0.01}
    archive = train(
        "finetune_pretrained",
        tmp_path,
        model__model_name=extractive,
        validation_data_path=str(TRAIN),
        trainer__validation_metric="-loss",
        **settings,
    )
    losses = []
    for model in (extractive, archive):
        allennlp("evaluate", model, TRAIN, "--output-file", tmp_path / "metrics")
        losses.append(json.loads((tmp_path / "metrics").read_text())["loss"])
    assert losses[1] < losses[0] - 0.3


@pytest.mark.parametrize(
    "name",
    [
        "model.tar.gz",
        "mine/model.tar.gz",
        "mine/m.tgz",
        "out/small",
        "./a/b",
        "a/b/c",
        "/a/b",
        "here/run",
        "qanet-smal",
    ],
)
def test_a_mistyped_path_is_no_download(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(hub, "config_for", None)
    (tmp_path / "here").mkdir()
    with pytest.raises(InputError, match="no such file"):
        Reader.load(name)


def test_a_name_is_known_for_one():
    for name in ("deepset/tinyroberta-squad2", "someone/bert-large-squad-v1.1"):
        assert hub.reader_named(name) == name


def test_a_model_that_was_not_trained_to_read_is_refused(transformer):
    with pytest.raises(InputError, match="not an extractive reader"):
        Reader.load(transformer)
