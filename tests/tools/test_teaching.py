import json
import sqlite3
import tarfile

import numpy as np
import pytest
import torch
from allennlp.data.tokenizers import WhitespaceTokenizer
from transformers import (
    BertForQuestionAnswering,
    BertTokenizer,
    T5Config,
    T5ForConditionalGeneration,
)

from qanet_plugin import InputError, Reader, SquadV2Reader
from qanet_plugin.data.formats.squad import read_examples
from qanet_plugin.data.scores import ScoreFile
from qanet_plugin.data.teacher import Teacher
from qanet_plugin.modules.distillation import _unexplained, scores_loss
from qanet_plugin.tools import teaching
from qanet_plugin.tools.teaching import teach
from tests.support import (
    CPU,
    FIXTURES,
    TINY_ARCHIVE,
    TRAIN,
    URANUS,
    read_lines,
    toy_config,
    train,
    write_lines,
    write_transformer,
)

EXAMPLES = read_examples(TRAIN)


@pytest.fixture
def scores(tmp_path):
    return str(tmp_path / "scores.db")


def scores_for(batch, scores):
    (teacher := Teacher(scores, answerability_weight=0)).open(batch.windows)
    return teacher.scores_for(batch)


@torch.no_grad()
def test_a_model_has_nothing_to_learn_from_itself(scores, reader):
    teach(str(TINY_ARCHIVE), str(TRAIN), scores)
    batch = reader.predictor.reader.batch(EXAMPLES)
    teacher_scores, reading = scores_for(batch, scores), reader.predictor.model.read(batch, None)
    assert teacher_scores.is_scored.all()
    assert scores_loss(reading, batch.labels(CPU), teacher_scores) == pytest.approx(0, abs=0.01)
    other = reading._replace(start=reading.start.roll(1, 1))
    assert scores_loss(other, batch.labels(CPU), teacher_scores) > 10


def test_scores_follow_the_characters_to_other_tokens(scores):
    teach(str(TINY_ARCHIVE), str(TRAIN), scores)
    answerable = [example for example in EXAMPLES if example.answers]
    batch = SquadV2Reader(tokenizer=WhitespaceTokenizer()).batch(answerable)
    assert scores_for(batch, scores).scores.argmax(1).equal(batch.labels(CPU).spans)


def test_it_carries_on_after_a_stop(scores, monkeypatch):
    scored, calls = teaching._scored, iter([True, True])
    monkeypatch.setattr(teaching, "_PIECE", 5)
    with monkeypatch.context() as patch:
        patch.setattr(teaching, "_scored", lambda *given: next(calls) and scored(*given))
        with pytest.raises(StopIteration):
            teach(str(TINY_ARCHIVE), str(TRAIN), scores)
    counts = teach(str(TINY_ARCHIVE), str(TRAIN), scores)
    assert counts == {"taught": len(EXAMPLES) - 10, "already_taught": 10}
    assert [len(ScoreFile(scores).of(example)) for example in EXAMPLES] == [1] * len(EXAMPLES)


def test_another_teachers_file_and_any_other_file_are_left_alone(scores, tmp_path):
    teach(str(FIXTURES / "archives/ensemble.tar.gz"), str(TRAIN), scores)
    (tmp_path / "notes").write_text("Keep this. " * 100)
    sqlite3.connect(tmp_path / "own.db").execute("CREATE TABLE mine (x)")
    for path in (tmp_path / "scores.db", tmp_path / "notes", tmp_path / "own.db"):
        before = path.read_bytes()
        with pytest.raises(InputError, match=path.name):
            teach(str(TINY_ARCHIVE), str(TRAIN), str(path))
        assert path.read_bytes() == before


