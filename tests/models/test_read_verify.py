import json
import math
import pickle
import shutil
from dataclasses import replace

import pytest
import torch
from allennlp.commands.evaluate import evaluate_from_archive
from transformers import BertForSequenceClassification

import qanet_reader
from qanet_plugin import InputError, Reader
from qanet_plugin.data.formats.squad import read_examples
from qanet_plugin.data.reader import SquadV2Reader
from qanet_plugin.models import read_verify
from qanet_plugin.tools.export.models import export
from qanet_plugin.tools.tuning import tune
from tests.support import (
    DEV,
    TINY_ARCHIVE,
    TRAIN,
    URANUS,
    build_trainer,
    load_weights,
    probabilities,
    train,
    write_transformer,
)

PAIRS = [(e.question, e.contexts[0]) for e in read_examples(TRAIN)[::3]]
PAIRS += [("who found it", [URANUS * 12, "", "Tele-\nscope [SEP] \ud800."])]


def over_tiny(verifier, **settings):
    settings |= {"model__reader__pretrained_file": str(TINY_ARCHIVE), "model__excerpt_tokens": 30}
    return {"model__verifier__model_name": str(verifier), **settings}


@pytest.fixture(scope="module")
def ranker(tmp_path_factory):
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("ranker")
    return write_transformer(
        folder, BertForSequenceClassification, num_labels=1, initializer_range=0.3
    )


@pytest.fixture(scope="module")
def verified(ranker, extractive, tmp_path_factory):
    """The ranker's folder is gone afterwards, so the archive must hold all of it."""
    folder = tmp_path_factory.mktemp("verified")
    settings = {
        "trainer__num_epochs": 2,
        "model__teacher": extractive,
        "trainer__optimizer__lr": 0.003,
    }
    archive = train(
        "pretrained_verifier",
        folder / "run",
        **over_tiny(shutil.copytree(ranker, folder / "r"), **settings),
    )
    shutil.rmtree(folder / "r")
    return archive


def test_it_scores_as_in_training_and_leaves_the_reader_as_it_was(verified, reader):
    metrics = json.loads(verified.with_name("metrics.json").read_text())
    assert evaluate_from_archive(verified, str(DEV))["f1"] == pytest.approx(
        metrics["best_validation_best_f1"]
    )
    inner = Reader.load(verified).predictor.model.reader.model
    torch.testing.assert_close(inner.state_dict(), reader.predictor.model.state_dict())


def test_its_evaluation_loss_is_the_cross_entropy_of_the_decision(verified):
    examples = read_examples(DEV)
    predictions = Reader.load(verified).answer_batch((e.question, e.contexts) for e in examples)
    likelihoods = [
        1 - p.no_answer_probability if e.answers else p.no_answer_probability
        for p, e in zip(predictions, examples, strict=True)
    ]
    assert evaluate_from_archive(verified, str(DEV))["loss"] == pytest.approx(
        -torch.tensor(likelihoods).log().mean().item(), rel=1e-3
    )


@pytest.mark.parametrize("relevance_weight", [0, 10])
def test_the_verifier_learns_and_keeps_its_relevance(ranker, tmp_path, relevance_weight):
    settings = {"model__relevance_weight": relevance_weight, "model__excerpt_noise": 0}
    trainer = build_trainer("pretrained_verifier", tmp_path, **over_tiny(ranker, **settings))
    model, batch = trainer.model, next(iter(trainer.data_loader))
    optimizer, losses, relevances = torch.optim.Adam(model.verifier.parameters(), 0.01), [], []
    for step in range(61):
        if step % 60 == 0:
            predictions = model.eval().predict(batch["batch"])
            relevances.append(
                torch.tensor([p.excerpts[0].features["relevance"] for p in predictions])
            )
        optimizer.zero_grad()
        (loss := model.train()(**batch)["loss"]).backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 2
    assert ((relevances[1] - relevances[0]).abs().mean() < 0.15) == bool(relevance_weight)


def test_the_teacher_reads_only_the_questions_with_its_prefix(
    ranker, extractive, tmp_path, monkeypatch
):
    monkeypatch.setattr(read_verify, "_TRUSTED", -math.inf)

    def losses(name, **settings):
        """Of the named question, of the others, and of all together."""
        settings |= {"model__relevance_weight": 0, "model__excerpt_noise": 0}
        settings = over_tiny(ranker, **settings)
        trainer = build_trainer("pretrained_verifier", tmp_path / name, **settings)
        torch.nn.init.eye_(trainer.model.verifier.network.span_head.weight)
        examples = read_examples(TRAIN)[:4]
        examples[2] = replace(examples[2], id="taught-1")
        return [
            trainer.model.training_loss(SquadV2Reader(text_version=2).batch(some)).item()
            for some in (examples[2:3], examples[:2] + examples[3:], examples)
        ]

    untaught, taught = losses("none"), losses("all", model__teacher=extractive)
    partly = losses("one", model__teacher=extractive, model__taught_prefix="taught-")
    assert taught[0] != pytest.approx(untaught[0], rel=0.01)
    assert partly == pytest.approx([taught[0], untaught[1], taught[0] + untaught[1]], rel=1e-4)


