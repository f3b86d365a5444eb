"""What `make gpu-check` runs on a real GPU."""

import pytest
import torch
from allennlp.commands.evaluate import evaluate_from_archive
from allennlp.interpret.saliency_interpreters import SimpleGradient

from qanet_plugin import Reader
from qanet_plugin.data.formats.squad import read_examples
from qanet_plugin.training.graphs import GraphedReader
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

PAIRS = [(example.question, example.contexts[0]) for example in read_examples(DEV)]


def assert_as_on_the_cpu(model):
    on_cpu, on_gpu = (Reader.load(model, cuda_device=d).answer_batch(PAIRS) for d in (-1, 0))
    assert [p.answer for p in on_gpu] == [p.answer for p in on_cpu]
    assert probabilities(on_gpu) == pytest.approx(probabilities(on_cpu), abs=1e-3)


@pytest.mark.parametrize("name", READER_CONFIGS)
def test_a_gpu_trains_evaluates_and_gives_the_cpus_answers(name, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    archive = train(name, tmp_path, trainer__cuda_device=0)
    on_cpu, on_gpu = (evaluate_from_archive(archive, str(DEV), cuda_device=d) for d in (-1, 0))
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
        reader = Reader.load(FIXTURES / f"archives/{name}.tar.gz", cuda_device=device)
        request = {"question": "Who found it?", "context": URANUS}
        results = SimpleGradient(reader.predictor).saliency_interpret_from_json(request)
        return results["instance_1"]["grad_input_1"]

    assert saliency(0) == pytest.approx(saliency(-1), abs=1e-3)


@pytest.mark.parametrize(
    "setting", [{"precision": "bf16"}, {"precision": "fp16"}, {"compile": True}]
)
def test_a_gpus_fast_paths_give_the_cpus_answers(setting, tmp_path):
    overrides = {f"model__{key}": value for key, value in setting.items()}
    archive = train("qanet", tmp_path, trainer__cuda_device=0, **overrides)
    on_gpu = Reader.load(archive, cuda_device=0).answer_batch(PAIRS)
    plain = Reader.load(archive, overrides={"model.precision": "fp32", "model.compile": False})
    assert probabilities(on_gpu) == pytest.approx(
        probabilities(plain.answer_batch(PAIRS)), abs=0.03
    )


def test_a_training_pass_never_waits_for_the_gpu(tmp_path):
    trainer = build_trainer("qanet_small", tmp_path, trainer__cuda_device=0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = trainer.model(**next(iter(trainer.data_loader)))["loss"]
        loss.backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


def without_chance(model):
    for part in model.modules():
        for name, value in (("rate", 0.0), ("last_survival", 1)):
            if hasattr(part, name):
                setattr(part, name, value)
    return model.train()


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("name", ["qanet", "qanet_small", "bidaf_char"])
def test_a_graph_gives_the_plain_gradients_as_the_weights_move(
    name, precision, tmp_path, monkeypatch
):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    trainer = build_trainer(name, tmp_path, trainer__cuda_device=0, model__precision=precision)
    trainer.data_loader.rounds_up = True
    model, batches = without_chance(trainer.model), list(trainer.data_loader)[:3]
    graphed, tolerance = GraphedReader(model), 1e-3 if precision == "fp32" else 0.1

    def gradients(loss_of):
        model.zero_grad()
        for batch in batches:  # As in accumulation, with the trainer's own autocast around it.
            with torch.autocast("cuda", enabled=False):
                (loss_of(batch) / 3).backward()
        return torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None])

    for _ in range(2):
        found, expected = gradients(graphed.loss), gradients(lambda b: model(**b)["loss"])
        assert (found - expected).norm() < tolerance * expected.norm()
        with torch.no_grad():
            for parameter in model.parameters():
                parameter.add_(0.05 * torch.randn_like(parameter))


def test_a_graphs_dropout_follows_the_seed(tmp_path):
    trainer = build_trainer("qanet", tmp_path, trainer__cuda_device=0)
    graphed, batch, losses = GraphedReader(trainer.model), next(iter(trainer.data_loader)), []
    for seed in (1, 2, 1):
        torch.manual_seed(seed)
        losses.append(graphed.loss(batch).item())
    # `atomicAdd` sums in any order, so equal runs differ in their last bits.
    assert losses[0] == pytest.approx(losses[2], rel=1e-5)
    assert losses[0] != pytest.approx(losses[1], rel=1e-4)


@pytest.mark.parametrize("graphs", ["0", "1"])
def test_a_recovered_run_ends_where_a_whole_one_does(graphs, tmp_path, monkeypatch):
    monkeypatch.setenv("QANET_GRAPHS", graphs)
    settings = {"trainer__cuda_device": 0, "trainer__num_epochs": 2}
    settings["trainer__checkpointer__keep_most_recent_by_count"] = 3
    train("bidaf_char", tmp_path, **settings)
    whole = load_weights(tmp_path / "model_state_e2_b0.th")
    (tmp_path / "model_state_e2_b0.th").unlink()
    train("bidaf_char", tmp_path, recover=True, **settings)
    recovered = load_weights(tmp_path / "model_state_e2_b0.th")
    torch.testing.assert_close(recovered, whole, atol=2e-3, rtol=0)
