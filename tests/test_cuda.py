"""What `make gpu-check` runs on a real GPU."""

import pytest
import torch
from allennlp.commands.evaluate import evaluate_from_archive
from allennlp.interpret.saliency_interpreters import SimpleGradient

from qanet_plugin import Reader
from qanet_plugin.acceleration.cuda.step import GraphedStep
from qanet_plugin.data.formats.squad import read_examples
from tests.acceleration.comparing import assert_same_training, without_chance_after_an_epoch
from tests.support import (
    DEV,
    FIXTURES,
    READER_CONFIGS,
    TINY_ARCHIVE,
    URANUS,
    build_trainer,
    load_weights,
    probabilities,
    train,
)

pytestmark = pytest.mark.cuda

FP32 = {"model.precision": "fp32"}
PAIRS = [(example.question, example.contexts[0]) for example in read_examples(DEV)]


def assert_as_on_the_cpu(model):
    on_cpu, on_gpu = (
        Reader.load(model, cuda_device=d, overrides=FP32).answer_batch(PAIRS) for d in (-1, 0)
    )
    assert [p.answer for p in on_gpu] == [p.answer for p in on_cpu]
    assert probabilities(on_gpu) == pytest.approx(probabilities(on_cpu), abs=1e-3)
    by_default = Reader.load(model)
    assert by_default.predictor.model.device.type == "cuda"
    assert probabilities(by_default.answer_batch(PAIRS)) == pytest.approx(
        probabilities(on_cpu), abs=0.05
    )


@pytest.mark.parametrize("name", READER_CONFIGS)
def test_a_gpu_trains_evaluates_and_gives_the_cpus_answers(name, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    archive = train(name, tmp_path, trainer__cuda_device=0)
    on_cpu, on_gpu = (
        evaluate_from_archive(archive, str(DEV), cuda_device=d, cmd_overrides=FP32) for d in (-1, 0)
    )
    assert on_gpu == pytest.approx(on_cpu, abs=1e-3)
    assert_as_on_the_cpu(archive)


def test_a_gpu_trains_a_pretrained_verifier_with_a_teacher(transformer, extractive, tmp_path):
    settings = {
        "model__reader__pretrained_file": str(TINY_ARCHIVE),
        "model__verifier__model_name": transformer,
        "model__teacher": extractive,
    }
    assert_as_on_the_cpu(
        train("pretrained_verifier", tmp_path / "run", trainer__cuda_device=0, **settings)
    )


def test_a_hugging_face_reader_gives_the_cpus_answers(extractive):
    assert_as_on_the_cpu(extractive)


@pytest.mark.parametrize("name", ["ensemble", "verified-reader", "finetuned"])
def test_a_stored_model_gives_the_cpus_answers(name, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    assert_as_on_the_cpu(FIXTURES / f"archives/{name}.tar.gz")


@pytest.mark.parametrize("name", ["qanet", "bidaf-verifier"])
def test_interpret_gives_the_cpus_saliency(name):
    def saliency(device):
        reader = Reader.load(
            FIXTURES / f"archives/{name}.tar.gz", cuda_device=device, overrides=FP32
        )
        request = {"question": "Who found it?", "context": URANUS}
        results = SimpleGradient(reader.predictor).saliency_interpret_from_json(request)
        return results["instance_1"]["grad_input_1"]

    assert saliency(0) == pytest.approx(saliency(-1), abs=1e-3)


def test_fp16_gives_the_cpus_answers(tmp_path):
    assert_as_on_the_cpu(train("qanet", tmp_path, trainer__cuda_device=0, model__precision="fp16"))


def test_a_training_pass_never_waits_for_the_gpu(tmp_path):
    trainer = build_trainer(
        "qanet_small", tmp_path, trainer__cuda_device=0, trainer__acceleration="none"
    )
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = trainer.model(**next(iter(trainer.data_loader)))["loss"]
        loss.backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


@pytest.mark.parametrize("name", ["qanet", "qanet_small", "bidaf_baseline"])
def test_the_fast_path_passes_its_check_and_ends_near_the_plain_weights(name, tmp_path):
    def build(level):
        settings = {"trainer__acceleration": level, "trainer__num_gradient_accumulation_steps": 2}
        return build_trainer(name, tmp_path / level, trainer__cuda_device=0, **settings)

    fast = build("auto")
    assert (fast.choice.has_graphs, fast.choice.has_failed) == (True, False), fast.choice
    found, expected = map(without_chance_after_an_epoch, (fast, build("none")))
    assert_same_training(found, expected, tolerance=0.5)  # Adam's first steps follow mere signs.


def test_a_graphs_dropout_follows_the_seed(tmp_path):
    trainer = build_trainer("qanet", tmp_path, trainer__cuda_device=0)
    step, losses = GraphedStep(trainer.model.train(), trainer._updating), []
    for seed in (1, 2, 1):
        torch.manual_seed(seed)
        step.differentiate(trainer.data_loader.samples()[:1])
        losses.append(step._figures[0].item())
    assert losses[0] == pytest.approx(losses[2], rel=1e-5)
    assert losses[0] != pytest.approx(losses[1], rel=1e-4)


@pytest.mark.parametrize("level", ["none", "auto"])
def test_a_recovered_run_ends_where_a_whole_one_does(level, tmp_path):
    settings = {"trainer__cuda_device": 0, "trainer__num_epochs": 2, "trainer__acceleration": level}
    settings["trainer__checkpointer__keep_most_recent_by_count"] = 3
    train("bidaf_char", tmp_path, **settings)
    whole = load_weights(tmp_path / "model_state_e2_b0.th")
    (tmp_path / "model_state_e2_b0.th").unlink()
    train("bidaf_char", tmp_path, recover=True, **settings)
    recovered = load_weights(tmp_path / "model_state_e2_b0.th")
    torch.testing.assert_close(recovered, whole, atol=2e-3, rtol=0)