def test_a_recovered_run_ends_where_a_whole_one_does(ranker, tmp_path):
    settings = over_tiny(ranker, trainer__num_epochs=2)
    train("pretrained_verifier", tmp_path, **settings)
    whole = load_weights(tmp_path / "model_state_e2_b0.th")
    (tmp_path / "model_state_e2_b0.th").unlink()
    train("pretrained_verifier", tmp_path, recover=True, **settings)
    torch.testing.assert_close(
        load_weights(tmp_path / "model_state_e2_b0.th"), whole, atol=0, rtol=0
    )


@pytest.mark.parametrize("fixture", ["transformer", "extractive"])
def test_a_plain_encoder_or_a_trained_reader_can_be_the_verifier(fixture, request, tmp_path):
    archive = train(
        "pretrained_verifier", tmp_path / "run", **over_tiny(request.getfixturevalue(fixture))
    )
    (excerpt,) = Reader.load(archive).answer("When?", URANUS).excerpts
    assert excerpt.features["relevance"] == 0
    assert excerpt.features["verifier"] != 0


@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize("fixture", ["verified", "extractive"])
def test_an_exported_file_answers_as_its_archive_does(fixture, portable, request, tmp_path):
    archive = request.getfixturevalue(fixture)
    export(archive, tmp_path / "model.onnx", int8=False, portable=portable)
    ours, theirs = (
        r.answer_batch(PAIRS)
        for r in (qanet_reader.Reader.load(tmp_path / "model.onnx"), Reader.load(archive))
    )
    assert probabilities(ours) == pytest.approx(probabilities(theirs), abs=2e-3)


def test_tuning_packing_and_int8_change_little(verified, tmp_path, allennlp):
    tuned, packed = tmp_path / "tuned.tar.gz", tmp_path / "packed.tar.gz"
    metrics = json.loads(
        allennlp("squad-tune", verified, TRAIN, "--calibrate", "--output-file", tuned)
    )
    assert evaluate_from_archive(tuned, str(TRAIN))["f1"] == pytest.approx(metrics["f1"])
    assert Reader.load(tuned).predictor.model.settings.decision["reader"] > 0.25
    allennlp("squad-pack", tuned, "--output-file", packed)
    allennlp("export-onnx", packed, tmp_path / "model.onnx")
    readers = (
        Reader.load(tuned),
        Reader.load(packed),
        qanet_reader.Reader.load(tmp_path / "model.onnx"),
    )
    expected, *others = (
        [p.no_answer_probability for p in r.answer_batch(PAIRS[:-1])] for r in readers
    )
    assert others == [pytest.approx(expected, abs=0.05)] * 2


def test_a_decision_can_be_kept_while_it_is_calibrated(verified, tmp_path, allennlp):
    first, second = tmp_path / "first.tar.gz", tmp_path / "second.tar.gz"
    allennlp("squad-tune", verified, TRAIN, "--calibrate", "--output-file", first)
    allennlp("squad-tune", first, DEV, "--calibrate", "--keep-decision", "--output-file", second)
    before, after = (Reader.load(archive).predictor.model for archive in (first, second))
    assert after.settings.decision == before.settings.decision
    assert tuple(before.calibration) == (1, 0) != tuple(after.calibration)
    with pytest.raises(InputError, match="--keep-decision needs --calibrate"):
        tune(str(first), str(TRAIN), str(tmp_path / "third.tar.gz"), keep_decision=True)


def test_fine_tuning_trains_the_verifier_alone_and_gently(verified, tmp_path, monkeypatch):
    monkeypatch.setenv("READER_ARCHIVE", str(verified))
    before, after = (
        Reader.load(a).predictor.model.state_dict() for a in (verified, train("finetune", tmp_path))
    )
    moved = {k: (after[k] - before[k]).abs().max() for k in before if not after[k].equal(before[k])}
    assert all(name.startswith(("verifier.", "tuned_")) for name in moved)
    assert 0 < moved["verifier.network.span_head.weight"] < 3e-4


def test_it_can_teach(verified, tmp_path, allennlp):
    counts = allennlp("squad-teach", verified, DEV, "--output-file", tmp_path / "scores.db")
    assert json.loads(counts)["taught"] == 7


def test_settings_that_cannot_work_are_refused(verified, ranker, tmp_path, allennlp):
    for settings, cause in (
        ({"model__decision": {"reeder": 1}}, '"reeder" is none of the features'),
        ({"model__verifier__frozen_blocks": 2}, "from 0 to 1, not 2"),
        ({"model__taught_prefix": "squad-"}, "needs a teacher"),
    ):
        with pytest.raises(InputError, match=cause):
            build_trainer("pretrained_verifier", tmp_path, **over_tiny(ranker, **settings))
    with pytest.raises(SystemExit, match="cannot be part of another"):
        allennlp("squad-ensemble", verified, "--data", DEV, "--output-file", tmp_path / "new")


@pytest.mark.parametrize("kind", [Reader, qanet_reader.Reader])
def test_a_reader_is_pickled_as_its_name_and_its_settings(kind):
    reader = kind.load("qanet-distilled", overrides={"model.threshold": 1})
    assert len(stored := pickle.dumps(reader)) < 500
    assert pickle.loads(stored).answer("When was Pluto found?", URANUS).answer == "1781"


def test_a_pickle_refuses_another_model_under_its_name(tmp_path, verified):
    stored = pickle.dumps(Reader.load(path := shutil.copy(TINY_ARCHIVE, tmp_path)))
    shutil.copy(verified, path)
    with pytest.raises(InputError, match="not the model that the pickled reader had"):
        pickle.loads(stored)