def test_unlabelled_questions_come_back_model_labelled(scores, tmp_path, allennlp):
    options = ("--output-file", scores, "--labelled-file", tmp_path / "labelled.jsonl")
    allennlp("squad-teach", TINY_ARCHIVE, FIXTURES / "questions.jsonl", *options)
    assert [e.gold_texts for e in read_examples(tmp_path / "labelled.jsonl")] == [["1781"], []]
    assert all(line["model_labelled"] for line in read_lines(tmp_path / "labelled.jsonl"))


def test_a_student_learns_from_a_transformer_and_keeps_nothing_of_it(scores, tmp_path):
    teach(str(write_transformer(tmp_path / "bert", BertForQuestionAnswering)), str(TRAIN), scores)
    assert ScoreFile(scores).of(EXAMPLES[0])[0].states.any()
    common = {"model__pretrained_file": str(TINY_ARCHIVE)}
    common["vocabulary__pretrained_file"] = str(TINY_ARCHIVE)
    plain = train("finetune", tmp_path / "plain", model__word_vectors=None, **common)
    common["data_loader__teacher__scores"] = scores
    taught = train("distil", tmp_path / "taught", model__word_vectors=None, **common)
    (tmp_path / "scores.db").unlink()
    ours, theirs = (Reader.load(path).predictor.model.state_dict() for path in (taught, plain))
    assert ours.keys() == theirs.keys()
    assert not ours["pointer.start.weight"].equal(theirs["pointer.start.weight"])
    with tarfile.open(taught) as one, tarfile.open(plain) as other:
        assert one.getnames() == other.getnames()


def test_scores_of_other_questions_are_refused(scores, tmp_path):
    other = write_lines(tmp_path / "other.jsonl", [{"question": "Why?", "context": URANUS}])
    teach(str(TINY_ARCHIVE), str(other), scores)
    with pytest.raises(InputError, match="none of the training windows"):
        train("qanet_small", tmp_path / "run", data_loader__teacher={"scores": scores})


def test_the_loss_on_states_is_that_of_least_squares():
    ours, theirs = torch.randn(200, 8), torch.randn(200, 3)
    squares = np.linalg.lstsq(np.c_[ours.numpy(), np.ones(200)], theirs.numpy())[1]
    assert _unexplained(ours, theirs) == pytest.approx(squares.sum() / 600, rel=1e-3)


def test_generating_carries_on_after_a_cut_line(transformer, tmp_path, allennlp):
    folder, output = tmp_path / "generator", tmp_path / "made.jsonl"
    tokenizer = BertTokenizer.from_pretrained(transformer, model_input_names=["input_ids"])
    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    config = T5Config(vocab_size=len(tokenizer), decoder_start_token_id=9, **sizes)
    T5ForConditionalGeneration(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    command = ("squad-generate", FIXTURES / "handbook/ferry.md", "--generator", folder)
    count = json.loads(allennlp(*command, "--output-file", output))["questions"]
    whole = output.read_text()
    output.write_text(whole[:-20])
    counts = json.loads(allennlp(*command, "--output-file", output))
    assert (counts["already_made"], output.read_text()) == (count - 1, whole)
    assert len(read_examples(output, needs_answers=False)) == count > 2


@pytest.mark.parametrize("config", ["bidaf", "distil"])
def test_scores_outlive_a_forced_run_in_their_folder(config, tmp_path, allennlp, monkeypatch):
    monkeypatch.setenv("READER_ARCHIVE", str(TINY_ARCHIVE))
    (run := tmp_path / "run/inner").mkdir(parents=True)
    teach(str(TINY_ARCHIVE), str(TRAIN), str(scores := run / "scores.db"))
    (run / "old.log").touch()
    before = scores.read_bytes()
    settings = {"data_loader__teacher__scores": str(scores)} if config == "distil" else {}
    toy_config(config, **settings).to_file(tmp_path / "config.json")
    allennlp("train", tmp_path / "config.json", "-s", run.parent, "--force")
    assert (list(run.iterdir()), scores.read_bytes()) == ([scores], before)
    assert (run.parent / "model.tar.gz").exists()
