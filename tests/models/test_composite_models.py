import json
import math
import shutil

import pytest
import torch
from allennlp.models import load_archive
from scipy.special import expit, logit

from qanet_plugin import InputError, Reader
from tests.support import DEV, TINY_ARCHIVE, TRAIN, URANUS, build_trainer, train

QUESTION = ("Who discovered Uranus?", URANUS)


def test_a_verifier_trains_on_a_frozen_reader_into_one_archive(tmp_path, monkeypatch, allennlp):
    monkeypatch.setenv("READER_ARCHIVE", str(shutil.copy(TINY_ARCHIVE, tmp_path)))
    archive = train("frozen_verifier", tmp_path / "run")
    (tmp_path / TINY_ARCHIVE.name).unlink()
    frozen, original = load_archive(archive).model.reader.model, load_archive(TINY_ARCHIVE).model
    torch.testing.assert_close(frozen.state_dict(), original.state_dict(), atol=0, rtol=0)
    verified, plain = (Reader.load(path).answer(*QUESTION) for path in (archive, TINY_ARCHIVE))
    assert verified.best_candidate == plain.answer == "William Herschel"
    assert verified.no_answer_probability != plain.no_answer_probability
    assert json.loads(allennlp("evaluate", archive, TRAIN))["best_f1"] == 100


def test_a_frozen_reader_stays_in_evaluation_mode_and_only_the_verifier_learns(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("READER_ARCHIVE", str(TINY_ARCHIVE))
    model = build_trainer("frozen_verifier", tmp_path).model.train()
    assert not model.reader.model.training
    assert {n.split(".")[0] for n, p in model.named_parameters() if p.requires_grad} == {"verifier"}


def test_the_language_model_learns_plain_text_and_reports_the_unigram_perplexity(tmp_path):
    text = tmp_path / "text.txt"
    text.write_text("the moon causes tides " * 240)
    data = {"train_data_path": str(text), "validation_data_path": str(text)}
    train(
        "verifier_lm",
        tmp_path / "run",
        trainer__num_epochs=15,
        trainer__checkpointer=None,
        trainer__learning_rate_scheduler=None,
        **data,
    )
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert metrics["validation_unigram_perplexity"] == pytest.approx(4, abs=0.1)
    assert metrics["validation_perplexity"] < 2


def test_a_verifier_starts_from_the_language_models_blocks(tmp_path, trained):
    pretrained = {"model__verifier__pretrained_file": str(trained("verifier_lm"))}
    body = build_trainer("qanet_verifier", tmp_path, **pretrained).model.verifier.body
    expected = load_archive(trained("verifier_lm")).model.body
    torch.testing.assert_close(body.state_dict(), expected.state_dict(), atol=0, rtol=0)
    with pytest.raises(InputError, match="not a verifier_lm of the verifier's sizes"):
        build_trainer(
            "qanet_verifier", tmp_path, model__verifier__transformer__num_blocks=3, **pretrained
        )


def test_an_ensemble_averages_members_with_different_vocabularies(tmp_path, trained, allennlp):
    members = [TINY_ARCHIVE, trained("bidaf"), trained("qanet_verifier")]
    output = tmp_path / "ensemble.tar.gz"
    tuned = json.loads(allennlp("squad-ensemble", *members, "--data", DEV, "--output-file", output))
    assert json.loads(allennlp("evaluate", output, DEV))["f1"] == pytest.approx(tuned["best_f1"])
    found = Reader.load(output).answer(*QUESTION)
    singles = [Reader.load(member).answer(*QUESTION).no_answer_probability for member in members]
    assert found.no_answer_probability == pytest.approx(sum(singles) / 3, abs=1e-5)
    assert found.best_candidate == "William Herschel"


def test_an_ensemble_of_copies_is_the_model_itself_even_when_nested(tmp_path, allennlp, reader):
    for members, name in (
        ([TINY_ARCHIVE] * 2, "inner"),
        ([tmp_path / "inner", TINY_ARCHIVE], "outer"),
    ):
        allennlp("squad-ensemble", *members, "--data", TRAIN, "--output-file", tmp_path / name)
    question = ("What is a comet?", URANUS)
    found, expected = (
        r.answer(*question, top_k=3) for r in (Reader.load(tmp_path / "outer"), reader)
    )
    assert [c.answer for c in found.candidates] == [c.answer for c in expected.candidates]
    assert math.isclose(found.candidates[2].score, expected.candidates[2].score, rel_tol=1e-3)


def test_members_keep_their_calibration(tmp_path, allennlp, monkeypatch):
    member = train("bidaf", tmp_path / "member", model__calibration=[0.5, 1.5])
    allennlp("squad-ensemble", member, "--data", DEV, "--output-file", tmp_path / "alone")
    monkeypatch.setenv("READER_ARCHIVE", str(member))
    verified = train(
        "frozen_verifier",
        tmp_path / "verified",
        model__verifier__weight=0.0,
        model__verifier__characters=None,
    )
    raw = Reader.load(member, overrides={"model.calibration": [1, 0]}).answer(*QUESTION)
    expected = expit(0.5 * logit(raw.no_answer_probability) + 1.5)
    for archive in (member, tmp_path / "alone", verified):
        found = Reader.load(archive).answer(*QUESTION)
        assert found.no_answer_probability == pytest.approx(expected, abs=1e-5)
