"""What runs on the pretend GPU. test_pretend_gpu.py gives this file a process of its own."""

import copy
import json
from contextlib import nullcontext
from unittest import mock

import pytest
from allennlp.commands.evaluate import evaluate_from_archive
from allennlp.data.token_indexers import SingleIdTokenIndexer, TokenIndexer
from allennlp.interpret.saliency_interpreters import SimpleGradient

from qanet_plugin import Reader
from qanet_plugin.acceleration import choosing
from qanet_plugin.acceleration.cuda import trial, verdicts
from qanet_plugin.acceleration.cuda.update import GraphedUpdate
from qanet_plugin.data.formats.squad import read_examples
from tests.acceleration.comparing import assert_same_training, without_chance_after_an_epoch
from tests.pretend_gpu import simcuda
from tests.support import (
    DEV,
    FIXTURES,
    STOCK_LOADERS,
    URANUS,
    build_trainer,
    on_both_readers,
    probabilities,
    train,
)

PAIRS = [(example.question, example.contexts[0]) for example in read_examples(DEV)]
ON_GPU = {"trainer__cuda_device": 0, "data_loader__batches_per_epoch": 2}
SHORT_TEXTS = {"dataset_reader__window_size": 15, "dataset_reader__window_overlap": 5}


@pytest.fixture(scope="module", autouse=True)
def gpu():
    """A child process would have no such GPU, Triton cannot read its memory, and it is slow."""
    with (
        simcuda.simulated_cuda(),
        mock.patch.object(
            choosing, "fault_of", lambda own, _: verdicts._outcome(copy.deepcopy(own))
        ),
        mock.patch.object(choosing, "find_spec", return_value=None),
        mock.patch.object(trial, "_require_faster", lambda fast, slow: (fast(), slow())),
    ):
        yield


def assert_as_on_the_cpu(archive, tolerance=0.05):
    on_gpu = Reader.load(archive, cuda_device=0).answer_batch(PAIRS, attention=True)
    on_cpu = Reader.load(archive, cuda_device=-1).answer_batch(PAIRS)
    assert probabilities(on_gpu) == pytest.approx(probabilities(on_cpu), abs=tolerance)


@pytest.mark.parametrize(
    ("name", "precision"),
    [("qanet", None), ("qanet_small", "fp32"), ("bidaf_char", None), ("qanet_verifier", "fp16")],
)
def test_a_model_trains_recovers_and_predicts(name, precision, tmp_path):
    settings = ON_GPU | SHORT_TEXTS | {"model__precision": precision, "trainer__num_epochs": 2}
    train(name, tmp_path, **settings)
    whole = json.loads((tmp_path / "metrics.json").read_text())["training_loss"]
    (tmp_path / "model_state_e2_b0.th").unlink()
    archive = train(name, tmp_path, recover=True, **settings)
    recovered = json.loads((tmp_path / "metrics.json").read_text())["training_loss"]
    assert recovered == pytest.approx(whole, rel=1e-3)
    assert_as_on_the_cpu(archive, 1e-3 if precision == "fp32" else 0.05)


def test_training_shows_none_of_allennlps_deprecated_calls(tmp_path, recwarn):
    train("qanet", tmp_path, **ON_GPU)
    assert [str(w.message) for w in recwarn if w.category is FutureWarning] == []


@TokenIndexer.register("test_unknown_kind")
class UnknownKind(SingleIdTokenIndexer):
    pass


@pytest.mark.parametrize("loaders", [{}, STOCK_LOADERS])
def test_running_text_works(tmp_path, loaders):
    settings = on_both_readers(token_indexers__tokens={"type": "test_unknown_kind"}) | loaders
    assert_as_on_the_cpu(train("qanet", tmp_path, trainer__cuda_device=0, **settings))


@pytest.mark.parametrize("name", ["qanet", "ensemble", "verified-reader"])
def test_evaluation_in_several_passes_gives_the_cpus_scores(name):
    archive, passes = (
        FIXTURES / f"archives/{name}.tar.gz",
        {"model.windows_per_pass": 3, "model.precision": "fp32"},
    )
    found, expected = (
        evaluate_from_archive(archive, str(DEV), cuda_device=device, cmd_overrides=passes)
        for device in (0, -1)
    )
    assert found == pytest.approx(expected, abs=1e-2)


def test_interpret_works():
    predictor = Reader.load(FIXTURES / "archives/qanet.tar.gz", cuda_device=0).predictor
    request = {"question": "Who?", "context": URANUS}
    found = SimpleGradient(predictor).saliency_interpret_from_json(request)["instance_1"]
    assert len(found["grad_input_2"]) == 2


def test_the_card_runs_as_graphs_in_bf16_and_the_host_waits_for_no_step(tmp_path, caplog):
    caplog.set_level("INFO")
    trainer = build_trainer("qanet", tmp_path, trainer__callbacks=[], **ON_GPU)
    assert "Acceleration: CUDA graphs, bf16 products. No Triton kernels, since " in caplog.text
    trainer._train_epoch(0)
    simcuda.waits.clear()
    with mock.patch.object(trainer.data_loader, "batches_per_epoch", 6):
        trainer._train_epoch(1)
    # Only a new shape's first batch is waited for.
    assert {why for _, _, why in simcuda.waits} <= {"copy to device"}
    assert simcuda.waits.total() < len(trainer._step._recordings)


@pytest.mark.parametrize("name", ["qanet", "qanet_small", "bidaf_baseline"])
def test_graphs_end_at_the_plain_weights(name, tmp_path):
    """With Adam, Muon and Adadelta, under a schedule, with accumulation."""

    def weights(level):
        settings = {"trainer__acceleration": level, "trainer__num_gradient_accumulation_steps": 2}
        settings |= {"model__precision": "fp32", "data_loader__batches_per_epoch": 7}
        trainer = build_trainer(name, tmp_path / level, **ON_GPU | settings | SHORT_TEXTS)
        assert trainer.choice.has_graphs == (level == "auto")
        return without_chance_after_an_epoch(trainer)

    assert_same_training(weights("auto"), weights("none"))


def test_a_rate_or_a_hook_that_comes_between_two_epochs_counts(tmp_path):
    trainer, calls = (
        build_trainer("qanet", tmp_path, trainer__callbacks=[], **ON_GPU | SHORT_TEXTS),
        [],
    )
    trainer._train_epoch(0)
    assert trainer._step.is_current()
    trainer.model.network.dropout.rate = 0.5
    assert not trainer._step.is_current()
    trainer.model.pointer.register_forward_hook(lambda *_: calls.append(1))
    for epoch in (1, 2):
        calls.clear()
        trainer._train_epoch(epoch)
    assert len(calls) >= 2
    assert not trainer._step._recorder._records


def test_a_graph_that_misses_a_change_of_rate_is_caught(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(GraphedUpdate, "_on_the_device", lambda _: nullcontext())
    assert not build_trainer("qanet", tmp_path, **ON_GPU).choice.has_graphs
    assert "No CUDA graphs, since it differs from plain PyTorch" in caplog.text


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"model__precision": "fp16"}, "cannot scale the loss"),
        ({"model__regularizer": {"regexes": [["weight", "l2"]]}}, "regulariser"),
        (STOCK_LOADERS, "squad_v2 loader"),
    ],
)
def test_a_run_that_cannot_have_graphs_says_why(tmp_path, settings, cause):
    assert (
        cause
        in build_trainer("qanet", tmp_path, trainer__cuda_device=0, **settings).choice.unused[
            "CUDA graphs"
        ]
    )


def test_answering_takes_the_gpu_unless_told_otherwise(allennlp, extractive):
    archive = FIXTURES / "archives/qanet.tar.gz"
    devices = [
        Reader.load(*arguments, **named).predictor.model.device.type
        for arguments, named in (
            ([archive], {}),
            ([archive], {"cuda_device": -1}),
            ([extractive], {"overrides": {"model.int8": True}}),
        )
    ]
    assert devices == ["cuda", "cpu", "cpu"]
    with mock.patch.object(choosing, "_on_a_gpu", wraps=choosing._on_a_gpu) as on_a_gpu:
        allennlp("evaluate", archive, DEV)
        allennlp("predict", archive, FIXTURES / "questions.jsonl")
        allennlp("evaluate", archive, DEV, "--cuda-device", -1)
    assert on_a_gpu.call_count == 2


def test_a_pretrained_verifier_trains_with_a_teacher(transformer, extractive, tmp_path):
    settings = {"model__verifier__model_name": transformer, "model__teacher": extractive}
    settings["model__reader__pretrained_file"] = str(FIXTURES / "archives/qanet.tar.gz")
    assert_as_on_the_cpu(train("pretrained_verifier", tmp_path / "run", **ON_GPU | settings))
